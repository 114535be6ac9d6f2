package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

// This file moves a shard's state between Redis and memory.

// commitPages is the number of pages that one write to Redis aims at: a
// millisecond or two of its time.
const commitPages = 750

// pageBudget lets a commit grow as far as its commands share pages. Where each
// has its own, a larger one would save no write and only block Redis longer.
func pageBudget(commands, pages int) int {
	return min(max(commitPages*commands/(pages+1), commitPages), 3*commitPages)
}

var headFields = []Field{membersHead, countersHead, damageMark}

// heads is what Redis holds of a shard beside its pages.
type heads struct {
	of     [2]head // by field
	stored [2]string
	marked bool
	err    error // why they cannot be used
}

// decodeHeads takes the values of the two heads and, if it was read, of the mark.
func (e *Engine) decodeHeads(values []string) heads {
	h := heads{stored: [2]string(values)}
	for f := membersHead; f <= countersHead && h.err == nil; f++ {
		h.of[f], h.err = decodeHead(values[f], f)
	}
	switch members := &h.of[membersHead]; {
	case h.err != nil:
	case members.seed != e.seed:
		h.err = setupErrorf("Redis holds a namespace %q that was not written with this bucket (or --dir): use that one or another RECOUNT_NAMESPACE, or delete the keys %[1]s:*",
			e.cfg.Namespace)
	case members.generation != h.of[countersHead].generation:
		h.err = fmt.Errorf("members and counters differ in generation: %w", errDamaged)
	default:
		h.marked = len(values) > int(damageMark) && values[damageMark] == members.generationName()
	}
	return h
}

func (e *Engine) readHeads(ctx context.Context, shards ...int) ([]heads, error) {
	lookups := make([]Lookup, len(shards))
	for i, shard := range shards {
		lookups[i] = Lookup{Shard: shard, Fields: headFields}
	}
	if err := e.Store.Read(ctx, lookups); err != nil {
		return nil, fmt.Errorf("read the state: %w", err)
	}
	all := make([]heads, len(shards))
	for i, l := range lookups {
		all[i] = e.decodeHeads(l.Values)
	}
	return all, nil
}

// fitFor returns errDamaged if the state must be rebuilt before the log is applied to it.
func (h *heads) fitFor(m *manifest) error {
	switch epoch := h.of[membersHead].epoch; {
	case h.err != nil:
		return h.err
	case epoch > m.Epoch:
		return ErrReplaced
	case epoch < m.Epoch:
		return fmt.Errorf("the state is from before a restore: %w", errDamaged)
	case h.marked:
		return fmt.Errorf("the state is marked as %w", errDamaged)
	}
	return nil
}

// openHalf returns the live members or counters, with no page held.
func (e *Engine) openHalf(ctx context.Context, m *manifest, shard int, f Field) (half, error) {
	all, err := e.readHeads(ctx, shard)
	if err == nil {
		err = all[0].fitFor(m)
	}
	if err != nil {
		return half{}, err
	}
	return half{head: all[0].of[f], stored: all[0].stored[f], field: f, pages: newPages(e.seed)}, nil
}

// checkHalf returns ErrConflict if Redis no longer holds the half as it was.
func (e *Engine) checkHalf(ctx context.Context, m *manifest, shard int, h *half) error {
	live, err := e.openHalf(ctx, m, shard, h.field)
	if err == nil && live.stored != h.stored {
		return ErrConflict
	}
	return err
}

// load calls want, and fetches the pages that it asks for, until it asks for none.
func (e *Engine) load(ctx context.Context, shard int, h *half, want func()) error {
	for want(); len(h.wanted) > 0; want() {
		var lookups []Lookup
		for fields := range slices.Chunk(h.takeWanted(), commitPages) {
			lookups = append(lookups, Lookup{Shard: shard, Fields: append([]Field{h.field}, fields...)})
		}
		if err := e.Store.Read(ctx, lookups); err != nil {
			return fmt.Errorf("load pages: %w", err)
		}
		for _, l := range lookups {
			if l.Values[0] != h.stored {
				return ErrConflict
			}
			if err := h.holdAll(l.Fields[1:], l.Values[1:]); err != nil {
				return e.markDamaged(ctx, shard, &h.head, err)
			}
		}
	}
	return nil
}

// commit writes the half's head and dirty pages, with what else c holds.
func (e *Engine) commit(ctx context.Context, h *half, room *cache, c Commit) error {
	h.revision = e.Random()
	stored := h.encode(h.field)
	c.Head, c.Old, c.Change = h.field, h.stored, h.takeChange(math.MaxInt)
	c.Put = append(c.Put, Page{h.field, stored})
	if err := e.Store.Commit(ctx, c); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	h.stored = string(stored)
	room.trim(c.Shard, h.pages)
	return nil
}

// markDamaged has the shard's writer rebuild a generation. It returns cause.
func (e *Engine) markDamaged(ctx context.Context, shard int, h *head, cause error) error {
	return errors.Join(cause, e.Store.Mark(ctx, shard, Page{damageMark, []byte(h.generationName())}))
}
