package producer

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/database"
	"github.com/unstale/unstale/internal/relay"
	"github.com/unstale/unstale/outbox"
	"github.com/unstale/unstale/retry"
)

var errOtherTopics = errors.New("each row would reach only one of them; give both relays the same Kafka settings, or stop the other first")

// term stands by, and then leads, on one primary. It ends with the lease or at
// the first failure, and the next term starts with new connections and no memory of ids.
func (r *Relay) term(ctx context.Context, b *bus.Bus, seen *witness) error {
	db, following := r.server.Open(), r.server.OpenFollowing()
	defer db.Close()
	defer following.Close()
	lease := db.Lease(database.RelayLease)
	defer lease.Release()
	defer r.connected.Store(false)

	if err := seen.begin(ctx, following); err != nil {
		return err
	}
	route, err := r.standBy(ctx, b, db, lease, seen)
	if err != nil {
		return err
	}
	if err := seen.recall(ctx); err != nil {
		return err
	}
	if err := r.announce(ctx, db, route); err != nil {
		return err
	}
	table, free, err := db.Outbox(ctx, outbox.Table)
	if err != nil {
		return err
	}
	defer free()

	r.log.Info("leading: relaying the outbox", "to", b.Deletes)
	r.counts.Failing.Store(false)
	r.leading.Store(true)
	defer r.leading.Store(false)
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer resign()
		return lease.Keep(ctx)
	})
	g.Go(func() error { return seen.watch(ctx) })
	g.Go(func() error {
		return relay.Serve(ctx, relay.Config{
			Table: table, Name: r.server.String() + "." + outbox.Table, Bus: b, PollInterval: r.cfg.PollInterval, Log: r.log, Stats: &r.counts,
			OnRead: seen.prompt,
		})
	})
	return g.Wait()
}

// standBy waits for the lease, and returns where this relay publishes. A relay
// that cannot reach Kafka does not ask for the lease.
func (r *Relay) standBy(ctx context.Context, b *bus.Bus, db *database.DB, lease *database.Lease, seen *witness) (route database.Route, err error) {
	for wait, disputes := 0, 0; ; wait = 1 {
		cluster, err := b.Describe(ctx)
		if err != nil {
			return route, err
		}
		route = database.Route{Topics: b.Topics, Cluster: cluster.ID}
		held, err := lease.Acquire(ctx, wait)
		if r.connected.Store(err == nil); held || err != nil {
			return route, err
		}
		if wait == 0 {
			r.log.Info("standing by: another relay leads")
		}
		theirs, err := db.Route(ctx)
		if err != nil {
			return route, err
		}
		// A new leader announces itself a moment after it takes the lease, and one that
		// has just been stopped may hold it for three seconds more.
		if disputes++; theirs == route || theirs == (database.Route{}) {
			disputes = 0
		} else if disputes > 4 {
			return route, fmt.Errorf("a running relay publishes %s to %s, and this one would publish to %s: %w", db, theirs, route, errOtherTopics)
		}
		if err := seen.look(ctx); err != nil {
			return route, err
		}
	}
}

// announce records the route. If it is a new one, the consumers of the old topics hear no more of this database, which is a gap to them.
func (r *Relay) announce(ctx context.Context, db *database.DB, route database.Route) error {
	before, err := db.Route(ctx)
	if err != nil || before == route {
		return err
	}
	if before != (database.Route{}) {
		r.log.Warn("this database's invalidations now go to other topics", "before", before.String(), "now", route.String())
	}
	if before.Cluster == route.Cluster && before.Deletes != route.Deletes {
		cfg := PublisherConfig{Kafka: r.cfg.Kafka, Logger: r.log}
		cfg.Kafka.DeletesTopic, cfg.Kafka.DelayedTopic, cfg.Kafka.FailedTopic = before.Deletes, before.Delayed, before.Failed
		old, err := NewPublisher(cfg)
		if err != nil {
			return err
		}
		defer old.Close()
		// Topics that are gone, or closed to this relay, cannot be told.
		if err := old.Publish(ctx, event.Event{Gap: fmt.Sprintf("a relay now publishes MySQL %s to %s instead", db, route.Deletes)}); err != nil && !retry.IsPermanent(err) {
			return err
		}
	}
	return db.SetRoute(ctx, route)
}
