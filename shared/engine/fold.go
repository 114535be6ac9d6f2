package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// foldPeriod is a second, less the tenth by which Redis may overrun a blocking read.
const foldPeriod = 900 * time.Millisecond

// A folder is fold on one shard: it sums the log's outcomes into the counters.
type folder struct {
	e     *Engine
	shard int
	cache *cache

	manifest *manifest
	counters *counters // nil while in doubt
	reader   *reader
	tally    tally

	startedAt  time.Time
	mirrored   int64
	mirroredAt time.Time
}

func (e *Engine) newFolder(shard int, c *cache) worker {
	return &folder{e: e, shard: shard, cache: c}
}

// step folds all that is logged.
func (f *folder) step(ctx context.Context) (more bool, err error) {
	f.startedAt = time.Now()
	if err = f.work(ctx); err != nil {
		f.counters, f.tally = nil, tally{}
	}
	if errors.Is(err, errDamaged) && !errors.As(err, new(*HistoryError)) {
		return false, nil // the writer rebuilds the shard, and its switch nudges
	}
	return false, f.e.doubtLog(err)
}

// wait gives each shard its own moment in the period. All at once, their folds
// would hold up the requests that wait for Redis.
func (f *folder) wait(ctx context.Context, _ bool) error {
	offset := foldPeriod * time.Duration(f.shard) / time.Duration(f.e.cfg.Shards)
	due := f.startedAt.Add(-offset).Truncate(foldPeriod).Add(offset + foldPeriod)
	if left := time.Until(due); left > 0 {
		return f.e.Store.AwaitNudge(ctx, f.shard, left)
	}
	return nil
}

func (f *folder) work(ctx context.Context) (err error) {
	if f.counters == nil {
		if f.manifest, err = f.e.openLog(ctx); err != nil {
			return err
		}
		live, err := f.e.openHalf(ctx, f.manifest, f.shard, countersHead)
		if err != nil {
			return err
		}
		f.counters, f.reader = &counters{live}, f.e.newReader(f.manifest, f.shard, live.position, preferKafka)
	}
	from := f.counters.position
	if err := f.reader.read(ctx, endOfLog, func(r *record) error { return f.add(ctx, r) }); err != nil {
		return err
	}
	if f.reader.position > f.counters.position {
		err = f.flush(ctx)
	} else if f.counters.position == from {
		f.cache.trim(f.shard, f.counters.pages)
		err = f.e.checkHalf(ctx, f.manifest, f.shard, &f.counters.half)
	}
	if err == nil && f.mirrored != f.counters.position && time.Since(f.mirroredAt) >= foldPeriod {
		if f.mirroredAt = time.Now(); f.e.mirror(ctx, f.manifest, "agg", f.shard, f.counters.position) {
			f.mirrored = f.counters.position
		}
	}
	return err
}

func (f *folder) add(ctx context.Context, r *record) error {
	if r.rewritten {
		return f.e.markDamaged(ctx, f.shard, &f.counters.head, fmt.Errorf("the counters are from before an erase: %w", errDamaged))
	}
	before := f.pagesToWrite()
	for i := range r.entries {
		f.tally.add(&r.entries[i])
	}
	// The next record is taken to add as many as this one did.
	if pages := f.pagesToWrite(); 2*pages-before < pageBudget(int(f.tally.commands), pages) {
		return nil
	}
	return f.flush(ctx)
}

// pagesToWrite is an estimate: a row writes at most its page, and a new one may split another.
func (f *folder) pagesToWrite() int {
	rows := len(f.tally.rows)
	return min(rows, int(f.counters.main.pages)) + rows/4
}

// flush writes the tally and the position after it in one step.
func (f *folder) flush(ctx context.Context) error {
	c := f.counters
	if err := f.e.load(ctx, f.shard, &c.half, func() { c.want(&f.tally) }); err != nil {
		return err
	}
	c.fold(&f.tally)
	if err := f.e.load(ctx, f.shard, &c.half, c.rebalance); err != nil {
		return err
	}
	c.position = f.reader.position
	return f.e.commit(ctx, &c.half, f.cache, Commit{Shard: f.shard})
}
