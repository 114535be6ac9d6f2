package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	leaseLifetime = 6 * time.Second
	leaseRenewal  = 2 * time.Second
	standbyPoll   = 300 * time.Millisecond
	// A standby gives way to an invocation that will outlast it by this much,
	// so that whoever takes over has most of its time left.
	standbyMargin = 30 * time.Second
	// A stopping loop lets go of its leases when its batches are finished, or
	// after finishPatience, and gives them up altogether after finishLimit.
	finishPatience = 200 * time.Millisecond
	finishLimit    = 2 * time.Second
	heartbeat      = 30 * time.Second
	minBackoff     = 5 * time.Millisecond
	maxBackoff     = time.Second
	// historyBackoff spaces the rebuilds that fail until an operator has mended the history.
	historyBackoff = 4 * time.Second
)

// A worker does one role's work on one shard.
type worker interface {
	// step does a bounded piece of it, and reports whether more is waiting.
	step(ctx context.Context) (more bool, err error)
	// wait returns when the next step is due, after one that reported more or not.
	wait(ctx context.Context, more bool) error
}

type role struct {
	name, heartbeat string
	newWorker       func(e *Engine, shard int, c *cache) worker
}

var (
	toggleRole = role{"toggle", CountToggleHeartbeat, (*Engine).newWriter}
	foldRole   = role{"fold", CountFoldHeartbeat, (*Engine).newFolder}
)

// RunToggle is one invocation of counter-toggle. It works on the shards whose
// lease it gets, or stands by, until ctx is cancelled or near its deadline. It
// returns at once if others do both.
func (e *Engine) RunToggle(ctx context.Context, g Group) error { return e.run(ctx, toggleRole, g) }

// RunFold is one invocation of fold, as RunToggle is of counter-toggle.
func (e *Engine) RunFold(ctx context.Context, g Group) error { return e.run(ctx, foldRole, g) }

// A loop is one invocation of a role.
type loop struct {
	e              *Engine
	role           role
	claim, standby Claim
	standingBy     bool
	beatAt         time.Time
	cache          *cache

	work    context.Context //nolint:containedctx // outlives the invocation's, so that a batch can finish
	stop    context.CancelCauseFunc
	workers []context.CancelFunc // by index in claim.Shards; nil where none runs
	running sync.WaitGroup
}

func (e *Engine) run(ctx context.Context, r role, g Group) error {
	shards, err := e.shardsOf(g)
	if err != nil || len(shards) == 0 {
		return err
	}
	l := &loop{e: e, role: r, cache: e.newCache(e.cfg.CacheBytes, len(shards)), workers: make([]context.CancelFunc, len(shards))}
	l.claim = Claim{Role: r.name, Shards: shards, Owner: e.randomName(), TTL: leaseLifetime}
	l.standby = Claim{Role: r.name + "-standby", Shards: shards[:1], Owner: l.claim.Owner, TTL: leaseLifetime}

	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	if deadline, ok := ctx.Deadline(); ok {
		l.standby.Rank, l.standby.Outranks = deadline.Unix(), deadline.Add(-standbyMargin).Unix()
		var cancelWork, cancel context.CancelFunc
		work, cancelWork = context.WithDeadline(work, deadline)
		defer cancelWork()
		ctx, cancel = context.WithDeadline(ctx, time.Time(curfewOf(ctx, finishLimit+time.Second)))
		defer cancel()
	}
	l.work = work
	ctx, l.stop = context.WithCancelCause(ctx)

	l.holdLeases(ctx)
	l.stop(nil)
	l.finish(abandon)
	if cause := context.Cause(ctx); errors.As(cause, new(*SetupError)) {
		return cause
	}
	return nil
}

