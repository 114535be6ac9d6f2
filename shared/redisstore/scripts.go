package redisstore

import (
	"context"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"

	"github.com/redis/go-redis/v9"

	"recount/shared/engine"
)

//go:embed scripts/*.lua
var scriptFiles embed.FS

var (
	takeScript    = loadScript("take")
	backlogScript = loadScript("backlog")
	commitScript  = loadScript("commit")
	returnScript  = loadScript("return")
	stageScript   = loadScript("stage")
	switchScript  = loadScript("switch")
	markScript    = loadScript("mark")
	noteScript    = loadScript("note")
	acquireScript = loadScript("acquire")
	releaseScript = loadScript("release")
)

// A script is a Lua file behind common.lua. Every script returns a list.
type script struct{ name, source, sha string }

func loadScript(name string) script {
	var source []byte
	for _, file := range []string{"common", name} {
		text, err := scriptFiles.ReadFile("scripts/" + file + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	sha := sha1.Sum(source) // the name that Redis gives a script
	return script{name, string(source), hex.EncodeToString(sha[:])}
}

func evalCmd(ctx context.Context, command, body string, keys []string, args []any) *redis.StringSliceCmd {
	all := append(make([]any, 0, 3+len(keys)+len(args)), command, body, len(keys))
	for _, key := range keys {
		all = append(all, key)
	}
	cmd := redis.NewStringSliceCmd(ctx, append(all, args...)...)
	cmd.SetFirstKeyPos(3)
	return cmd
}

// queue sends the whole source, as a pipeline cannot recover from NOSCRIPT.
func (sc script) queue(ctx context.Context, pipe redis.Pipeliner, keys []string, args ...any) *redis.StringSliceCmd {
	cmd := evalCmd(ctx, "eval", sc.source, keys, args)
	_ = pipe.Process(ctx, cmd) // only queues
	return cmd
}

func (s *Store) run(ctx context.Context, sc script, shard int, keys []string, args ...any) ([]string, error) {
	cmd := evalCmd(ctx, "evalsha", sc.sha, keys, args)
	err := s.call(ctx, sc.name, func(ctx context.Context, client pool) error {
		err := client.Process(ctx, cmd)
		if err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			cmd = evalCmd(ctx, "eval", sc.source, keys, args)
			err = client.Process(ctx, cmd)
		}
		return err
	})
	return cmd.Val(), onShard(shard, err)
}

func onShard(shard int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shard %d: %w", shard, err)
}

// write runs a script that returns nothing, or why it changed nothing.
func (s *Store) write(ctx context.Context, sc script, shard int, keys []string, args ...any) error {
	return outcome(s.run(ctx, sc, shard, keys, args...))
}

func outcome(reply []string, err error) error {
	switch {
	case err != nil || len(reply) == 0:
		return err
	case reply[0] == "incomplete":
		return engine.ErrNotFound
	default:
		return engine.ErrConflict
	}
}
