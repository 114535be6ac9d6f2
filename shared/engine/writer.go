package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// idleWait bounds a blocking read, and is how often an idle worker looks at Redis and Kafka.
	idleWait = time.Second
	// After a batch, a writer lets this much more gather for each entry it had,
	// so batches grow with the load and a quiet shard is not delayed. A request
	// that waits for its result cuts this short.
	lingerPerEntry = 10 * time.Millisecond
	maxLinger      = 40 * time.Millisecond
	// An idle writer still takes from the inbox now and then, which mends its byte count.
	waitsPerTake = 10
	// An entry stamped further ahead is parked. It would move the shard's clock,
	// and make all that follow too old.
	maxClockLead = 10 * time.Minute
)

// A writer is counter-toggle on one shard: it decides, logs and applies. Two at
// once do no harm: the log's fence and the head's comparison let one win.
type writer struct {
	e     *Engine
	shard int
	cache *cache

	manifest  *manifest
	members   *members // nil while in doubt
	checkedAt time.Time

	spillEnd   int64
	batchBytes int
	room       arena

	lastStride  stride
	lastEntries int  // in the last batch
	lastPages   int  // in the last commit
	seenEmpty   bool // the inbox, by the wait since the last step
	waits       int
}

func (e *Engine) newWriter(shard int, c *cache) worker {
	return &writer{e: e, shard: shard, cache: c, batchBytes: maxBatchBytes / 8}
}

// step handles one batch. After any error the next step starts from what Redis
// and the log say: that one path serves a lost reply, a rival and a rollback.
func (w *writer) step(ctx context.Context) (more bool, err error) {
	if more, err = w.work(ctx); err != nil {
		w.members, w.spillEnd = nil, 0
	}
	w.seenEmpty = false
	return more, w.e.doubtLog(err)
}

func (w *writer) work(ctx context.Context) (more bool, err error) {
	if w.members == nil {
		err = w.recover(ctx)
	} else if time.Since(w.checkedAt) >= idleWait {
		w.checkedAt = time.Now()
		w.cache.trim(w.shard, w.members.pages)
		err = w.e.checkHalf(ctx, w.manifest, w.shard, &w.members.half)
	}
	if err != nil {
		return false, err
	}
	began := time.Now()
	b, err := w.nextBatch(ctx)
	if err != nil {
		return false, err
	}
	if w.lastEntries = len(b.entries); w.lastEntries > 0 {
		err = w.process(ctx, b)
		w.lastStride = stride{w.shard, b.entries[0].acceptedAt(), b.entries[w.lastEntries-1].acceptedAt(), began, time.Now()}
	} else if w.hasChores() {
		err = w.apply(ctx, &record{end: w.members.position, spill: unknownSpill}, Commit{})
	}
	return b.more || w.hasChores(), err
}

func (w *writer) hasChores() bool { return len(w.members.trash) > 0 || w.members.purging > 0 }

func (w *writer) wait(ctx context.Context, more bool) error {
	if more && w.lastEntries == 0 { // chores
		return nil
	} else if more {
		return sleep(ctx, w.e.convoy.pause(w.lastStride))
	}
	if w.lastEntries > 0 {
		err := w.e.Inbox.Linger(ctx, w.shard, min(time.Duration(w.lastEntries)*lingerPerEntry, maxLinger))
		if err != nil || w.lastEntries > 1 { // after several, another is likely to be there
			return err
		}
	}
	found, err := w.e.Inbox.AwaitEntry(ctx, w.shard, idleWait)
	w.waits++
	w.seenEmpty = !found && err == nil && w.waits%waitsPerTake != 0
	return err
}

