package producer

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/bus"
)

// PublisherConfig configures a [Publisher].
type PublisherConfig struct {
	Kafka Kafka
	// Logger receives retries. The default is [slog.Default].
	Logger *slog.Logger
}

// Publisher sends invalidations straight to Kafka, for changes that are not
// made in a MySQL transaction. A crash between the change and Publish loses
// the invalidation; the outbox has no such window. It is safe for concurrent use.
type Publisher struct {
	bus *bus.Bus
	log *slog.Logger
}

// NewPublisher validates cfg. It connects on first use.
func NewPublisher(cfg PublisherConfig) (*Publisher, error) {
	b, err := bus.Open(bus.Config(cfg.Kafka))
	if err != nil {
		return nil, fmt.Errorf("producer: Kafka: %w", err)
	}
	return &Publisher{b, cmp.Or(cfg.Logger, slog.Default())}, nil
}

// Publish asks for the delete and the second delete of e. Call it after the
// change has been made. It returns nil once all in-sync replicas have both, and
// retries for 20 seconds, or until ctx ends. After an error, publish again:
// a repeat does no harm.
func (p *Publisher) Publish(ctx context.Context, e event.Event) error {
	if err := e.Validate(); err != nil {
		return err
	}
	return p.bus.SendTwice(ctx, p.log, bus.Record{Written: time.Now()}.Holding(e))
}

// Close ends the connections.
func (p *Publisher) Close() { p.bus.Close() }
