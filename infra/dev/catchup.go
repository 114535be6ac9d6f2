package dev

import (
	"context"
	"time"

	"recount/shared/app"
	"recount/shared/engine"
)

// catchUpPoll is also the age from which waiting entries are a backlog.
const catchUpPoll = time.Second

// awaitCatchUp waits, for a tick at most, while a backlog is being worked off.
// On Lambda the archive has processors of its own; here it would take the writers'.
func awaitCatchUp(ctx context.Context, status func(context.Context) (engine.Status, error)) {
	ctx, cancel := context.WithTimeout(ctx, tick)
	defer cancel()
	for logged := int64(-1); ; {
		s, err := status(ctx)
		if err != nil || s.OldestSeconds < catchUpPoll.Seconds() || s.Logged == logged || !app.Pause(ctx, catchUpPoll) {
			return
		}
		logged = s.Logged
	}
}

func (s *server) status(ctx context.Context) (engine.Status, error) {
	e, err := s.app.Engine(ctx)
	if err != nil {
		return engine.Status{}, err
	}
	return e.Status(ctx)
}
