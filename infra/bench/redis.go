package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"recount/infra/servers"
)

// slowlogFloor is the shortest command that Redis is asked to log.
const slowlogFloor = 500 * time.Microsecond

// redisServers is one Redis, or the primaries of a cluster.
type redisServers struct {
	ctx   context.Context
	url   string // as the system reaches it
	nodes []*redis.Client
	pids  []int
	empty float64 // bytes in use before the system started
}

func (s *system) startRedis() error {
	var nodes []*servers.Redis
	if s.cluster {
		cluster, err := servers.StartRedisCluster(s.dir, 0)
		if err != nil {
			return err
		}
		nodes = cluster.Nodes
	} else {
		node, err := servers.StartRedis(s.dir)
		if err != nil {
			return err
		}
		nodes = append(nodes, node)
	}
	r := &redisServers{ctx: s.bench.ctx, url: nodes[0].URL}
	s.redis = r
	for _, node := range nodes {
		rdb := redis.NewClient(&redis.Options{Addr: node.Addr, ReadTimeout: time.Minute})
		r.nodes, r.pids = append(r.nodes, rdb), append(r.pids, node.Pid())
		s.cleanups = append(s.cleanups, func() {
			_ = rdb.Close()
			node.Kill()
		})
		if s.favored {
			_ = syscall.Setpriority(syscall.PRIO_PROCESS, node.Pid(), -20) // only root may; others get longer times
		}
	}
	for _, rdb := range r.nodes {
		// Latency histograms would add some hundred kilobytes to the memory rows.
		err := rdb.Do(r.ctx, "CONFIG", "SET", "latency-tracking", "no",
			"slowlog-log-slower-than", slowlogFloor.Microseconds(), "slowlog-max-len", 1<<20).Err()
		if err != nil {
			return err
		}
	}
	empty, err := r.footprint()
	r.empty = empty.bytes
	if err != nil || !s.delayed {
		return err
	}
	return s.delayRedis()
}

// redisVersion returns the name and version of the server on the PATH.
func redisVersion(ctx context.Context) string {
	out, err := exec.CommandContext(ctx, "redis-server", "--version").Output()
	if err != nil {
		return "no Redis"
	}
	version, _, _ := strings.Cut(string(out), " sha=")
	return strings.Replace(version, "server v=", "", 1)
}

// delayRedis puts a proxy in this process before Redis.
func (s *system) delayRedis() error {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, "redis", "127.0.0.1:0", s.redis.nodes[0].Options().Addr)
	if err := proxy.Start(); err != nil {
		return err
	}
	s.cleanups, s.redis.url = append(s.cleanups, proxy.Stop), "redis://"+proxy.Listen
	_, err := proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "latency", "stream": "downstream", "attributes": {"latency": 1}}`))
	return err
}

// A footprint is what a load left in Redis, and the slowest command on the way.
type footprint struct {
	bytes   float64
	slowest redis.SlowLog // at least slowlogFloor
}

// footprint reads and empties the slow log, whose entries take memory too, and
// returns the memory in use beyond that of the empty server.
func (r *redisServers) footprint() (footprint, error) {
	f := footprint{bytes: -r.empty, slowest: redis.SlowLog{Duration: slowlogFloor, Args: []string{"none logged"}}}
	for _, rdb := range r.nodes {
		slow, err := rdb.SlowLogGet(r.ctx, -1).Result()
		if err != nil {
			return f, err
		}
		// The log, newest first, has a transaction only in parts: a large commit's script, then its HSET.
		for i := 1; i < len(slow); i++ {
			if put := &slow[i-1]; put.Args[0] == "hset" && slow[i].Args[0] == "evalsha" && slices.Contains(slow[i].Args, put.Args[1]) {
				put.Duration, put.Args[0] = put.Duration+slow[i].Duration, "evalsha + hset"
			}
		}
		f.slowest = slices.MaxFunc(append(slow, f.slowest), func(a, b redis.SlowLog) int { return cmp.Compare(a.Duration, b.Duration) })
		if err := rdb.Do(r.ctx, "SLOWLOG", "RESET").Err(); err != nil {
			return f, err
		}
		info := rdb.InfoMap(r.ctx, "memory")
		used, err := strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
		if err != nil {
			return f, fmt.Errorf("reading Redis's memory: %w", cmp.Or(info.Err(), err))
		}
		f.bytes += used
	}
	return f, nil
}
