package redisstore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"recount/shared/engine"
	"recount/shared/engine/porttest"
)

// spoil gives a key a type that none of the store's keys has.
func (f fixture) spoil(key string) {
	f.do("del", key)
	f.do("sadd", key, "x")
}

func (f fixture) expires(key string) bool { return f.do("pttl", key).(int64) > 0 }

func (f fixture) countedBytes() any { return f.do("hmget", f.keys.meta, bytesField).([]any)[0] }

var damageCases = map[string]func(fixture){
	"ReusedIDSurvivesAStaleCommit": func(f fixture) {
		f.Create()
		f.Add("old")
		stale := engine.Commit{Ticket: "stale", Done: f.Take("stale").IDs, DoneBytes: 3}
		f.do("del", f.keys.inbox)
		f.Commit(stale)
		f.do("xadd", f.keys.inbox, stale.Done[0], entryField, "new")
		f.Commit(stale) // the ticket is still the latest, but there is no group
		f.do("xgroup", "create", f.keys.inbox, "toggle", "0")
		f.Commit(stale) // nor is the entry pending
		require.Equal(f, stale.Done, f.Take("fresh").IDs)
		f.Commit(stale) // now it is, under another ticket
		assert.Equal(f, []string{"new"}, f.Take("t").Entries)
	},
	"EntriesStayUnlessAllArePending": func(f fixture) {
		f.Create()
		f.Add("a", "b")
		ids := f.Take("t").IDs
		f.do("xack", f.keys.inbox, "toggle", ids[1])
		f.Commit(engine.Commit{Ticket: "t", Done: ids})
		assert.Equal(f, []string{"a", "b"}, f.Take("t").Entries)
	},
	"ForeignEntriesAreJoined": func(f fixture) {
		f.do("xadd", f.keys.inbox, "*", "k", "v")
		f.do("xadd", f.keys.inbox, "*", entryField, "1", "k", "2")
		assert.Equal(f, []string{"kv", "e1k2"}, f.Take("t").Entries)
	},
	"EntriesThatOthersReadOrAcknowledgedComeBack": func(f fixture) {
		f.Add("a", "b", "c")
		ids := f.Take("t").IDs
		f.Add("d")
		f.do("xreadgroup", "group", "toggle", "intruder", "streams", f.keys.inbox, ">")
		f.do("xdel", f.keys.inbox, ids[1])
		assert.Equal(f, []string{"a", "c", "d"}, f.Take("t").Entries)
		f.do("xack", f.keys.inbox, "toggle", ids[0])
		assert.Equal(f, []string{"a", "c", "d"}, f.Take("t").Entries)
	},
	"CountOfBytesHeals": func(f fixture) {
		f.Create()
		f.Add("abc")
		f.do("del", f.keys.inbox)
		assert.Zero(f, f.Used())
		f.Take("t")
		f.Add("a", "b")
		assert.Equal(f, 2, f.Used())

		f.Commit(engine.Commit{Ticket: "t", Done: f.Take("t").IDs[:1], DoneBytes: 50})
		assert.Nil(f, f.countedBytes(), "never negative")

		f.do("hset", f.keys.meta, bytesField, "garbled")
		f.Add("c")
		assert.Zero(f, f.Used())
		f.Take("t")
		f.Add("d")
		assert.Equal(f, 1, f.Used())
	},
	"WrongInboxIsReplaced": func(f fixture) {
		f.Create()
		f.Add("a")
		done := f.Take("t").IDs
		f.spoil(f.keys.inbox)
		f.Commit(engine.Commit{Ticket: "t", Done: done})
		assert.ErrorContains(f, f.store.Add(f.Context(), []engine.Parcel{{}}), "WRONGTYPE")
		assert.Zero(f, f.Used())
		assert.Zero(f, f.Backlog())
		found, err := f.store.AwaitEntry(f.Context(), 0, time.Hour)
		require.NoError(f, err)
		assert.True(f, found)
		assert.Empty(f, f.Take("t").IDs)
		f.Add("b")
		assert.Equal(f, []string{"b"}, f.Take("t").Entries)
	},
	"WrongInboxFailsOnlyItsOwnShard": func(f fixture) {
		f.spoil(f.keys.inbox)
		failed, err := f.store.addAll(f.Context(), [][]engine.Parcel{{{Shard: 0}}, {{Shard: 1}}})
		require.NoError(f, err)
		assert.Error(f, failed[0])
		assert.NoError(f, failed[1])
	},
	"WrongMetaIsReplaced": func(f fixture) {
		f.Create()
		f.Add("a")
		done := f.Take("t").IDs
		f.spoil(f.keys.meta)
		f.Add("b")
		f.Commit(engine.Commit{Ticket: "t", Done: done})
		assert.Zero(f, f.Used())
		assert.EqualValues(f, 2, f.Backlog().Length)
		f.Commit(engine.Commit{Ticket: "t", Done: f.Take("t").IDs})
		assert.Zero(f, f.Backlog())
	},
	"WrongStateCountsAsAbsent": func(f fixture) {
		f.spoil(f.keys.state)
		assert.Equal(f, []string{"", ""}, f.Read(1, 2))
		assert.ErrorIs(f, f.store.Commit(f.Context(), engine.Commit{}), engine.ErrConflict)
		require.NoError(f, f.store.Mark(f.Context(), 0, porttest.Page(1, "x")))
		f.Create()
		assert.Equal(f, []string{"h"}, f.Read(porttest.Head))
	},
	"WrongBuildHasNoChunks": func(f fixture) {
		f.spoil(f.keys.build("a"))
		assert.ErrorIs(f, f.store.Stage(f.Context(), 0, "a", 1, engine.Change{}), engine.ErrConflict)
		assert.ErrorIs(f, f.store.Switch(f.Context(), porttest.Switch("a", 1, "", "h")), engine.ErrNotFound)
		assert.NoError(f, f.store.Stage(f.Context(), 0, "a", 0, engine.Change{}))
		f.spoil(f.keys.build("b"))
		assert.NoError(f, f.store.Switch(f.Context(), porttest.Switch("b", 0, "", "h")))
	},
	"WrongNudgeAndReplyAreReplaced": func(f fixture) {
		f.Create()
		f.spoil(f.keys.nudge)
		f.spoil(f.keys.reply(1))
		assert.Empty(f, f.Reply(1))
		f.Commit(engine.Commit{Nudge: true, Replies: []engine.Reply{{Attempt: 1, Data: []byte("r")}}})
		assert.Equal(f, "r", f.Reply(1))
		f.spoil(f.keys.nudge)
		require.NoError(f, f.store.AwaitNudge(f.Context(), 0, time.Hour))
		f.AssertNoNudge()
	},
	"WrongNotesAreReplaced": func(f fixture) {
		f.spoil(f.keys.notes)
		f.do("hset", f.store.keys[1].notes, "a", "garbled")
		notes, err := f.store.Notes(f.Context())
		require.NoError(f, err)
		assert.Equal(f, []map[string]int64{{}, {}, {}, {}}, notes)
		assert.NoError(f, f.store.Note(f.Context(), 0, "a", 1))
	},
	"WrongOrEndlessLeaseIsReplaced": func(f fixture) {
		lease := f.keys.lease("toggle")
		f.spoil(lease)
		f.do("expire", lease, 3600)
		require.NoError(f, f.store.Release(f.Context(), porttest.Claim("a")))
		assert.True(f, f.Acquire(porttest.Claim("a")))
		assert.False(f, f.Acquire(porttest.Claim("b")))
		f.do("persist", lease)
		assert.True(f, f.Acquire(porttest.Claim("b")))
	},
	"BuildsAndRepliesExpireButStateDoesNot": func(f fixture) {
		f.Create()
		require.NoError(f, f.store.Stage(f.Context(), 0, "b", 0, engine.Change{}))
		f.Commit(engine.Commit{Replies: []engine.Reply{{Attempt: 1, Data: []byte("r")}}})
		assert.True(f, f.expires(f.keys.build("b")))
		assert.True(f, f.expires(f.keys.reply(1)))
		assert.False(f, f.expires(f.keys.state))
		assert.EqualValues(f, 2, f.do("hlen", f.keys.state), "only the heads")
	},
}

func TestDamage(t *testing.T) {
	eachServer(t, func(t *testing.T, url string) {
		for name, run := range damageCases {
			t.Run(name, func(t *testing.T) { run(setup(t, url)) })
		}
	})
}
