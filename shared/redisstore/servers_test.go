package redisstore

import (
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"recount/infra/servers"
	"recount/shared/engine"
	"recount/shared/engine/porttest"
)

// The tests in this file fill, freeze or kill servers, so each starts its own.

func needRealServers(t *testing.T) {
	if os.Getenv("RECOUNT_TEST_REAL") == "" {
		t.Skip("runs in make test-real")
	}
}

func startRedis(t *testing.T, args ...string) *servers.Redis {
	needRealServers(t)
	server, err := servers.StartRedis(t.TempDir(), args...)
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	return server
}

func startReplicated(t *testing.T) (primary, replica *servers.Redis) {
	primary = startRedis(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica = startRedis(t, "--replicaof", host, port)
	eventually(t, func() bool { return strings.Contains(info(t, primary), "state=online") })
	return primary, replica
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 20*time.Millisecond)
}

func info(t *testing.T, server *servers.Redis) string {
	text, _ := server.Do(t.Context(), "info").Text()
	return text
}

func TestFullRedisRefusesEntriesButDoesAllElse(t *testing.T) {
	f := setup(t, startRedis(t).URL)
	f.Add("a")
	f.do("config", "set", "maxmemory", "1")
	require.ErrorContains(t, f.store.Add(t.Context(), []engine.Parcel{{}}), "OOM")

	assert.True(t, f.Acquire(porttest.Claim("a")))
	f.Create()
	assert.EqualValues(t, 1, f.Backlog().Length)
	f.Commit(engine.Commit{Ticket: "t", Done: f.Take("t").IDs, Nudge: true, Replies: []engine.Reply{{Attempt: 1, Data: []byte("r")}}})
	assert.Zero(t, f.Backlog())
	assert.Equal(t, "r", f.Reply(1))
	assert.NoError(t, f.store.AwaitNudge(t.Context(), 0, time.Hour))
	assert.NoError(t, f.store.Mark(t.Context(), 0, porttest.Page(7, "x")))
	assert.Equal(t, []string{"x"}, f.Read(7))
	for n := range 2 { // the second time, the key exists
		assert.NoError(t, f.store.Note(t.Context(), 0, "a", 1))
		assert.NoError(t, f.store.Stage(t.Context(), 0, "b", n, engine.Change{}))
	}
	assert.NoError(t, f.store.Discard(t.Context(), 0, "b"))
	assert.NoError(t, f.store.Release(t.Context(), porttest.Claim("a")))
}

func TestLargeCommitPassesWhereItsTransactionIsRefused(t *testing.T) {
	for name, cause := range map[string][]any{"full": {"config", "set", "maxmemory", "1"}, "unknown script": {"script", "flush"}} {
		t.Run(name, func(t *testing.T) {
			f := setup(t, startRedis(t).URL)
			f.loadCommitScript()
			f.Create()
			f.Add("a")
			f.do(cause...)
			f.Redis = padded{f.store}
			f.Commit(engine.Commit{Ticket: "t", Done: f.Take("t").IDs})
			assert.Zero(t, f.Backlog())
			assert.Equal(t, []string{"h", "padding"}, f.Read(porttest.Head, paddingTable))
		})
	}
}

func TestRedisThatWasFullAtTheStartGetsTransactionsLater(t *testing.T) {
	f := setup(t, startRedis(t, "--maxmemory", "1").URL)
	f.Create()
	f.Redis = padded{f.store}
	f.Commit(engine.Commit{})
	f.do("config", "set", "maxmemory", "0")
	eventually(t, func() bool {
		f.Commit(engine.Commit{})
		return strings.Contains(f.do("info", "commandstats").(string), "cmdstat_rename:calls=3") // one is Create's
	})
}

func TestUserWhoMayNotSendTransactionsGetsTheScript(t *testing.T) {
	for _, rule := range []string{"-@transaction", "-multi", "-exec"} {
		server := startRedis(t)
		require.NoError(t, server.Do(t.Context(), "acl", "setuser", "default", rule).Err())
		f := setup(t, server.URL)
		f.loadCommitScript()
		f.Create()
		f.do("config", "resetstat")
		f.Redis = padded{f.store}
		f.Commit(engine.Commit{})
		assert.Equal(t, []string{"padding"}, f.Read(paddingTable), rule)
		assert.NotRegexp(t, "cmdstat_(multi|rename)", f.do("info", "commandstats"), rule)
	}
}

