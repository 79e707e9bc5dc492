package twice_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/embedded"
	"github.com/unstale/unstale/internal/twice"
)

// counting returns a publisher of the receipts 0 to n-1, of which every third has no keys, and the number that it has sent.
func counting(ctx context.Context, t *testing.T, n, bytes int) (twice.Publisher[int], *atomic.Int64) {
	kafka, err := embedded.StartKafka(ctx)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	var sent atomic.Int64
	return twice.Publisher[int]{
		Bus: kafka.Bus, Log: slog.New(slog.DiscardHandler), Stats: new(twice.Stats),
		Read: func(_ context.Context, send twice.Send[int]) error {
			for i := range n {
				if err := send(twice.Batch[int]{Event: event.Event{Keys: slices.Repeat([]string{fmt.Sprint(i)}, (i+1)%3)}, Bytes: bytes, Receipt: i}); err != nil {
					return err
				}
				sent.Add(1)
			}
			<-ctx.Done()
			return nil
		},
		Settle: func(_ context.Context, last <-chan struct{}) error { <-last; return nil },
	}, &sent
}

func TestReceiptsComeInOrder(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	const n = 900
	p, _ := counting(ctx, t, n, 10)
	var safe []int
	p.Safe = func(i int) {
		if safe = append(safe, i); len(safe) == n {
			stop()
		}
	}
	if err := p.Run(ctx); err != nil || len(safe) != n || !slices.IsSorted(safe) || p.Stats.Keys.Load() != n {
		t.Fatalf("%d keys, and the receipts %v: %v", p.Stats.Keys.Load(), safe, err)
	}
}

func TestNothingIsSafeAndReadingWaitsWhileTheDelayedTopicFails(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	const fit = 4 // MiB
	p, sent := counting(ctx, t, 100, 1<<20)
	p.Bus.Delayed = "missing"
	p.Safe = func(i int) { t.Errorf("batch %d is called safe", i) }
	var running errgroup.Group
	running.Go(func() error { return p.Run(ctx) })
	failed := embedded.Await(ctx, func() bool { return p.Stats.Retries.Load() > 2 && sent.Load() >= fit })
	stop()
	if _ = running.Wait(); !failed || sent.Load() != fit {
		t.Fatalf("%d batches were read, want %d", sent.Load(), fit)
	}
}

func TestAFailureWhileReadingWaitsKeepsItsCause(t *testing.T) {
	p, _ := counting(t.Context(), t, 100, 4<<20)
	p.Bus.Delayed = "missing"
	cause := errors.New("cannot settle")
	p.Settle = func(context.Context, <-chan struct{}) error { return cause }
	for range 500 {
		if err := p.Run(t.Context()); !errors.Is(err, cause) {
			t.Fatalf("got %v", err)
		}
	}
}
