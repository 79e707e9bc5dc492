package relay

import (
	"context"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/unstale/unstale/internal/mysql/outboxtable"
)

// server commits at steady intervals. Zero is never.
type server struct {
	// rowEvery is for outbox rows, and otherEvery for commits on other tables.
	rowEvery, otherEvery time.Duration
	// unannounced is true if rows wake nobody, and refuses if the server cannot wait at all.
	unannounced, refuses bool
	// failsFor is how long every wait fails, from the start.
	failsFor time.Duration

	// roundTrip is what each statement takes.
	roundTrip time.Duration

	start, lastWait time.Time
	waits           int
}

// nextAfter returns the first commit after t, of those that come at every interval.
func (s *server) nextAfter(t time.Time, every time.Duration) time.Time {
	if every == 0 {
		return t.Add(time.Hour)
	}
	return s.start.Add(t.Sub(s.start).Truncate(every) + every)
}

func (s *server) await(_ context.Context, limit time.Duration) (bool, error) {
	s.waits++
	defer time.Sleep(s.roundTrip)
	if s.refuses {
		return false, outboxtable.ErrCannotAwait
	}
	if time.Since(s.start) < s.failsFor {
		return false, io.ErrUnexpectedEOF
	}
	untilCommit := time.Until(s.nextAfter(s.lastWait, s.otherEvery))
	if !s.unannounced {
		untilCommit = min(untilCommit, time.Until(s.nextAfter(s.lastWait, s.rowEvery)))
	}
	time.Sleep(min(untilCommit, limit))
	s.lastWait = time.Now()
	return untilCommit <= limit, nil
}

func TestTheRelayWaitsForCommitsWhereThatHelps(t *testing.T) {
	const (
		seconds = 100
		// It is long enough for pauses to use Go's timers, which synctest can skip.
		interval = idleInterval
		seldom   = 2345 * time.Millisecond
	)
	for name, c := range map[string]struct {
		server
		// These are for each second.
		mostPolls, mostWaits int
		// latest is the longest that a row may wait for its poll, after the first ten seconds.
		latest time.Duration
	}{
		"idle":                      {server{}, 4, 4, 0},
		"a row now and then":        {server{rowEvery: seldom}, 5, 5, 0},
		"20 rows a second":          {server{rowEvery: 50 * time.Millisecond}, 20, 20, 0},
		"a few other commits":       {server{rowEvery: seldom, otherEvery: 100 * time.Millisecond}, 11, 11, 0},
		"a noisy server":            {server{rowEvery: seldom, otherEvery: time.Millisecond}, 50, 10, interval},
		"a distant server":          {server{rowEvery: interval, roundTrip: 2 * interval}, 20, 0, 2 * interval},
		"rows without a GTID":       {server{rowEvery: seldom, unannounced: true}, 41, 0, interval},
		"waits that always fail":    {server{rowEvery: seldom, failsFor: time.Hour}, 42, 1, interval},
		"waits that fail at first":  {server{rowEvery: seldom, failsFor: 5 * time.Second}, 7, 5, 0},
		"a server that cannot wait": {server{rowEvery: seldom, refuses: true}, 41, 0, interval},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := c.server
				s.start = time.Now()
				s.lastWait = s.start
				w := newWaiter(s.await, interval, slog.New(slog.DiscardHandler))

				var polls int
				var latest time.Duration
				for lastPoll := s.start; time.Since(s.start) < seconds*time.Second; polls++ {
					var found readResult
					if waited := time.Since(s.nextAfter(lastPoll, s.rowEvery)); waited >= 0 {
						found = readResult{rows: 1, fresh: 1, writes: 1}
						if time.Since(s.start) > 10*time.Second {
							latest = max(latest, waited)
						}
					}
					lastPoll = time.Now()
					time.Sleep(s.roundTrip)
					w.record(lastPoll, found)
					w.untilNextPoll(t.Context())
				}
				if polls/seconds > c.mostPolls || s.waits/seconds > c.mostWaits || latest > c.latest {
					t.Errorf("%d polls and %d waits a second, and a row waited for %v", polls/seconds, s.waits/seconds, latest)
				}
			})
		})
	}
}
