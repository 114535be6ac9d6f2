package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"recount/infra/bench/workload"
	"recount/shared/engine"
)

// heal uses a real broker, since the embedded one would keep the history in Recount's memory.
func (b *bench) heal() error {
	spec := b.spec(500_000)
	spec.Events = max(spec.Events, 300_000) // fewer leave shards without a snapshot
	spec.Keys = false                       // so that each pass counts
	w := workload.Generate(spec)
	return b.withKafka(func(how setup) error {
		return b.with(recount, how, func(short *system) error {
			if err := short.makeHistory(w, 1); err != nil {
				return err
			}
			return b.with(recount, how, func(long *system) error {
				if err := long.makeHistory(w, 10); err != nil {
					return err
				}
				once, tenfold := costs{}, costs{}
				for range b.runs {
					if err := errors.Join(short.healOnce(w, once), long.healOnce(w.Repeated(10), tenfold)); err != nil {
						return err
					}
				}
				work := fmt.Sprintf("Healing from a snapshot after 10 × %s events", figure(float64(w.Events)))
				seconds := func(c cost) float64 { return c.seconds }
				b.add(line{work + ", s", tenfold.of(recount, seconds), "after 1 ×", once.of(recount, seconds), atMostTimes(1.5), ""},
					line{work + ", peak MB", tenfold.peakMB(recount, roleServer), "after 1 ×", once.peakMB(recount, roleServer), atMostTimes(1.5), ""})
				return nil
			})
		})
	})
}

// makeHistory sends w so many times, archives it, and stops Recount.
func (s *system) makeHistory(w *workload.Workload, times int) error {
	defer s.stop()
	requests := s.prepare(w)
	for range times {
		if err := s.flood(requests); err != nil {
			return err
		}
	}
	if err := errors.Join(s.settle(w.Repeated(times)), s.archive()); err != nil {
		return err
	}
	bytes, err := s.bucketBytes("snapshots")
	if err == nil && bytes == 0 {
		err = fmt.Errorf("%d events left no snapshot to heal from", times*w.Events)
	}
	return err
}

// healOnce empties Redis and times a new process, whose peak memory is then
// that of healing alone, from its start until it has the counts back.
func (s *system) healOnce(w *workload.Workload, into costs) error {
	defer s.stop()
	if err := s.redis.nodes[0].FlushAll(s.bench.ctx).Err(); err != nil {
		return err
	}
	start := time.Now()
	if err := s.start(); err != nil {
		return err
	}
	if err := s.settle(w); err != nil {
		return err
	}
	seconds := time.Since(start).Seconds()
	c, err := s.usage()
	c.seconds = seconds
	into.add(s, c)
	return errors.Join(err, s.check(w))
}

// outageFigures holds a value for each run.
type outageFigures struct {
	rate, drain              sample
	before, during, draining sample // ingest's p99
}

// outage kills the broker under a steady load, which goes on while the backlog drains.
func (b *bench) outage() error {
	var f outageFigures
	down := b.duration(time.Minute)
	for range b.runs {
		// The machine's speed drifts, so each run has its own measure of the full rate.
		full, err := b.loads("batch", b.runs, setup{}, b.standard(), recount)
		if err == nil {
			err = b.outageOnce(full.rates(recount).median()/4, down, &f)
		}
		if err != nil {
			return err
		}
	}
	work := fmt.Sprintf("Kafka down for %s s: ", figure(down.Seconds()))
	b.add(line{work: work + "the load, events/s", figure: f.rate},
		line{work + "ingest's p99, ms", f.during, "before", f.before, atMostTimes(2), ""},
		line{work + "ingest's p99 from then until drained, ms", f.draining, "before", f.before, target{}, ""},
		line{work: work + "time to drain, s", figure: f.drain, target: atMost(60)})
	return nil
}

func (b *bench) outageOnce(rate float64, down time.Duration, f *outageFigures) error {
	// After the outage, the broker's start comes before the minute that the drain may take.
	normal, after := b.duration(10*time.Second), b.duration(70*time.Second)
	duration, spec := normal+down+after, b.spec(0)
	spec.Events = int(rate * duration.Seconds())
	spec.Conns = 64 // with a few, slow answers would hold the load back
	w := workload.Generate(spec)
	return b.withKafka(func(how setup) error {
		how.quiet = true
		return b.with(recount, how, func(s *system) error {
			requests, start := s.prepare(w), time.Now()
			var timings []timing
			var load errgroup.Group
			load.Go(func() (err error) {
				timings, err = s.pace(requests, duration)
				return err
			})
			drain, err := s.loseKafka(w, normal, down)
			drainedAt := time.Since(start)
			if err := errors.Join(err, load.Wait()); err != nil {
				return err
			}
			// The first part of the normal time warms the broker up.
			before, during := between(timings, normal/3, normal), between(timings, normal, normal+down)
			draining := between(timings, normal+down, drainedAt)
			if len(before) == 0 || len(during) == 0 || len(draining) == 0 {
				return errors.New("too few requests for a percentile: raise --scale")
			}
			f.rate, f.drain = append(f.rate, rate), append(f.drain, drain.Seconds())
			f.before, f.during = append(f.before, percentileMs(before, 99)), append(f.during, percentileMs(during, 99))
			f.draining = append(f.draining, percentileMs(draining, 99))
			return s.settleAndCheck(w)
		})
	})
}

func between(timings []timing, from, to time.Duration) (times []time.Duration) {
	for _, t := range timings {
		if from <= t.due && t.due < to {
			times = append(times, t.took)
		}
	}
	return times
}

// loseKafka returns the time from the broker's return until no entry has
// waited a second and a consistent read is answered.
func (s *system) loseKafka(w *workload.Workload, normal, down time.Duration) (time.Duration, error) {
	if err := s.bench.sleep(normal); err != nil {
		return 0, err
	}
	s.kafka.Kill()
	if err := s.bench.sleep(down); err != nil {
		return 0, err
	}
	if err := s.kafka.Restart(); err != nil {
		return 0, err
	}
	for back := time.Now(); time.Since(back) < patience; time.Sleep(100 * time.Millisecond) {
		var status engine.Gauges
		if err := s.client.ask(get("/v1/status"), &status); err != nil {
			return 0, err
		}
		if status.OldestSeconds < 1 {
			_, err := s.read(s.client, query{Entities: entities(w.Type, hottest(w)...), Consistent: true})
			return time.Since(back), err
		}
	}
	return 0, errors.New("the backlog did not drain")
}
