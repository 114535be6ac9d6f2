// Package redisstore keeps the inbox, the live state and the leases in Redis or
// Valkey: one node, or a cluster.
package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"recount/shared/coalesce"
	"recount/shared/engine"
)

// Options say where a namespace's keys are.
type Options struct {
	// URL is a redis:// or rediss:// address. For a cluster it names any node.
	URL       string
	Namespace string
	Shards    int
	// Replicas is how many replicas must have an entry before Add returns. At
	// -1 it is the most that the shard's primary has been seen to have.
	Replicas int
	// Credentials, if set, is asked at each new connection, in place of the URL's.
	Credentials func(ctx context.Context) (user, password string, err error)
	// TLS, if set, replaces what the URL's scheme implies.
	TLS *tls.Config
}

// A Store is an engine.Inbox, an engine.Store and engine.Leases.
type Store struct {
	options  redis.Options
	keys     []shardKeys
	replicas *replicaCounts
	adds     *coalesce.Group[[]engine.Parcel, []error]

	transactions transactions

	detect  *coalesce.Group[struct{}, *pools]
	pools   atomic.Pointer[pools]
	closing sync.Mutex
	closed  bool
}

var (
	_ engine.Inbox  = (*Store)(nil)
	_ engine.Store  = (*Store)(nil)
	_ engine.Leases = (*Store)(nil)
)

// Open checks the options. It dials nothing, so it succeeds while Redis is down.
func Open(_ context.Context, o Options) (*Store, error) {
	parsed, err := redis.ParseURL(o.URL)
	if err != nil {
		// The parser's message can quote the password.
		return nil, &engine.SetupError{Reason: "the Redis URL is malformed; write redis://[user:password@]host:port, or rediss:// for TLS"}
	}
	if o.Namespace == "" || strings.ContainsAny(o.Namespace, "{}") || o.Shards < 1 {
		return nil, &engine.SetupError{Reason: "Redis keys need a namespace without braces and at least one shard"}
	}
	parsed.CredentialsProviderContext = o.Credentials
	if o.TLS != nil {
		parsed.TLSConfig = o.TLS
	}
	s := &Store{options: *parsed, replicas: newReplicaCounts(o.Replicas, o.Shards)}
	for shard := range o.Shards {
		s.keys = append(s.keys, newShardKeys(o.Namespace, shard))
	}
	s.adds = coalesce.New(s.addAll)
	s.detect = coalesce.New(s.openPools)
	return s, nil
}

// Close closes every connection. Later calls fail.
func (s *Store) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	s.closed = true
	p := s.pools.Swap(nil)
	if p == nil {
		return nil
	}
	return errors.Join(p.add.Close(), p.blocking.Close(), p.rest.Close())
}

// Check returns an *engine.SetupError if a primary may evict keys. It asks
// INFO, as ElastiCache has no CONFIG.
func (s *Store) Check(ctx context.Context) error {
	return s.call(ctx, "check", func(ctx context.Context, client pool) error {
		return client.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
			info, err := node.InfoMap(ctx).Result()
			if policy := info["Memory"]["maxmemory_policy"]; policy != "" && policy != "noeviction" {
				return &engine.SetupError{Reason: fmt.Sprintf(
					"Redis at %s has maxmemory-policy %s and may drop accepted events; set it to noeviction",
					node.Options().Addr, policy)}
			}
			return err
		})
	})
}
