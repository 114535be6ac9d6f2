// Package engine holds all of Recount's logic, and reaches Redis, Kafka and S3
// only through the interfaces in ports.go.
//
// An event passes through ingest.go into a shard's inbox. The shard's writer
// (writer.go) decides it (decide.go), logs it and applies it to the members;
// fold.go sums the logged outcomes into the counters, which query.go reads.
// archive.go copies the log to the bucket. model.go computes a shard's state
// from its history (reader.go), for rebuild.go to install, compare.go to
// verify against, and the operators' actions in replay.go.
//
// A shard's state is tables (table.go) of small pages (page.go) under two heads (head.go).
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

// An Engine serves one namespace. It is safe for concurrent use.
type Engine struct {
	cfg Config
	Ports
	metrics []Metric // in the manifest's order
	seed    uint64

	checked  atomic.Pointer[manifest] // a manifest whose topics were found as it says, or nil
	checking gate
	healing  gate
	intake   intake
	convoy   convoy
	views    []*view // by shard
}

// Open reads the namespace's manifest, or writes the first, and adds new metrics to it.
func Open(ctx context.Context, cfg Config, ports Ports) (*Engine, error) {
	cfg.Parallel = max(1, cfg.Parallel)
	if ports.Count == nil {
		ports.Count = func(string, int64) {}
	}
	e := &Engine{
		cfg: cfg, Ports: ports,
		checking: make(gate, 1), healing: make(gate, cfg.Parallel),
	}
	m, err := e.changeManifest(ctx, e.reconcile)
	if err != nil {
		return nil, err
	}
	e.metrics, e.seed = m.Metrics, m.Seed
	e.intake.init(e)
	for range cfg.Shards {
		e.views = append(e.views, e.newView())
	}
	return e, nil
}

// Metrics returns the metrics in the order of their indexes. Do not change it.
func (e *Engine) Metrics() []Metric { return e.metrics }

// ShardOf returns the shard of an entity whose type is in lower case.
func ShardOf(entityType, entityID string, shards int) int {
	return shardOf(JoinEntity(entityType, entityID), shards)
}

func shardOf(entity string, shards int) int { return int(xxh3.HashString(entity) % uint64(shards)) }

func (e *Engine) shardsOf(g Group) ([]int, error) {
	groups := max(1, g.Groups)
	if g.Groups < 0 || g.Group < 0 || g.Group >= groups {
		return nil, invalid("group", "give a number from 0 to groups - 1")
	}
	var shards []int
	for shard := g.Group; shard < e.cfg.Shards; shard += groups {
		shards = append(shards, shard)
	}
	return shards, nil
}

func (e *Engine) allShards() []int {
	shards, _ := e.shardsOf(Group{})
	return shards
}

// eachShard calls do for every shard, also after one has failed. Of the errors
// it returns the first that is not errOutOfTime, if there is one.
func (e *Engine) eachShard(shards []int, do func(shard int) error) error {
	errs := make([]error, len(shards))
	var group errgroup.Group
	group.SetLimit(e.cfg.Parallel)
	for i, shard := range shards {
		if e.cfg.Parallel == 1 {
			errs[i] = do(shard)
			continue
		}
		group.Go(func() error { errs[i] = do(shard); return nil })
	}
	late := group.Wait()
	for i, err := range errs {
		switch {
		case errors.Is(err, errOutOfTime):
			late = err
		case errors.As(err, new(*HistoryError)):
			return err
		case err != nil:
			return fmt.Errorf("shard %d: %w", shards[i], err)
		}
	}
	return late
}

// A gate lets in as many callers as its capacity.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A curfew is the time after which no more work begins. The zero value is never.
type curfew time.Time

// curfewOf leaves a fifth of the context's time, up to margin, to finish in.
func curfewOf(ctx context.Context, margin time.Duration) curfew {
	deadline, ok := ctx.Deadline()
	if !ok {
		return curfew{}
	}
	return curfew(deadline.Add(-min(time.Until(deadline)/5, margin)))
}

func (c curfew) passed() bool { return !time.Time(c).IsZero() && !time.Now().Before(time.Time(c)) }
