package redisstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// transactions knows whether Redis takes them.
type transactions struct {
	// A Redis that refuses MULTI itself runs the commands behind it one by one.
	forbidden atomic.Bool
	refusedAt atomic.Int64
}

func isRefusal(err error) bool {
	_, refusal := errors.AsType[redis.Error](err)
	return refusal
}

// try sends an empty transaction, which even a full Redis takes.
func (t *transactions) try(ctx context.Context, client pool) error {
	pipe := client.Pipeline()
	pipe.Do(ctx, "multi")
	pipe.Do(ctx, "exec")
	_, err := pipe.Exec(ctx)
	if t.forbidden.Store(isRefusal(err)); isRefusal(err) {
		return nil
	}
	return err
}

// usable is false for a second after a refusal, so that a full Redis is not sent every commit twice.
func (t *transactions) usable() bool {
	return !t.forbidden.Load() && time.Since(time.Unix(0, t.refusedAt.Load())) >= time.Second
}

// refused takes the error of a transaction, and reports whether it came from Redis.
func (t *transactions) refused(err error) bool {
	if !isRefusal(err) {
		return false
	}
	if t.refusedAt.Store(time.Now().UnixNano()); redis.IsPermissionError(err) {
		t.forbidden.Store(true)
	}
	return true
}
