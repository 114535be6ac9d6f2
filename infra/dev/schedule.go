package dev

import (
	"context"
	"time"

	"recount/shared/app"
)

const (
	tick = time.Minute
	// retryPause is much shorter than a tick, so that a restart need not wait
	// long for the leases of a killed process, or an outage for the next tick.
	retryPause        = 500 * time.Millisecond
	invocationTimeout = 15 * time.Minute // Lambda's longest
)

// schedule starts the workers as EventBridge would, once start is closed.
func (s *server) schedule(ctx context.Context, start <-chan struct{}) {
	functions := s.app.Functions()
	repeat := func(name string, first, pause time.Duration) {
		report := s.reporter(name + " failed")
		s.tasks.Go(func() {
			<-start
			for wait := first; app.Pause(ctx, wait); wait = pause {
				if name == app.Archive {
					awaitCatchUp(ctx, s.status)
				}
				_, err := invoke(ctx, functions[name], []byte("{}"))
				report(ctx, err)
			}
		})
	}
	for _, loop := range []string{app.Toggle, app.Fold} {
		repeat(loop, 0, retryPause)
		repeat(loop, tick, retryPause) // the standby, whose deadline is a tick later
	}
	repeat(app.Archive, tick, tick)
	repeat(app.Sweeper, tick, tick)
}

func invoke(ctx context.Context, f app.Function, payload []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, invocationTimeout)
	defer cancel()
	return f(ctx, payload)
}

// reporter returns a function that logs the first of a run of failures, and
// one a tick after that.
func (s *server) reporter(message string) func(context.Context, error) {
	var logged time.Time
	return func(ctx context.Context, err error) {
		if err == nil {
			logged = time.Time{}
		} else if ctx.Err() == nil && time.Since(logged) >= tick {
			logged = time.Now()
			s.log.Warn(message, "error", err)
		}
	}
}
