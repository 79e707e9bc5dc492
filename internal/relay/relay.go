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
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/spans"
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
	Rows, Keys, Parked, Retries atomic.Uint64
	// Failing is true while Kafka does not take what is published.
	Failing atomic.Bool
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

const (
	// publishers is the number of urgent requests in flight.
	publishers = 4
	// stopTimeout bounds the finishing of rows that were already read.
	stopTimeout = 3 * time.Second
)

type relay struct {
	Config
	ids     idTracker
	read    chan *batch // to publish
	sent    chan *batch // to publish again, for the second delete
	bad     chan []badRow
	deletes deleteQueue
	// behind is true while polls come back full.
	behind atomic.Bool
}

// Serve relays rows until ctx ends, the table fails, or Kafka has taken nothing for ten seconds.
func Serve(ctx context.Context, cfg Config) error {
	r := &relay{Config: cfg, read: make(chan *batch, 4), sent: make(chan *batch, 16), bad: make(chan []badRow, 16)}
	r.deletes.init()

	// The later stages outlive ctx for a moment, each ending when the one before it has.
	finish, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	all, finish := errgroup.WithContext(finish)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(finish, cancel)
	context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, abandon) })

	// One worker's failure ends every stage at once: the others of its own may be idle until their input closes.
	stage := func(ctx context.Context, done func(), workers ...func(context.Context) error) {
		var running sync.WaitGroup
		running.Add(len(workers))
		for _, work := range workers {
			all.Go(func() error {
				defer running.Done()
				if err := work(ctx); ctx.Err() == nil {
					return err
				}
				return nil
			})
		}
		all.Go(func() error {
			running.Wait()
			done()
			return nil
		})
	}
	var senders []func(context.Context) error
	for range publishers {
		senders = append(senders, r.publishFirst)
	}
	stage(ctx, func() { close(r.read) }, r.poll, r.sweep)
	stage(finish, func() { close(r.sent) }, senders...)
	stage(finish, r.deletes.close, r.publishSecond, r.park)
	stage(finish, func() {}, r.deleteRows)
	return all.Wait()
}