func (w *writer) process(ctx context.Context, b batch) error {
	m := w.members
	if err := w.loadFor(ctx, b.entries); err != nil {
		return err
	}
	size, commands, horizon := 0, 0, time.Now().Add(maxClockLead)
	for i := range b.entries {
		en := &b.entries[i]
		if m.isTooOld(en) {
			en.parked = parkedTooOld
		} else if len(en.Commands) > 0 && en.acceptedAt().After(horizon) {
			en.parked = parkedTooNew
		}
		m.decide(en)
		size, commands = size+len(en.raw), commands+len(en.Commands)
	}

	// A batch that changes nothing is logged too. Else, after a rollback, an
	// unlike that did nothing would be decided again and undo a later like.
	r := &record{epoch: m.epoch, at: m.position, end: m.position + 1, spill: b.spill, logged: time.Now().UnixMicro(), entries: b.entries}
	offsets, err := bounded(ctx, func(ctx context.Context) ([]int64, error) {
		return w.e.Log.Append(ctx, w.manifest.Log, []Parcel{{w.shard, r.encode()}})
	})
	if err != nil {
		return fmt.Errorf("append to the log: %w", err)
	}
	if expected := w.manifest.offset(w.shard, r.at); offsets[0] >= 0 && offsets[0] < expected {
		// Going on would build on records that no rebuild can read.
		return w.e.markDamaged(ctx, w.shard, &m.head, errLogBehind)
	} else if offsets[0] != expected {
		return fmt.Errorf("the record did not land at its position: %w", ErrConflict)
	}
	err = w.apply(ctx, r, Commit{Ticket: b.ticket, Done: b.done, DoneBytes: b.doneBytes})
	w.batchBytes = max(minBatchBytes, min(size*pageBudget(commands, w.lastPages)/(w.lastPages+1), 2*w.batchBytes, maxBatchBytes))
	return err
}

func (w *writer) loadFor(ctx context.Context, entries []Entry) error {
	return w.e.load(ctx, w.shard, &w.members.half, func() { w.members.want(entries) })
}

// apply writes the members, as a record that counts has left them, to Redis,
// together with a share of the chores.
func (w *writer) apply(ctx context.Context, r *record, c Commit) error {
	m := w.members
	m.reach(r)
	left := max(0, m.purging-commitPages/2)
	err := w.e.load(ctx, w.shard, &m.half, func() {
		m.purge(left)
		m.rebalance()
	})
	if err != nil {
		return err
	}
	m.unbalanced = nil
	m.emptyTrash(commitPages)
	c.Shard, w.lastPages = w.shard, len(m.dirty)
	c.Replies, c.Nudge = r.replies()
	return w.e.commit(ctx, &m.half, w.cache, c)
}

// recover brings the members to the end of the log, by a rebuild if they are damaged.
func (w *writer) recover(ctx context.Context) (err error) {
	if w.manifest, err = w.e.openLog(ctx); err != nil {
		return err
	}
	w.checkedAt = time.Now()
	live, err := w.e.openHalf(ctx, w.manifest, w.shard, membersHead)
	if errors.Is(err, errDamaged) {
		if err = w.e.heal(ctx, w.shard); err == nil {
			live, err = w.e.openHalf(ctx, w.manifest, w.shard, membersHead)
		}
	}
	if err != nil {
		return err
	}
	w.members = &members{half: live}
	return w.e.newReader(w.manifest, w.shard, live.position, preferKafka).read(ctx, endOfLog, func(r *record) error {
		return w.catchUp(ctx, r)
	})
}

// catchUp decides a logged record again, and applies it if the outcomes agree.
func (w *writer) catchUp(ctx context.Context, r *record) error {
	if err := w.loadFor(ctx, r.entries); err != nil {
		return err
	}
	agrees := !r.rewritten // these members may hold what an erase has taken out of history
	for i := range r.entries {
		agrees = w.members.decide(&r.entries[i]) && agrees
	}
	if !agrees {
		return w.e.markDamaged(ctx, w.shard, &w.members.head,
			fmt.Errorf("the members disagree with the log at position %d: %w", r.end-1, errDamaged))
	}
	return w.apply(ctx, r, Commit{})
}
