package engine

import (
	"sync"
	"time"
)

const (
	// convoySlack is how far a writer may be ahead of the rear before it gives way.
	convoySlack = time.Second
	// convoyPatience bounds a pause, and the time for which the rear counts after
	// a step. One that is slower waits for a server, and no pause would help it.
	convoyPatience = 200 * time.Millisecond
)

// A convoy keeps the writers of a process together while they work off a
// backlog. Left to equal turns, the busiest shard would finish alone, one round
// trip after another, long after the others.
type convoy struct {
	mu   sync.Mutex
	rear stride
}

// A stride is one step of a writer that has more entries waiting.
type stride struct {
	shard        int
	from, to     time.Time // when its first and its last entry were accepted
	began, ended time.Time
}

// pause returns how long a writer gives way after a stride. It keeps a quarter
// of its turns, and enough to work twice as fast as its entries came.
func (c *convoy) pause(s stride) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.shard == c.rear.shard || s.to.Before(c.rear.to) || s.ended.Sub(c.rear.ended) > convoyPatience {
		c.rear = s
	}
	if s.to.Sub(c.rear.to) <= convoySlack {
		return 0
	}
	took := s.ended.Sub(s.began)
	return max(0, min(3*took, s.to.Sub(s.from)/2-took, convoyPatience))
}
