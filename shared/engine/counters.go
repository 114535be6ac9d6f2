package engine

import (
	"encoding/binary"
	"slices"
)

// countSize is the size of one metric in an entity's counter: a big-endian
// signed integer. A counter ends with its last metric that is not zero.
const countSize = 8

func countIn(counter []byte, metric int) int64 {
	if len(counter) < (metric+1)*countSize {
		return 0
	}
	return int64(binary.BigEndian.Uint64(counter[metric*countSize:]))
}

// A tally sums the outcomes of a stretch of the log, by entity.
type tally struct {
	index    map[string]int
	rows     []tallyRow
	commands int64
}

type tallyRow struct {
	entity string
	reset  bool
	deltas []int64
}

func (t *tally) row(entity string) *tallyRow {
	i, ok := t.index[entity]
	if !ok {
		if i = len(t.rows); t.index == nil {
			t.index = map[string]int{}
		}
		t.index[entity] = i
		t.rows = slices.Grow(t.rows, 1)[:i+1]
		t.rows[i] = tallyRow{entity: entity, deltas: t.rows[i].deltas[:0]}
	}
	return &t.rows[i]
}

func (t *tally) add(en *Entry) {
	t.commands += en.events()
	for i := range en.Commands {
		c := &en.Commands[i]
		if c.Result != Changed {
			continue
		}
		row := t.row(c.Entity)
		if c.Op == OpDelete {
			row.reset, row.deltas = true, row.deltas[:0]
			continue
		}
		for len(row.deltas) <= int(c.Metric) {
			row.deltas = append(row.deltas, 0)
		}
		row.deltas[c.Metric] += c.Delta
	}
}

// counters is the half of a shard's state that holds each entity's counts.
type counters struct{ half }

// counter returns nil for an entity without counts, and if its page is wanted.
func (c *counters) counter(entity string) []byte { return c.peek(c.main, bytesOf(entity)) }

func (c *counters) want(t *tally) {
	for i := range t.rows {
		c.ask(c.main, bytesOf(t.rows[i].entity))
	}
	c.getAsked()
}

// fold adds a tally, whose pages are held, and empties it.
func (c *counters) fold(t *tally) {
	var buffer [MaxMetrics * countSize]byte
	for i := range t.rows {
		row := &t.rows[i]
		key := bytesOf(row.entity)
		at := c.find(c.main, key)
		old := at.value
		if row.reset {
			old = nil
		}
		var counter []byte
		for metric := range min(MaxMetrics, max(len(row.deltas), len(old)/countSize)) {
			n := countIn(old, metric)
			if metric < len(row.deltas) {
				n += row.deltas[metric]
			}
			if binary.BigEndian.PutUint64(buffer[metric*countSize:], uint64(n)); n != 0 {
				counter = buffer[:(metric+1)*countSize]
			}
		}
		c.put(&c.main, at, key, counter)
		row.entity = ""
	}
	c.commands += t.commands
	clear(t.index)
	t.rows, t.commands = t.rows[:0], 0
}

func (c *counters) rebalance() {
	c.balance(&c.main)
	c.wantBalance(c.main)
}