// holdLeases runs a worker for each lease that it gets, until ctx ends or it is not needed.
func (l *loop) holdLeases(ctx context.Context) {
	for pause := time.Duration(0); sleep(ctx, pause) == nil; {
		pause = standbyPoll
		held, err := l.e.Leases.Acquire(ctx, l.claim)
		if err != nil {
			continue // the workers go on: safety never rests on a lease
		}
		for i, holds := range held {
			l.assign(ctx, i, holds)
		}
		if !slices.Contains(held, false) {
			pause = leaseRenewal
		}
		if slices.Contains(held, true) {
			l.beat()
			l.standingBy = l.standingBy && l.e.Leases.Release(ctx, l.standby) != nil
		} else if place, err := l.e.Leases.Acquire(ctx, l.standby); err == nil {
			if l.standingBy = place[0]; !l.standingBy {
				return
			}
		}
	}
}

func (l *loop) beat() {
	if time.Since(l.beatAt) >= heartbeat {
		l.beatAt = time.Now()
		l.e.Count(l.role.heartbeat, 1)
	}
}

func (l *loop) assign(ctx context.Context, i int, holds bool) {
	switch running := l.workers[i] != nil; {
	case holds && !running:
		ctx, l.workers[i] = context.WithCancel(ctx)
		l.running.Go(func() { l.drive(ctx, l.claim.Shards[i]) })
	case !holds && running:
		l.workers[i]()
		l.workers[i] = nil
	}
}

// drive repeats a worker's step until ctx ends, backing off while it fails.
func (l *loop) drive(ctx context.Context, shard int) {
	w := l.role.newWorker(l.e, shard, l.cache)
	var warnedAt time.Time
	for backoff := minBackoff; ctx.Err() == nil; {
		more, err := w.step(l.work)
		if err == nil {
			err = w.wait(ctx, more)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			backoff = minBackoff
			continue
		case errors.Is(err, errOutOfTime) || errors.As(err, new(*SetupError)):
			l.stop(err)
		case backoff >= maxBackoff/2 && time.Since(warnedAt) >= time.Minute:
			warnedAt = time.Now()
			l.e.Logger.Warn(l.role.name+" is held up, and keeps trying", "shard", shard, "error", err)
		default:
			l.e.Logger.Debug(l.role.name+" starts again", "shard", shard, "error", err)
		}
		if errors.As(err, new(*HistoryError)) && backoff == maxBackoff {
			backoff = historyBackoff
		}
		_ = sleep(ctx, backoff/2+time.Duration(l.e.Random()%uint64(backoff/2))) // the loop's condition sees an end
		backoff = min(2*backoff, maxBackoff)
	}
}

// finish lets the batches in hand end, and hands the leases over.
func (l *loop) finish(abandon context.CancelFunc) {
	finished := make(chan struct{})
	go func() { l.running.Wait(); close(finished) }()
	limit := time.AfterFunc(finishLimit, abandon)
	defer limit.Stop()
	select {
	case <-finished:
	case <-time.After(finishPatience):
	}
	l.e.release(l.work, l.claim)
	if l.standingBy {
		l.e.release(l.work, l.standby)
	}
	<-finished
}

func (e *Engine) release(ctx context.Context, c Claim) {
	if err := e.Leases.Release(ctx, c); err != nil {
		e.Logger.Debug("lease left to lapse", "role", c.Role, "error", err)
	}
}

// standIn does a role's waiting work on a shard if no loop holds its lease,
// and reports whether it did.
func (e *Engine) standIn(ctx context.Context, r role, shard int, until curfew) (bool, error) {
	const tries = 4 // a step fails when it meets a rival's record or finds damage
	claim := Claim{Role: r.name, Shards: []int{shard}, Owner: e.randomName(), TTL: leaseLifetime}
	w, worked := r.newWorker(e, shard, e.newCache(e.cfg.CacheBytes/e.cfg.Parallel, 1)), false
	for more, failures := true, 0; more && !until.passed(); {
		held, err := e.Leases.Acquire(ctx, claim)
		if err != nil || !held[0] {
			return worked, err
		}
		if !worked {
			worked = true
			defer e.release(ctx, claim)
		}
		if more, err = w.step(ctx); err != nil {
			more, failures = true, failures+1
			if rival := errors.Is(err, ErrConflict); rival && failures == tries {
				break // another is at work here, though Redis has lost its lease
			} else if !rival && !errors.Is(err, errDamaged) || failures == tries {
				return true, err
			}
		}
	}
	return worked, nil
}