func TestReplicaFollowsLargeCommits(t *testing.T) {
	primary, replica := startReplicated(t)
	f := setup(t, primary.URL)
	f.loadCommitScript()
	f.Create()
	f.Redis = inTransactions{f.store}
	f.Commit(engine.Commit{})
	late := engine.Commit{Head: porttest.Head, Old: "earlier", Change: engine.Change{Put: []engine.Page{porttest.Page(7, "late")}}}
	require.ErrorIs(t, f.Redis.Commit(t.Context(), late), engine.ErrConflict)
	eventually(t, func() bool { return f.store.Add(t.Context(), []engine.Parcel{{}}) == nil }) // waits for the replica
	assert.ElementsMatch(t, []any{"h", "h", "padding"}, replica.Do(t.Context(), "hvals", f.keys.state).Val())
	assert.Equal(t, int64(0), replica.Do(t.Context(), "exists", f.keys.aside).Val())
}

func TestCheckRefusesARedisThatMayEvict(t *testing.T) {
	f := setup(t, startRedis(t).URL)
	require.NoError(t, f.store.Check(t.Context()))
	f.do("config", "set", "maxmemory-policy", "volatile-lru")
	err := f.store.Check(t.Context())
	assert.ErrorAs(t, err, new(*engine.SetupError))
	assert.ErrorContains(t, err, "volatile-lru")
}

func TestCallsToAFrozenRedisEnd(t *testing.T) {
	server := startRedis(t)
	f := setup(t, server.URL)
	f.Add("a")
	require.NoError(t, server.Signal(syscall.SIGSTOP))
	assert.Error(t, f.store.Add(t.Context(), []engine.Parcel{{Data: []byte("b")}}))
	assert.Error(t, f.store.AwaitNudge(t.Context(), 0, time.Hour))
	require.NoError(t, server.Signal(syscall.SIGCONT))
	eventually(t, func() bool { return f.Backlog().Length > 1 })
	assert.Equal(t, []string{"a", "b"}, f.Take("t").Entries, "the write that timed out was sent once")
}

func TestAddWaitsForEveryReplicaEverSeen(t *testing.T) {
	primary, replica := startReplicated(t)
	f := setup(t, primary.URL)
	add := func() error { return f.store.Add(t.Context(), []engine.Parcel{{}}) }
	eventually(t, func() bool { return add() == nil })
	assert.Equal(t, f.do("xlen", f.keys.inbox), replica.Do(t.Context(), "xlen", f.keys.inbox).Val())

	require.NoError(t, replica.Signal(syscall.SIGSTOP))
	assert.ErrorContains(t, add(), "0 of 1 replicas")

	replica.Kill()
	eventually(t, func() bool { return !strings.Contains(info(t, primary), "state=online") })
	f.store.replicas.shards[0].asked = time.Time{}
	assert.ErrorContains(t, add(), "0 of 1 replicas")
}

func TestClusterFollowsAHandoverAndAFailover(t *testing.T) {
	needRealServers(t)
	cluster, err := servers.StartRedisCluster(t.TempDir(), 1)
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	f := setup(t, cluster.URL)
	// holder returns the node in that role for shard 0.
	holder := func(role string) *servers.Redis {
		i := slices.IndexFunc(cluster.Nodes, func(n *servers.Redis) bool {
			keys, _ := n.Do(t.Context(), "keys", f.keys.inbox).Slice()
			return len(keys) > 0 && strings.Contains(info(t, n), "role:"+role)
		})
		require.GreaterOrEqual(t, i, 0)
		return cluster.Nodes[i]
	}
	f.Create()
	f.Add("a")
	require.NoError(t, f.store.Check(t.Context()))

	first, second := holder("master"), holder("slave")
	require.NoError(t, second.Do(t.Context(), "cluster", "failover").Err())
	eventually(t, func() bool { return strings.Contains(info(t, first), "role:slave") })
	require.NoError(t, cluster.Settle())
	f.Add("b") // is answered with MOVED
	assert.Equal(t, []string{"a", "b"}, f.Take("t").Entries)

	second.Kill()
	eventually(t, func() bool { return f.store.Read(t.Context(), []engine.Lookup{{Fields: []engine.Field{0}}}) == nil })
	assert.Equal(t, []string{"a", "b"}, f.Take("t").Entries)
	eventually(t, func() bool {
		err := f.store.Add(t.Context(), []engine.Parcel{{}})
		return err != nil && strings.Contains(err.Error(), "0 of 1 replicas")
	})
	require.NoError(t, second.Restart())
	eventually(t, func() bool { return f.store.Add(t.Context(), []engine.Parcel{{}}) == nil })
}
