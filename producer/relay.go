package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/database"
	"github.com/unstale/unstale/internal/relay"
	"github.com/unstale/unstale/retry"
)

// Config configures a [Relay]. DSN and Kafka.Brokers are required.
type Config struct {
	// DSN leads to the primary, such as "app:secret@tcp(127.0.0.1:3306)/shop".
	// The relay keeps six connections of its own, so it never competes for the application's.
	DSN   string
	Kafka Kafka
	// PollInterval is the average time between empty polls, for a second after a write.
	// The default is 1 ms, and the most is 1 s. An idle table is polled every 25 ms at most.
	PollInterval time.Duration
	// Logger is [slog.Default] by default.
	Logger *slog.Logger
}

// Relay publishes one database's outbox rows to Kafka, and deletes them once
// Kafka has them. Run as many as you like: one leads, and the others stand by.
type Relay struct {
	cfg    Config
	server database.Server
	log    *slog.Logger

	counts    relay.Stats
	gaps      atomic.Uint64
	leading   atomic.Bool
	connected atomic.Bool
}

// NewRelay validates cfg. It does not connect.
func NewRelay(cfg Config) (*Relay, error) {
	server, err := database.Parse(cfg.DSN)
	if err != nil {
		return nil, fmt.Errorf("producer: DSN: %w", err)
	}
	if _, err := bus.Config(cfg.Kafka).Resolve(); err != nil {
		return nil, fmt.Errorf("producer: Kafka: %w", err)
	}
	if cfg.PollInterval < 0 || cfg.PollInterval > time.Second {
		return nil, fmt.Errorf("producer: PollInterval: %v is not between 0 and 1s", cfg.PollInterval)
	}
	cfg.PollInterval = cmp.Or(cfg.PollInterval, time.Millisecond)
	return &Relay{cfg: cfg, server: server, log: cmp.Or(cfg.Logger, slog.Default()).With("database", server.String())}, nil
}

// Run relays until ctx ends, finishes the rows that it has read, and returns
// nil. It waits out any outage. It returns an error only for a wrong set-up:
// a missing table or topic, a refused login, a topic that could lose records,
// or a running relay that publishes this database to other topics.
func (r *Relay) Run(ctx context.Context) error {
	b, err := bus.Open(bus.Config(r.cfg.Kafka))
	if err != nil {
		return err
	}
	defer b.Close()
	if err := r.checkSetUp(ctx, b); err != nil {
		return unlessStopped(ctx, err)
	}
	seen := &witness{publisher: Publisher{b, r.log}, gaps: &r.gaps, news: make(chan struct{}, 1)}
	backoff := retry.New(r.log, "relay")
	for ctx.Err() == nil {
		start := time.Now()
		err := r.term(ctx, b, seen)
		if errors.Is(err, errOtherTopics) {
			return err
		}
		if time.Since(start) > 5*time.Second {
			backoff = retry.New(r.log, "relay")
		}
		if err != nil && ctx.Err() == nil {
			retry.Sleep(ctx, backoff.Failed(err))
		}
	}
	return nil
}

// checkSetUp checks both servers at once, so that one's outage does not hide the other's fault.
func (r *Relay) checkSetUp(ctx context.Context, b *bus.Bus) error {
	db := r.server.Open()
	defer db.Close()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		return retry.New(r.log, "reach MySQL").Do(ctx, func() error { return database.Refused(db.Check(ctx)) })
	})
	g.Go(func() error {
		_, err := retry.Get(ctx, r.log, "reach Kafka", func() (bus.Cluster, error) { return b.Check(ctx) })
		return err
	})
	return g.Wait()
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Stats is a relay's state, and its totals since it was made.
type Stats struct {
	// Database names the server and database, without the password.
	Database string
	// Ready is true while it leads or stands by, and nothing is failing.
	Ready   bool
	Leading bool
	// Rows were published and deleted; Keys, with prefixes, were published; Parked rows were bad.
	Rows, Keys, Parked uint64
	// Retries counts failed publishes, and Gaps the failovers that may have lost commits.
	Retries, Gaps uint64
}

// Stats may be called at any time.
func (r *Relay) Stats() Stats {
	leading := r.leading.Load()
	return Stats{
		Database: r.server.String(), Ready: r.connected.Load() && (!leading || !r.counts.Failing.Load()), Leading: leading,
		Rows: r.counts.Rows.Load(), Keys: r.counts.Keys.Load(), Parked: r.counts.Parked.Load(),
		Retries: r.counts.Retries.Load(), Gaps: r.gaps.Load(),
	}
}
