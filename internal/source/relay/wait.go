package relay

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/retry"
)

const (
	// awaitLimit is the longest wait for a commit. The table is then read regardless.
	awaitLimit = 250 * time.Millisecond
	// spareWakes is how many commits in quick succession may each cause an empty poll, beyond the ration.
	spareWakes = 8
	// clockFor is how long the clock then times the polls. It does so after a failed wait too.
	clockFor = time.Second
	// maxUnannounced is how many finds in a row, each with no commit before it, show that waiting is of no use.
	// That is so under Group Replication, and for writers with sql_log_bin=0.
	maxUnannounced = 3
	// A longer pause than maxNap must heed its context.
	maxNap = 10 * time.Millisecond
)

var errUnannounced = errors.New("rows come without a GTID of the server's own")

// waiter fills the time between two polls. Where it can, it waits for the server's next commit.
// Otherwise it pauses for as long as the pacer says.
type waiter struct {
	// await is nil once it is known to be of no use.
	await outboxtable.AwaitFunc
	pace  pacer
	log   *slog.Logger

	// emptyPolls rations those that waits lead to. Once they run out, the server is noisy:
	// its other commits come so often that a wait would only add a statement to each poll.
	emptyPolls *rate.Limiter
	// clockUntil is how long the clock times the polls.
	clockUntil time.Time

	// timedOut is true if the last wait saw no commit.
	timedOut bool
	// unannounced counts the latest polls that found rows, for as long as each followed such a wait.
	unannounced int
}

func newWaiter(await outboxtable.AwaitFunc, interval time.Duration, log *slog.Logger) *waiter {
	return &waiter{
		await:      await,
		pace:       newPacer(interval),
		log:        log,
		emptyPolls: rate.NewLimiter(rate.Every(interval), spareWakes),
	}
}

// record takes what a poll found. It is called as the poll ends.
func (w *waiter) record(start time.Time, found readResult) {
	w.pace.record(start, found.writes)
	if found.fresh == 0 {
		w.recordEmpty(start)
	} else {
		w.recordRows(start)
	}
	w.timedOut = false
}

func (w *waiter) recordEmpty(start time.Time) {
	if start.Before(w.clockUntil) {
		return
	}
	w.emptyPolls.SetLimitAt(start, rate.Every(w.pace.ration()))
	if !w.emptyPolls.AllowN(start, 1) {
		w.clockUntil = start.Add(clockFor)
	}
}

func (w *waiter) recordRows(start time.Time) {
	if w.timedOut {
		w.unannounced++
	} else {
		w.unannounced = 0
	}
	if w.unannounced == maxUnannounced {
		w.pollFromNowOn(errUnannounced)
	}
	// On a distant server, more rows have probably come meanwhile. A wait would cost them another round trip.
	if now := time.Now(); now.Sub(start) > w.pace.interval && now.After(w.clockUntil) {
		w.clockUntil = now
	}
}

// untilNextPoll also returns when ctx ends.
func (w *waiter) untilNextPoll(ctx context.Context) {
	lastPoll := w.pace.lastPoll
	if w.await == nil || lastPoll.Before(w.clockUntil) {
		pause(ctx, time.Until(lastPoll.Add(w.pace.spacing())))
		return
	}
	pause(ctx, time.Until(lastPoll.Add(w.pace.busySpacing())))

	committed, err := w.await(ctx, awaitLimit)
	switch {
	case errors.Is(err, outboxtable.ErrCannotAwait):
		w.pollFromNowOn(err)
	case err != nil:
		w.clockUntil = time.Now().Add(clockFor) // the polls show whether MySQL is gone
	default:
		w.timedOut = !committed
	}
}

func (w *waiter) pollFromNowOn(cause error) {
	w.await = nil
	w.log.Info("polling the outbox, as MySQL cannot wake the relay", "cause", cause)
}

func pause(ctx context.Context, d time.Duration) {
	if d > maxNap {
		retry.Sleep(ctx, d)
		return
	}
	nap(d)
}
