package engine

import "sync/atomic"

// A cache bounds the pages that the workers of one invocation hold. Each is
// sure of an equal share, and a busy shard borrows what the others leave.
type cache struct {
	limit, share int64
	sizes        []atomic.Int64 // by shard
}

func (e *Engine) newCache(limit, workers int) *cache {
	return &cache{int64(limit), int64(limit / workers), make([]atomic.Int64, e.cfg.Shards)}
}

// trim has a shard forget its pages if they no longer fit. None may be dirty.
func (c *cache) trim(shard int, p *pages) {
	size := int64(p.size())
	if c.sizes[shard].Store(size); size <= c.share {
		return
	}
	var all int64
	for i := range c.sizes {
		all += c.sizes[i].Load()
	}
	if all > c.limit {
		p.forget()
		c.sizes[shard].Store(0)
	}
}
