package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"recount/shared/engine"
)

const (
	// quickTimeout bounds a dial, and each read and write of Add, behind which
	// a request waits that could go to the spill topic instead.
	quickTimeout = time.Second
	// callTimeout bounds other calls, which may carry megabytes.
	callTimeout = 2 * time.Second
	// longestBlock is the most that one command waits in Redis.
	longestBlock = time.Second
	// ElastiCache ends a connection with an IAM login after 12 hours.
	connectionLifetime = 6 * time.Hour
	// Lambda purges idle connections, and a call on a purged one would fail.
	longestIdle = time.Minute
)

// pools keeps apart the calls that must not queue behind each other.
type pools struct{ add, blocking, rest pool }

// A pool is a client of one node or of a cluster.
type pool struct {
	redis.UniversalClient
	cluster *redis.ClusterClient // nil for one node
}

func (s *Store) connect(ctx context.Context) (*pools, error) {
	if p := s.pools.Load(); p != nil {
		return p, nil
	}
	return s.detect.Do(ctx, struct{}{})
}

// openPools asks the node at the URL whether it is part of a cluster, and takes transactions.
func (s *Store) openPools(ctx context.Context, _ []struct{}) (*pools, error) {
	if p := s.pools.Load(); p != nil {
		return p, nil
	}
	probe := s.newPool(false, 1, quickTimeout)
	info := redis.NewInfoCmd(ctx, "info")
	err := probe.Process(ctx, info)
	if err == nil {
		err = s.transactions.try(ctx, probe)
	}
	if err := errors.Join(err, probe.Close()); err != nil {
		return nil, err
	}
	cluster := info.Item("Cluster", "cluster_enabled") == "1"

	s.closing.Lock()
	defer s.closing.Unlock()
	if s.closed {
		return nil, redis.ErrClosed
	}
	// A shard's writer and its fold each use one connection. The rest serve
	// requests, and waits that Linger has left to run out.
	size := 2*len(s.keys) + 32
	p := &pools{
		add:      s.newPool(cluster, 4, quickTimeout),
		blocking: s.newPool(cluster, size, longestBlock+quickTimeout),
		rest:     s.newPool(cluster, size, callTimeout),
	}
	s.pools.Store(p)
	return p, nil
}

func (s *Store) newPool(cluster bool, size int, timeout time.Duration) pool {
	o := redis.UniversalOptions{
		Addrs:                      []string{s.options.Addr},
		DB:                         s.options.DB,
		Username:                   s.options.Username,
		Password:                   s.options.Password,
		CredentialsProviderContext: s.options.CredentialsProviderContext,
		TLSConfig:                  s.options.TLSConfig,
		Protocol:                   2,
		DisableIdentity:            true,
		MaintNotificationsConfig:   &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MaxRetries:                 -1, // the engine decides what to try again
		DialerRetries:              1,
		DialTimeout:                quickTimeout,
		ReadTimeout:                timeout,
		WriteTimeout:               timeout,
		PoolTimeout:                timeout,
		ContextTimeoutEnabled:      true,
		PoolSize:                   size,
		PipelinePoolSize:           -1,
		ConnMaxLifetime:            connectionLifetime,
		ConnMaxIdleTime:            longestIdle,
	}
	if cluster {
		client := redis.NewClusterClient(o.Cluster())
		return pool{client, client}
	}
	single := o.Simple()
	single.Network = s.options.Network
	return pool{UniversalClient: redis.NewClient(single)}
}

// eachPrimary asks a cluster for its slots anew, and calls fn for each primary.
func (p pool) eachPrimary(ctx context.Context, fn func(context.Context, *redis.Client) error) error {
	if p.cluster != nil {
		return p.cluster.ForEachMaster(ctx, fn)
	}
	return fn(ctx, p.UniversalClient.(*redis.Client))
}

// suspect has a cluster's slots asked for in the background. A dead primary
// sends no MOVED, so an error is the only sign of a failover.
func (p pool) suspect(ctx context.Context) {
	if p.cluster != nil {
		p.cluster.ReloadState(ctx)
	}
}

func (p pool) call(ctx context.Context, fn func(context.Context, pool) error) error {
	if p.cluster != nil {
		// The cluster client sends a command again after a timeout, as after a redirect.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	err := fn(ctx, p)
	if err != nil {
		p.suspect(ctx)
	}
	return err
}

// call runs fn, whose commands must be safe to send twice, on the general pool.
func (s *Store) call(ctx context.Context, op string, fn func(context.Context, pool) error) error {
	p, err := s.connect(ctx)
	if err == nil {
		err = p.rest.call(ctx, fn)
	}
	return wrap(op, err)
}

// pipeline sends the commands that queue adds in one round trip to each node.
// A key that is missing or of the wrong type leaves its command a zero value.
func (s *Store) pipeline(ctx context.Context, op string, queue func(redis.Pipeliner)) error {
	return s.call(ctx, op, func(ctx context.Context, client pool) error {
		pipe := client.Pipeline()
		queue(pipe)
		cmds, err := pipe.Exec(ctx)
		for i := 0; i < len(cmds) && isAbsent(err); i++ {
			if cmdErr := cmds[i].Err(); cmdErr != nil {
				err = cmdErr
			}
		}
		if isAbsent(err) {
			return nil
		}
		return err
	})
}

// block sends the blocking command that build makes, again and again until it
// is answered or d has passed. A key of the wrong type counts as an answer.
func (s *Store) block(ctx context.Context, op string, d time.Duration, build func(time.Duration) *redis.Cmd) (bool, error) {
	p, err := s.connect(ctx)
	if err != nil {
		return false, wrap(op, err)
	}
	// go-redis heeds a context's deadline but not its cancellation.
	done := make(chan error, 1)
	for {
		// Redis reads a wait of 0 as for ever.
		cmd := build(max(min(d, longestBlock), 2*time.Millisecond))
		go func() {
			done <- p.blocking.call(ctx, func(ctx context.Context, client pool) error {
				if err := client.Process(ctx, cmd); !isAbsent(err) {
					return err
				}
				return nil
			})
		}()
		select {
		case err = <-done:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return false, wrap(op, err)
		}
		answered := !errors.Is(cmd.Err(), redis.Nil)
		if d -= longestBlock; answered || d <= 0 {
			return answered, nil
		}
	}
}

// awaitSignal waits up to d for an element of a list, and takes it.
func (s *Store) awaitSignal(ctx context.Context, op, list string, d time.Duration) error {
	var pop *redis.Cmd
	_, err := s.block(ctx, op, d, func(d time.Duration) *redis.Cmd {
		pop = redis.NewCmd(ctx, "blpop", list, d.Seconds())
		return pop
	})
	if err == nil && isWrongType(pop.Err()) {
		// Left in place, it would end every wait at once.
		return s.pipeline(ctx, op, func(pipe redis.Pipeliner) { pipe.Unlink(ctx, list) })
	}
	return err
}

func isWrongType(err error) bool { return err != nil && redis.HasErrorPrefix(err, "WRONGTYPE") }

func isAbsent(err error) bool { return errors.Is(err, redis.Nil) || isWrongType(err) }

func wrap(op string, err error) error {
	if _, setup := errors.AsType[*engine.SetupError](err); err == nil || setup {
		return err
	}
	return fmt.Errorf("redis: %s: %w", op, err)
}
