package binlog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/rowlog"
	"github.com/unstale/unstale/retry"
)

const (
	// inFlight is the number of urgent requests at once.
	inFlight = 4
	// secondLinger gathers many batches into one record of the delayed topic.
	secondLinger = 50 * time.Millisecond
	saveInterval = 250 * time.Millisecond
	// giveUpAfter is how long a leader that cannot publish keeps a standby waiting.
	giveUpAfter = 10 * time.Second
	// stopTimeout bounds the finishing of batches that were already read.
	stopTimeout = 3 * time.Second
)

// flight is a batch on its way to the deletes topic.
type flight struct {
	rowlog.Batch
	acknowledged chan struct{}
}

// publish reads from a position until ctx ends, the stream fails, or Kafka takes nothing. A batch goes
// to the deletes topic at once, and then, in order and with others, to the delayed topic. Only then is its checkpoint safe.
func (t term) publish(ctx context.Context, from rowlog.Position) error {
	t.safe.Store(&from)
	t.role.Log.Info("leading: reading the binlog", "to", t.Bus.Deletes)
	t.leading.Store(true)
	defer t.leading.Store(false)

	// The later stages outlive the reading for a moment.
	finish, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	g, sending := errgroup.WithContext(finish)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(sending, stop)
	context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, abandon) })

	flights, published := make(chan flight, 4*inFlight), make(chan struct{})
	g.Go(func() error {
		defer close(published)
		return t.publishSecond(sending, flights)
	})
	g.Go(func() error { return t.keepSaving(sending, &from, published) })

	feed := t.source(t.DB).Follow(ctx, from)
	err := t.publishFirst(ctx, sending, g, feed, flights)
	if ctx.Err() != nil {
		err = nil
	}
	stop()
	feed.Close()
	close(flights)
	return cmp.Or(err, g.Wait())
}

// publishFirst takes a batch whenever a request is free, so batches grow only while Kafka is busy.
func (t term) publishFirst(ctx, sending context.Context, g *errgroup.Group, feed *rowlog.Feed, flights chan<- flight) error {
	next := make(chan flight)
	defer close(next)
	free := make(chan struct{}, inFlight)
	for range inFlight {
		g.Go(func() error {
			backoff := retry.New(t.role.Log, "publish to "+t.Bus.Deletes)
			free <- struct{}{}
			for f := range next {
				if err := t.send(sending, backoff, t.Bus.Deletes, f.Batch); err != nil {
					return err
				}
				if t.keys.Add(uint64(f.Len())); f.Gap != "" {
					t.raised(f.Gap)
				}
				close(f.acknowledged)
				free <- struct{}{}
			}
			return nil
		})
	}
	for {
		select {
		case <-free:
		case <-ctx.Done():
			return nil
		}
		b, err := feed.Next(ctx)
		if err != nil {
			return err
		}
		f := flight{b, make(chan struct{})}
		for _, to := range []chan<- flight{next, flights} {
			select {
			case to <- f:
			case <-sending.Done():
				return nil
			}
		}
		if !b.Empty() {
			t.Witness()
		}
	}
}

func (t term) publishSecond(ctx context.Context, flights <-chan flight) error {
	backoff := retry.New(t.role.Log, "publish to "+t.Bus.Delayed)
	for f := range flights {
		var all rowlog.Batch
		linger := time.After(secondLinger)
		for more := true; more; {
			select {
			case <-f.acknowledged:
			case <-ctx.Done():
				return ctx.Err()
			}
			if all.Merge(f.Batch); all.Bytes >= rowlog.BatchBytes {
				break
			}
			select {
			case f, more = <-flights:
			case <-linger:
				more = false
			}
		}
		if err := t.send(ctx, backoff, t.Bus.Delayed, all); err != nil {
			return err
		}
		if all.Checkpoint != nil {
			t.safe.Store(all.Checkpoint)
		}
	}
	return nil
}

func (t term) send(ctx context.Context, backoff *retry.Backoff, topic string, b rowlog.Batch) error {
	if b.Empty() {
		return nil
	}
	records, start, tries := bus.Record{Written: b.Written}.Holding(b.Event), time.Now(), 0
	return backoff.Do(ctx, func() (err error) {
		records, err = t.Bus.Produce(ctx, topic, records)
		if t.failing.Store(err != nil); err == nil {
			return nil
		}
		t.retries.Add(1)
		// One long attempt may only mean that this process was frozen.
		if tries++; tries > 1 && time.Since(start) >= giveUpAfter {
			return retry.Permanent(fmt.Errorf("giving way to a standby after %v: %w", giveUpAfter, err))
		}
		return err
	})
}

// keepSaving stores each new safe position. The server's heartbeats renew its time, so Kafka does not expire an idle one.
func (t term) keepSaving(ctx context.Context, saved *rowlog.Position, published <-chan struct{}) error {
	for last := false; !last; {
		select {
		case <-published:
			last = true
		case <-time.After(saveInterval):
		}
		if safe := t.safe.Load(); safe != saved && ctx.Err() == nil {
			if err := t.save(ctx, *safe); err != nil {
				return err
			}
			saved = safe
		}
	}
	return nil
}
