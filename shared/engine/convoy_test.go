package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWriterGivesWayOnlyToOneThatIsBehindAndMoving(t *testing.T) {
	const ms, took = time.Millisecond, 10 * time.Millisecond
	start := time.Unix(1_800_000_000, 0)
	// step ends so long after start, with entries of that span, of which the last is that old.
	step := func(shard int, ended, span, age time.Duration) stride {
		end := start.Add(ended)
		return stride{shard, end.Add(-age - span), end.Add(-age), end.Add(-took), end}
	}
	rear := step(1, 0, 100*ms, time.Minute)
	slow := step(2, ms, 30*time.Second, time.Second)
	slow.began = slow.ended.Add(-4 * time.Second)
	for name, c := range map[string]struct {
		steps []stride
		pause time.Duration
	}{
		"alone":                        {[]stride{step(2, 0, time.Second, time.Second)}, 0},
		"the rear itself":              {[]stride{rear, step(1, ms, time.Second, time.Second)}, 0},
		"further behind":               {[]stride{rear, step(2, ms, time.Second, time.Hour)}, 0},
		"level":                        {[]stride{rear, step(2, 0, time.Second, time.Minute-convoySlack)}, 0},
		"ahead, keeps a quarter":       {[]stride{rear, step(2, ms, time.Second, time.Second)}, 3 * took},
		"ahead, keeps gaining":         {[]stride{rear, step(2, ms, 30*ms, time.Second)}, 5 * ms},
		"ahead, but barely keeping up": {[]stride{rear, step(2, ms, took, time.Second)}, 0},
		"ahead of one that is stuck":   {[]stride{rear, step(2, convoyPatience+ms, time.Second, time.Second)}, 0},
		"ahead, after a long step":     {[]stride{rear, slow}, convoyPatience},
		"overtaken":                    {[]stride{rear, step(2, ms, ms, time.Hour), step(1, 2*ms, time.Second, time.Minute)}, 3 * took},
	} {
		var writers convoy
		var pause time.Duration
		for _, s := range c.steps {
			pause = writers.pause(s)
		}
		assert.Equal(t, c.pause, pause, name)
	}
}
