// Package twice publishes what a leader reads: to the deletes topic at once,
// and then, in order and in larger requests, to the delayed topic.
package twice

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/retry"
)

const (
	// inFlight is the number of requests to the deletes topic at once.
	inFlight = 4
	// Reading waits while so many batches, or bytes, have not reached the delayed topic.
	maxBatches = 256
	maxBytes   = 4 << 20
	// A batch below smallBytes waits for linger, so that many share a request to the delayed topic.
	smallBytes = 32 << 10
	linger     = 50 * time.Millisecond
	// giveUpAfter is how long a leader that cannot publish keeps a standby waiting.
	giveUpAfter = 10 * time.Second
	// stopTimeout bounds the finishing of batches that were already read.
	stopTimeout = 3 * time.Second
)

// Stats count across calls of [Publisher.Run].
type Stats struct {
	Keys, Retries atomic.Uint64
	// Failing is true while Kafka does not take what is published.
	Failing atomic.Bool
}

// Batch is invalidations, perhaps none, and what their source wants back once they are safe.
type Batch[R any] struct {
	event.Event
	Bytes int
	// Written is when the oldest of its changes was made.
	Written time.Time
	Receipt R
}

// Send publishes a batch. It waits only while Kafka is behind, and may be called from several goroutines.
type Send[R any] func(Batch[R]) error

// Publisher is a source and where it publishes.
type Publisher[R any] struct {
	Bus   *bus.Bus
	Log   *slog.Logger
	Stats *Stats
	// Read sends batches until its context ends.
	Read func(context.Context, Send[R]) error
	// Safe is given each receipt, in order, once both topics have its batch. It must not wait.
	Safe func(R)
	// Settle acts on what is safe. It does so once more, and returns, when last is closed.
	Settle func(ctx context.Context, last <-chan struct{}) error
}

// flight is a batch that has been read and is not yet safe.
type flight[R any] struct {
	Batch[R]
	// records may be read once acknowledged is closed.
	records      []bus.Record
	acknowledged chan struct{}
}

func (f *flight[R]) weight() int64 { return int64(min(f.Bytes, maxBytes)) }

// Run publishes until ctx ends, a function of the source fails, or Kafka has taken nothing for ten
// seconds. When reading ends, what was read gets a moment to finish.
func (p Publisher[R]) Run(ctx context.Context) error {
	grace, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	g, sending := errgroup.WithContext(grace)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(sending, stop)
	context.AfterFunc(reading, func() { time.AfterFunc(stopTimeout, abandon) })

	first, second, last := make(chan *flight[R]), make(chan *flight[R], maxBatches), make(chan struct{})
	room := semaphore.NewWeighted(maxBytes)
	for range inFlight {
		g.Go(func() error { return p.publishFirst(sending, first) })
	}
	g.Go(func() error {
		defer close(last)
		return p.publishSecond(sending, second, room)
	})
	g.Go(func() error { return p.Settle(sending, last) })

	err := p.Read(reading, func(b Batch[R]) error {
		f := &flight[R]{Batch: b, acknowledged: make(chan struct{})}
		if err := room.Acquire(sending, f.weight()); err != nil {
			return err
		}
		for _, to := range [...]chan<- *flight[R]{first, second} {
			select {
			case to <- f:
			case <-sending.Done():
				return sending.Err()
			}
		}
		return nil
	})
	if reading.Err() != nil || sending.Err() != nil {
		err = nil
	}
	stop()
	close(first)
	close(second)
	if late := g.Wait(); err == nil && grace.Err() == nil {
		return late
	}
	return err
}

func (p Publisher[R]) publishFirst(ctx context.Context, flights <-chan *flight[R]) error {
	backoff := retry.New(p.Log, "publish to "+p.Bus.Deletes)
	for f := range flights {
		keys := f.Len()
		f.records, f.Event = bus.Record{Written: f.Written}.Holding(f.Event), event.Event{}
		if err := p.publish(ctx, backoff, p.Bus.Deletes, f.records); err != nil {
			return err
		}
		p.Stats.Keys.Add(uint64(keys))
		close(f.acknowledged)
	}
	return nil
}

func (p Publisher[R]) publishSecond(ctx context.Context, flights <-chan *flight[R], room *semaphore.Weighted) error {
	backoff := retry.New(p.Log, "publish to "+p.Bus.Delayed)
	for f := range flights {
		if f.Bytes < smallBytes && len(flights) < maxBatches/4 {
			retry.Sleep(ctx, linger)
		}
		gathered := []*flight[R]{f}
		for range len(flights) {
			gathered = append(gathered, <-flights)
		}
		var records []bus.Record
		for _, f := range gathered {
			select {
			case <-f.acknowledged:
				records = append(records, f.records...)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := p.publish(ctx, backoff, p.Bus.Delayed, records); err != nil {
			return err
		}
		for _, f := range gathered {
			p.Safe(f.Receipt)
			room.Release(f.weight())
		}
	}
	return nil
}

func (p Publisher[R]) publish(ctx context.Context, backoff *retry.Backoff, topic string, records []bus.Record) error {
	if len(records) == 0 {
		return nil
	}
	start, tries := time.Now(), 0
	return backoff.Do(ctx, func() (err error) {
		records, err = p.Bus.Produce(ctx, topic, records)
		if p.Stats.Failing.Store(err != nil); err == nil {
			return nil
		}
		p.Stats.Retries.Add(1)
		// One long attempt may only mean that this process was frozen.
		if tries++; tries > 1 && time.Since(start) >= giveUpAfter {
			return retry.Permanent(fmt.Errorf("giving way to a standby after %v: %w", giveUpAfter, err))
		}
		return err
	})
}
