package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBusyShardBorrowsCacheUntilOthersNeedIt(t *testing.T) {
	holding := func(n Field) *pages {
		p := newPages(0)
		for f := range n {
			p.slotFor(f)
		}
		return p
	}
	c := (&Engine{cfg: Config{Shards: 4}}).newCache(holding(40).size(), 4)
	busy, quiet := holding(35), holding(10)
	c.trim(0, busy)
	assert.Len(t, busy.held, 35)
	c.trim(1, quiet)
	assert.Len(t, quiet.held, 10, "its own share")
	c.trim(0, busy)
	assert.Empty(t, busy.held)

	other := holding(30)
	c.trim(2, other)
	assert.Len(t, other.held, 30, "what was given back")
}
