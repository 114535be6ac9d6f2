package redisstore

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"recount/shared/engine"
	"recount/shared/engine/porttest"
)

// padded makes every commit large, with pages that no test of the ports reads.
type padded struct{ *Store }

const paddingTable = 1000 << 32

func (p padded) Commit(ctx context.Context, c engine.Commit) error {
	c.Put = slices.Clone(c.Put)
	for i := range engine.Field(manyPages) {
		c.Put = append(c.Put, porttest.Page(paddingTable|i, "padding"))
	}
	return p.Store.Commit(ctx, c)
}

// inTransactions never sends the script alone, which would hide a transaction that fails.
type inTransactions struct{ *Store }

func (s inTransactions) Commit(ctx context.Context, c engine.Commit) error {
	c.Put = append(slices.Clone(c.Put), porttest.Page(paddingTable, "padding"))
	return s.commitAroundLua(ctx, c)
}

// loadCommitScript has shard 0's server know the script.
func (f fixture) loadCommitScript() {
	require.ErrorIs(f, f.store.Commit(f.Context(), engine.Commit{Old: "none"}), engine.ErrConflict)
}

func TestPortsWithCommitsInTransactions(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		porttest.RunRedis(t, func(t *testing.T) porttest.Redis {
			f := setup(t, url)
			f.loadCommitScript()
			return inTransactions{f.store}
		})
	})
}

func TestLargeCommitLeavesNothingAside(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		f := setup(t, url)
		f.loadCommitScript()
		f.Create()
		c := engine.Commit{Head: porttest.Head, Old: "h", Change: engine.Change{Put: []engine.Page{porttest.Page(porttest.Head, "moved")}}}
		require.NoError(t, padded{f.store}.Commit(t.Context(), c))
		assert.EqualValues(t, 2+manyPages, f.do("hlen", f.keys.state))
		assert.Zero(t, f.do("exists", f.keys.aside))

		require.ErrorIs(t, padded{f.store}.Commit(t.Context(), c), engine.ErrConflict)
		assert.Zero(t, f.do("exists", f.keys.aside))

		f.do("hset", f.keys.aside, "state", 1)
		require.ErrorIs(t, padded{f.store}.Commit(t.Context(), c), engine.ErrConflict)
		assert.Equal(t, []string{"moved", "h"}, f.Read(porttest.Head, porttest.OtherHead), "a stray key does not become the state")
	})
}
