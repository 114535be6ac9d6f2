package redisstore

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"recount/shared/engine"
)

// Read implements engine.Store.
func (s *Store) Read(ctx context.Context, lookups []engine.Lookup) error {
	fields := 0
	for i := range lookups {
		fields += len(lookups[i].Fields)
	}
	var n namer
	n.grow(fields)
	args := make([]any, 0, fields+2*len(lookups))
	cmds := make([]*redis.StringSliceCmd, len(lookups))
	err := s.pipeline(ctx, "read state", func(pipe redis.Pipeliner) {
		for i, l := range lookups {
			if len(l.Fields) == 0 {
				continue
			}
			start := len(args)
			args = append(args, "hmget", s.keys[l.Shard].state)
			for _, f := range l.Fields {
				args = append(args, n.name(f))
			}
			cmds[i] = redis.NewStringSliceCmd(ctx, args[start:len(args):len(args)]...)
			_ = pipe.Process(ctx, cmds[i]) // only queues
		}
	})
	if err != nil {
		return err
	}
	for i, cmd := range cmds {
		if cmd != nil && cmd.Err() == nil {
			lookups[i].Values = cmd.Val()
		} else {
			lookups[i].Values = make([]string, len(lookups[i].Fields))
		}
	}
	return nil
}

// Stage implements engine.Store.
func (s *Store) Stage(ctx context.Context, shard int, build string, n int, c engine.Change) error {
	k := &s.keys[shard]
	args := append(make([]any, 0, 2+changeArgs(c)), n, engine.BuildLifetime.Milliseconds())
	return s.write(ctx, stageScript, shard, []string{k.none, k.build(build)}, appendChange(args, c)...)
}

// Switch implements engine.Store.
func (s *Store) Switch(ctx context.Context, w engine.Switch) error {
	k := &s.keys[w.Shard]
	args := []any{w.Chunks}
	for i, head := range w.Heads {
		args = append(args, fieldName(head.Field), w.Old[i], head.Data)
	}
	keys, args := appendReplies([]string{k.none, k.state, k.build(w.Build), k.nudge}, args, k, w.Replies)
	return s.write(ctx, switchScript, w.Shard, keys, args...)
}

// Discard implements engine.Store.
func (s *Store) Discard(ctx context.Context, shard int, build string) error {
	return s.pipeline(ctx, "discard a build", func(pipe redis.Pipeliner) { pipe.Unlink(ctx, s.keys[shard].build(build)) })
}

// Mark implements engine.Store.
func (s *Store) Mark(ctx context.Context, shard int, p engine.Page) error {
	k := &s.keys[shard]
	return s.write(ctx, markScript, shard, []string{k.none, k.state}, fieldName(p.Field), p.Data)
}

// AwaitNudge implements engine.Store.
func (s *Store) AwaitNudge(ctx context.Context, shard int, d time.Duration) error {
	return s.awaitSignal(ctx, "await a nudge", s.keys[shard].nudge, d)
}

// Note implements engine.Store.
func (s *Store) Note(ctx context.Context, shard int, name string, value int64) error {
	k := &s.keys[shard]
	return s.write(ctx, noteScript, shard, []string{k.none, k.notes}, name, value)
}

// Notes implements engine.Store. It leaves out a note that is no number.
func (s *Store) Notes(ctx context.Context) ([]map[string]int64, error) {
	cmds := make([]*redis.MapStringStringCmd, len(s.keys))
	err := s.pipeline(ctx, "read notes", func(pipe redis.Pipeliner) {
		for shard := range s.keys {
			cmds[shard] = pipe.HGetAll(ctx, s.keys[shard].notes)
		}
	})
	if err != nil {
		return nil, err
	}
	notes := make([]map[string]int64, len(cmds))
	for shard, cmd := range cmds {
		notes[shard] = map[string]int64{}
		for name, text := range cmd.Val() {
			if value, err := strconv.ParseInt(text, 10, 64); err == nil {
				notes[shard][name] = value
			}
		}
	}
	return notes, nil
}
