package producer

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/database"
	"github.com/unstale/unstale/retry"
)

const (
	// The primary is looked at this often while rows flow, and a tenth as often otherwise.
	lookInterval  = 50 * time.Millisecond
	storeInterval = 250 * time.Millisecond
	// storeAnyway keeps Kafka from expiring the stored sighting of an idle database.
	storeAnyway = time.Hour
)

// witness remembers what the primary has committed, and raises a gap when its
// successor lacks any of it: readers may have cached rows that no longer exist.
// The memory cannot live in the database that loses it, so it is kept in Kafka,
// as the commit metadata of a group without members.
type witness struct {
	publisher Publisher
	gaps      *atomic.Uint64
	last      atomic.Pointer[database.Sighting]

	// For the current term:
	db     *database.DB
	group  string
	server string
}

// begin starts a term on whichever server db leads to now.
func (w *witness) begin(ctx context.Context, db *database.DB) error {
	id, err := db.ID(ctx)
	if err != nil {
		return err
	}
	w.db, w.group, w.server = db, w.publisher.bus.Deletes+".relay."+id, ""
	w.last.CompareAndSwap(nil, new(database.Sighting))
	return w.look(ctx)
}

// look fails if the primary is no longer the one on which the term began.
func (w *witness) look(ctx context.Context) error { return w.compare(ctx, *w.last.Load()) }

// recall compares the primary with what the last leader stored.
func (w *witness) recall(ctx context.Context) error {
	var commits map[bus.Partition]bus.Commit
	err := bus.Patiently(ctx, w.publisher.log, "read the last sighting of the primary", func(ctx context.Context) (err error) {
		commits, err = w.publisher.bus.Committed(ctx, w.group, []bus.Partition{w.anchor()})
		return err
	})
	if err != nil {
		return err
	}
	return w.compare(ctx, database.DecodeSighting(commits[w.anchor()].Metadata))
}

func (w *witness) compare(ctx context.Context, earlier database.Sighting) error {
	now, lost, err := w.db.Sight(ctx, earlier)
	if err != nil {
		return err
	}
	if w.server != "" && w.server != now.Server {
		return fmt.Errorf("the primary is now server %s", now.Server)
	}
	if lost != "" {
		w.publisher.log.Error("gap: the cache may hold rows that MySQL has lost", "reason", lost)
		if err := w.publisher.Publish(ctx, event.Event{Gap: lost}); err != nil {
			return err
		}
		w.gaps.Add(1)
	}
	w.server = now.Server
	w.last.Store(&now)
	if lost != "" {
		return w.store(ctx) // so that the next leader does not raise it again
	}
	return nil
}

// watch keeps looking and storing while the relay leads. Published tells it whether rows flow.
func (w *witness) watch(ctx context.Context, published *atomic.Uint64) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		for tick, before := 1, published.Load(); retry.Sleep(ctx, lookInterval); tick++ {
			if now := published.Load(); now != before || tick%10 == 0 {
				before = now
				if err := w.look(ctx); err != nil && ctx.Err() == nil {
					return err
				}
			}
		}
		return nil
	})
	g.Go(func() error {
		backoff := retry.New(w.publisher.log, "store the last sighting of the primary")
		var stored database.Sighting
		var at time.Time
		for {
			if last := *w.last.Load(); last != stored || time.Since(at) > storeAnyway {
				if backoff.Do(ctx, func() error { return w.store(ctx) }) == nil {
					stored, at = last, time.Now()
				}
			}
			if !retry.Sleep(ctx, storeInterval) {
				return nil
			}
		}
	})
	return g.Wait()
}

func (w *witness) store(ctx context.Context) error {
	return w.publisher.bus.Store(ctx, w.group, map[bus.Partition]bus.Commit{w.anchor(): {Metadata: w.last.Load().Encode(bus.MaxMetadataBytes)}})
}

// anchor is a partition to commit on. The failed topic is the one least likely to be recreated.
func (w *witness) anchor() bus.Partition { return bus.Partition{Topic: w.publisher.bus.Failed} }
