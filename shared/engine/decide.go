package engine

import "slices"

// want asks for the pages that deciding the entries needs. A large set's page is
// known only once its entity's is held, so call it until nothing more is wanted.
func (m *members) want(entries []Entry) {
	for i := range entries {
		m.askForOwnPages(&entries[i])
	}
	m.getAsked()
	for i := range entries {
		m.askForSetPages(&entries[i])
	}
	m.getAsked()
}

// askForOwnPages asks for the pages that follow from the entry alone.
func (m *members) askForOwnPages(en *Entry) {
	if en.events() == 0 {
		return
	}
	m.ask(m.seen, bytesOf(en.Identity))
	for i := range en.Commands {
		c := &en.Commands[i]
		if c.ID != "" {
			m.ask(m.seen, bytesOf(c.ID))
		}
		switch c.Op {
		case OpNone, OpAdd:
			continue
		case OpOff, OpImport:
			m.ask(m.seen, m.unlikeDigest(c))
		case OpOnce:
			m.ask(m.seen, bytesOf(c.User))
		default:
		}
		m.ask(m.main, appendAspect(m.buffers.key[:], c.Entity, aspectLife, 0))
	}
}

func (m *members) askForSetPages(en *Entry) {
	for i := range en.events() {
		if c := &en.Commands[i]; c.Op.HasUser() {
			if set := m.set(c.Entity, c.Metric); !set.isInline() {
				m.ask(set.table, memberOf(m.buffers.user[:], c.User).key)
			}
		}
	}
}

// isTooOld reports whether an earlier copy of the entry may have been forgotten.
func (m *members) isTooOld(en *Entry) bool {
	if en.events() == 0 {
		return false
	}
	late := m.clock - en.Accepted/1000
	return late >= retention(en.KeyWindow) ||
		late >= retention(en.IDWindow) && slices.ContainsFunc(en.Commands, func(c Command) bool { return c.ID != "" })
}

// decide gives each command of an entry its outcome, and changes the members
// to match. It reports whether those are the outcomes that the entry came with.
func (m *members) decide(en *Entry) (asLogged bool) {
	if en.parked != notParked || len(en.Commands) == 0 {
		return true
	}
	accepted := en.Accepted / 1000
	m.clock = max(m.clock, accepted)
	if en.isTick() {
		m.startPurge()
		return true
	}
	m.commands += en.events()
	repeated := m.remember(bytesOf(en.Identity), accepted+retention(en.KeyWindow), 0)
	until := accepted + retention(en.IDWindow)
	asLogged = true
	for i := range en.Commands {
		c := &en.Commands[i]
		result, delta := Duplicate, int64(0)
		if !repeated && (c.ID == "" || !m.remember(bytesOf(c.ID), until, 0)) {
			result, delta = m.carryOut(c, until)
		}
		asLogged = asLogged && c.Result == result && c.Delta == delta
		c.Result, c.Delta = result, delta
	}
	return asLogged
}

// carryOut decides a command that is no duplicate.
func (m *members) carryOut(c *Command, until int64) (Result, int64) {
	changed, delta := false, c.impliedDelta()
	switch c.Op {
	case OpAdd:
		changed = c.Value != 0
	case OpOn:
		changed = m.toggle(c.Entity, c.Metric, c.User, true)
	case OpOff:
		m.remember(m.unlikeDigest(c), until, 0)
		changed = m.toggle(c.Entity, c.Metric, c.User, false)
	case OpImport:
		changed = !m.recalls(m.unlikeDigest(c), 0) && m.toggle(c.Entity, c.Metric, c.User, true)
	case OpBase:
		delta = c.Value - m.swapNumber(c.Entity, aspectBase, c.Metric, c.Value)
		changed = delta != 0
	case OpOnce:
		life := m.number(c.Entity, aspectLife, 0)
		if changed = !m.recalls(bytesOf(c.User), life); changed {
			m.remember(bytesOf(c.User), m.clock+c.Value, life)
			m.onceUntil = max(m.onceUntil, m.clock+c.Value)
		}
	case OpDelete:
		m.forgetEntity(c.Entity)
		changed = true
	default:
	}
	if changed {
		return Changed, delta
	}
	return Unchanged, 0
}

// reach moves the members to the end of a record whose entries they have decided.
func (m *members) reach(r *record) {
	if m.position = r.end; r.spill != unknownSpill {
		m.spill = r.spill
	}
}
