package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/ledger"
	"github.com/unstale/unstale/retry"
)

const (
	// giveUpAfter is how long a leader that cannot publish keeps a standby waiting.
	giveUpAfter = 10 * time.Second
	// secondLinger gathers many batches into one record of the delayed topic.
	secondLinger = 50 * time.Millisecond
)

// publishFirst publishes each batch at once, with any others that are waiting.
func (r *relay) publishFirst(ctx context.Context) error {
	backoff := retry.New(r.Log, "publish to "+r.Bus.Deletes)
	for b := range r.read {
		gather(b, r.read)
		if err := r.publish(ctx, backoff, r.Bus.Deletes, b); err != nil {
			return err
		}
		r.Stats.Keys.Add(uint64(b.Len()))
		if err := send(ctx, r.sent, b); err != nil {
			return err
		}
	}
	return nil
}

// publishSecond publishes to the delayed topic, and passes the rows on to be deleted or parked.
func (r *relay) publishSecond(ctx context.Context) error {
	defer close(r.bad)
	backoff := retry.New(r.Log, "publish to "+r.Bus.Delayed)
	for b := range r.sent {
		linger := time.After(secondLinger)
		for open := true; open && b.bytes < batchBytes; {
			select {
			case more, ok := <-r.sent:
				if open = ok; ok {
					b.merge(more)
				}
			case <-linger:
				open = false
			}
		}
		if err := r.publish(ctx, backoff, r.Bus.Delayed, b); err != nil {
			return err
		}
		r.deletes.push(b.rows)
		if len(b.bad) > 0 {
			select {
			case r.bad <- b.bad:
			default: // The failed topic is stuck. The rows keep in the table, for a later sweep.
				r.ids.release(runsOf(b.bad))
			}
		}
	}
	return nil
}

func gather(b *batch, from <-chan *batch) {
	for b.bytes < batchBytes {
		select {
		case more, ok := <-from:
			if !ok {
				return
			}
			b.merge(more)
		default:
			return
		}
	}
}

func (r *relay) publish(ctx context.Context, backoff *retry.Backoff, topic string, b *batch) error {
	records, start := bus.Record{Written: time.UnixMicro(b.oldest)}.Holding(b.Event), time.Now()
	tries := 0
	return backoff.Do(ctx, func() (err error) {
		records, err = r.Bus.Produce(ctx, topic, records)
		if r.Stats.Failing.Store(err != nil); err == nil {
			return nil
		}
		r.Stats.Retries.Add(1)
		// One long attempt may only mean that this process was frozen.
		if tries++; tries > 1 && time.Since(start) >= giveUpAfter {
			return retry.Permanent(fmt.Errorf("giving way to a standby after %v: %w", giveUpAfter, err))
		}
		return err
	})
}

// park moves bad rows to the failed topic.
func (r *relay) park(ctx context.Context) error {
	backoff := retry.New(r.Log, "park bad rows on "+r.Bus.Failed)
	for rows := range r.bad {
		entries := make([]ledger.Entry, len(rows))
		for i, row := range rows {
			entries[i] = row.Entry
		}
		if err := ledger.Park(ctx, r.Log, backoff, r.Bus, entries); err != nil {
			return err
		}
		r.Stats.Parked.Add(uint64(len(rows)))
		r.deletes.push(runsOf(rows))
	}
	return nil
}

func runsOf(rows []badRow) []Run {
	runs := make([]Run, len(rows))
	for i, row := range rows {
		runs[i] = row.Run
	}
	return runs
}
