package producer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/internal/queue/locate"
	"github.com/unstale/unstale/internal/source/leader"
	"github.com/unstale/unstale/internal/source/relay"
	"github.com/unstale/unstale/setup"
)

const (
	defaultPollInterval = time.Millisecond
	maxPollInterval     = time.Second
)

// Config configures a [Relay]. DSN and Kafka.Brokers are required.
type Config struct {
	// DSN leads to the primary, such as "app:secret@tcp(127.0.0.1:3306)/shop".
	// The relay has connections of its own, two when idle, so it never competes for the application's.
	DSN string
	// MySQLTLS turns TLS on with these settings, whatever the DSN says.
	MySQLTLS *tls.Config
	Kafka    Kafka
	// PollInterval is the least average time between empty polls, for a second after a write.
	// The default is 1 ms, and the most is 1 s. An idle table is polled every 25 ms at most.
	// With GTIDs on, MySQL wakes the relay at each commit, and few polls are empty.
	PollInterval time.Duration
	// Logger is [slog.Default] by default.
	Logger *slog.Logger
}

// Relay publishes one database's outbox rows to Kafka, and deletes them once
// Kafka has them. Run as many as you like: one leads, and the others stand by.
type Relay struct {
	server       mysql.Server
	pollInterval time.Duration
	log          *slog.Logger

	counts  relay.Stats
	role    *leader.Role
	leading atomic.Bool
}

// NewRelay validates cfg. It does not connect.
func NewRelay(cfg Config) (*Relay, error) {
	server, err := mysql.ParseWithTLS(cfg.DSN, cfg.MySQLTLS)
	if err != nil {
		return nil, badField("DSN", err)
	}
	address, err := locate.Address(cfg.Kafka)
	if err != nil {
		return nil, badField("Kafka", err)
	}
	if cfg.PollInterval < 0 || cfg.PollInterval > maxPollInterval {
		return nil, badField("PollInterval", fmt.Errorf("%v is not between 0 and %v", cfg.PollInterval, maxPollInterval))
	}

	log := cmp.Or(cfg.Logger, slog.Default())
	r := &Relay{
		server:       server,
		pollInterval: cmp.Or(cfg.PollInterval, defaultPollInterval),
		log:          log.With("database", server.String()),
	}
	r.role = &leader.Role{
		Name:    mysql.RelayLease,
		Holder:  "relay",
		Work:    "relay",
		Server:  server,
		Address: address,
		Log:     r.log,
		Check:   func(ctx context.Context, db *mysql.DB) error { return db.Check(ctx) },
		Lead:    r.lead,
		StandBy: r.counts.ForgetFailures,
	}
	return r, nil
}

// badField blames a field of a Config or a PublisherConfig for err.
func badField(field string, err error) error {
	return fmt.Errorf("producer: %w", setup.InField(field, err))
}

// Run relays until ctx ends, finishes the rows that it has read, and returns
// nil. It waits out any outage. It returns an error only for a wrong set-up:
// a missing table or topic, a refused login, a topic that could lose records,
// or a running relay that publishes this database to other topics.
func (r *Relay) Run(ctx context.Context) error { return r.role.Run(ctx) }

// AddKey commits an outbox row on the relay's own connections, whether it leads or stands by.
// It is for testing the pipeline. An application adds its keys in its own transactions, with package outbox.
func (r *Relay) AddKey(ctx context.Context, key string) error {
	db := r.role.DB.Load()
	if db == nil {
		return errors.New("producer: the relay neither leads nor stands by")
	}
	_, err := db.AddKey(ctx, key)
	return err
}

// lead relays for one term. The next starts with no memory of ids.
func (r *Relay) lead(ctx context.Context, term leader.Term) error {
	table := term.DB.Outbox(outboxtable.Name)
	deleteRows := table.Delete
	table.Delete = func(ctx context.Context, rows []outboxtable.Run) error {
		if err := term.BeforeDelete(ctx); err != nil {
			return err
		}
		return deleteRows(ctx, rows)
	}

	r.log.Info("leading: relaying the outbox", "to", term.Queue.Deletes)
	r.leading.Store(true)
	defer r.leading.Store(false)
	return relay.Serve(ctx, relay.Config{
		Table:        table,
		Name:         r.server.String() + "." + outboxtable.Name,
		Queue:        term.Queue,
		PollInterval: r.pollInterval,
		Log:          r.log,
		Stats:        &r.counts,
		AwaitCommit:  term.AwaitCommit,
		OnRead:       term.Witness,
	})
}

// Stats is a relay's state, and its totals since it was made.
type Stats struct {
	// Database names the server and database, without the password.
	Database string
	// Ready is true while it leads or stands by, and nothing is failing.
	Ready   bool
	Leading bool
	// Rows counts the rows that were published and deleted.
	Rows uint64
	// Keys counts the keys and prefixes that were published.
	Keys uint64
	// Parked counts the bad rows that were moved to the failed topic.
	Parked uint64
	// Retries counts the failed attempts to publish.
	Retries uint64
	// Gaps counts the gaps that the relay raised: for lost commits, an older copy of the folder, or a bad row too large to park.
	Gaps uint64
}

// Stats may be called at any time.
func (r *Relay) Stats() Stats {
	return Stats{
		Database: r.server.String(),
		Ready:    r.role.Connected.Load() && !r.counts.Failing(),
		Leading:  r.leading.Load(),
		Rows:     r.counts.Rows.Load(),
		Keys:     r.counts.Keys.Load(),
		Parked:   r.counts.Parked.Load(),
		Retries:  r.counts.Retries.Load(),
		Gaps:     r.role.Gaps.Load() + r.counts.Gaps.Load(),
	}
}
