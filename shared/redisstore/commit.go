package redisstore

import (
	"context"

	"recount/shared/engine"
)

// manyPages is the number of pages from which a transaction is worth its extra commands.
const manyPages = 64

// Commit implements engine.Store.
func (s *Store) Commit(ctx context.Context, c engine.Commit) error {
	if _, err := s.connect(ctx); err != nil {
		return onShard(c.Shard, wrap(commitScript.name, err))
	}
	if len(c.Put) >= manyPages && s.transactions.usable() {
		// A full Redis refuses the transaction, but not the script. A commit that
		// is sent twice changes nothing the second time.
		if err := s.commitAroundLua(ctx, c); !s.transactions.refused(err) {
			return err
		}
	}
	keys, args := s.keys[c.Shard].commitArgs(c, false)
	return s.write(ctx, commitScript, c.Shard, keys, args...)
}

// commitAroundLua puts the pages with a plain HSET, which takes Redis a third
// of the time. A transaction has no conditions, so the HSET goes to another key,
// and the script moves the state there only if its comparison holds.
func (s *Store) commitAroundLua(ctx context.Context, c engine.Commit) error {
	k := &s.keys[c.Shard]
	put := appendPages(append(make([]any, 0, 2+2*len(c.Put)), "hset", k.aside), c.Put)
	c.Put = nil
	keys, args := k.commitArgs(c, true)
	cmd := evalCmd(ctx, "evalsha", commitScript.sha, keys, args)
	err := s.call(ctx, commitScript.name, func(ctx context.Context, client pool) error {
		tx := client.TxPipeline()
		tx.Unlink(ctx, k.aside)
		_ = tx.Process(ctx, cmd) // only queues
		tx.Do(ctx, put...)
		returnScript.queue(ctx, tx, []string{k.state, k.aside})
		_, err := tx.Exec(ctx)
		return err
	})
	return outcome(cmd.Val(), onShard(c.Shard, err))
}

func (k *shardKeys) commitArgs(c engine.Commit, setAside bool) ([]string, []any) {
	args := make([]any, 0, 8+len(c.Done)+changeArgs(c.Change)+len(c.Replies))
	args = append(args, fieldName(c.Head), c.Old, c.Nudge, setAside, c.Ticket, c.DoneBytes, len(c.Done))
	for i := range c.Done {
		args = append(args, &c.Done[i])
	}
	args = appendChange(args, c.Change)
	return appendReplies([]string{k.none, k.state, k.inbox, k.meta, k.nudge, k.aside}, args, k, c.Replies)
}
