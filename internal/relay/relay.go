// Package relay moves rows from an outbox table to Kafka, for as long as its
// caller leads. It knows nothing of leases or of SQL.
//
// A row passes four stages: it is read; published to the deletes topic;
// published to the delayed topic; and deleted. Only the first two are urgent,
// so the others follow in larger batches. A row stays in the table until Kafka
// has acknowledged all of it, so stopping at any point costs only duplicates.
package relay

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/spans"
	"github.com/unstale/unstale/internal/twice"
)

// Row is a row of the outbox table.
type Row struct {
	ID      uint64
	Created int64 // microseconds since 1970
	Kind    string
	Value   []byte // valid until the next row
}

// Run names rows with consecutive ids that were created at the same time.
// The time is part of the name because MySQL reuses ids after a crash.
type Run struct {
	spans.Span
	Created int64
}

// ReadFunc visits the first limit committed rows whose ids are in the ranges, in order of id, and takes no locks.
type ReadFunc func(ctx context.Context, ids []spans.Span, limit int, visit func(Row) error) error

// Table is an outbox table. Its three functions are called from three goroutines.
type Table struct {
	// Poll fails once its connection is lost, as the ids that follow may then start lower.
	Poll  ReadFunc
	Sweep ReadFunc
	// Delete removes exactly the named rows.
	Delete func(ctx context.Context, rows []Run) error
}

// Stats count a relay's work, across calls of [Serve].
type Stats struct {
	twice.Stats
	Rows, Parked atomic.Uint64
}

// Config is what [Serve] works with. Every field but OnRead is required.
type Config struct {
	Table        Table
	Name         string // of the table, as the origin of parked rows
	Bus          *bus.Bus
	PollInterval time.Duration
	Log          *slog.Logger
	Stats        *Stats
	// OnRead, if set, is called when new rows have been read, before they are published. It must not wait.
	OnRead func()
}

type relay struct {
	Config
	send    twice.Send[receipt]
	ids     idTracker
	bad     chan []badRow
	deletes deleteQueue
	// behind is true while polls come back full.
	behind atomic.Bool
}

// Serve relays rows until ctx ends, the table fails, or Kafka has taken nothing for ten seconds.
func Serve(ctx context.Context, cfg Config) error {
	r := &relay{Config: cfg, bad: make(chan []badRow, 256)}
	r.deletes.init()
	return twice.Publisher[receipt]{Bus: r.Bus, Log: r.Log, Stats: &r.Stats.Stats, Read: r.read, Safe: r.safe, Settle: r.settle}.Run(ctx)
}

func (r *relay) read(ctx context.Context, send twice.Send[receipt]) error {
	r.send = send
	return together(ctx, r.poll, r.sweep)
}

func (r *relay) safe(from receipt) {
	r.deletes.push(from.rows)
	r.parkLater(from.bad)
}

func (r *relay) settle(ctx context.Context, last <-chan struct{}) error {
	go func() {
		<-last
		close(r.bad)
	}()
	return together(ctx, r.deleteRows, func(ctx context.Context) error {
		defer r.deletes.close()
		return r.park(ctx)
	})
}

// together runs workers until all have ended. The first failure ends the others.
func together(ctx context.Context, workers ...func(context.Context) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, work := range workers {
		g.Go(func() error { return work(ctx) })
	}
	return g.Wait()
}
