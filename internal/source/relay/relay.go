// Package relay moves rows from an outbox table to the queue, for as long as its
// caller leads. It knows nothing of leases or of SQL.
//
// A row passes four stages: it is read; published to the deletes topic;
// published to the delayed topic; and deleted. Only the first two are urgent,
// so the others follow in larger batches. A row stays in the table until the queue
// has acknowledged all of it, so stopping at any point costs only duplicates.
package relay

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/internal/queue"
	"github.com/unstale/unstale/internal/queue/publish"
)

// Stats count a relay's work, across calls of [Serve].
type Stats struct {
	publish.Stats
	Rows, Parked, Gaps atomic.Uint64
}

// Config is what [Serve] works with. Only AwaitCommit and OnRead are optional.
type Config struct {
	Table        outboxtable.Access
	Name         string // of the table, as the origin of parked rows
	Queue        *queue.Queue
	PollInterval time.Duration
	Log          *slog.Logger
	Stats        *Stats
	// AwaitCommit, if set, gives the hint that a poll may find rows.
	AwaitCommit outboxtable.AwaitFunc
	// OnRead, if set, is called when new rows have been read, before they are published. It must not wait.
	OnRead func()
}

type relay struct {
	Config
	send publish.Send
	ids  idTracker
	bad  chan []badRow
	// badBytes is the size of the values in bad.
	badBytes atomic.Int64
	deletes  *deleteList
	// behind is true while polls come back full.
	behind atomic.Bool
}

// Serve relays rows until ctx ends, the table fails, or the queue has taken nothing for ten seconds.
func Serve(ctx context.Context, cfg Config) error {
	r := &relay{
		Config:  cfg,
		bad:     make(chan []badRow, maxUnparked),
		deletes: newDeleteList(),
	}
	stream := publish.Stream{
		Queue:  r.Queue,
		Stats:  &r.Stats.Stats,
		Read:   r.read,
		Settle: r.settle,
	}
	return stream.Run(ctx)
}

func (r *relay) read(ctx context.Context, send publish.Send) error {
	r.send = send
	return together(ctx, r.poll, r.sweep)
}

// settle parks and deletes the rows that both topics have.
// At the end, parking finishes first, as a parked row still has to be deleted.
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
