package dev

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"recount/shared/engine"
)

func TestArchiveWaitsOnlyWhileABacklogIsWorkedOff(t *testing.T) {
	for name, c := range map[string]struct {
		backlog, waited time.Duration
		perSecond       int64
	}{
		"no backlog":      {0, 0, 1},
		"nothing logged":  {time.Hour, catchUpPoll, 0},
		"catching up":     {10 * time.Second, 10 * time.Second, 1},
		"never caught up": {time.Hour, tick, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			awaitCatchUp(t.Context(), func(context.Context) (s engine.Status, _ error) {
				s.OldestSeconds, s.Logged = (c.backlog - time.Since(start)).Seconds(), c.perSecond*int64(time.Since(start).Seconds())
				return s, nil
			})
			assert.Equal(t, c.waited, time.Since(start), name)
		})
	}
}
