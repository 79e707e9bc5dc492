package bus

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/retry"
)

// patience outlasts the election of a new partition leader.
const patience = 20 * time.Second

// Patiently retries op, for callers that must end with an answer rather than wait for ever.
func Patiently(ctx context.Context, log *slog.Logger, what string, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	return retry.New(log, what).Do(ctx, func() error { return Refused(op(ctx)) })
}

// Send writes records to topic, [Patiently].
func (b *Bus) Send(ctx context.Context, log *slog.Logger, topic string, records []Record) error {
	return Patiently(ctx, log, "publish to "+topic, func(ctx context.Context) (err error) {
		records, err = b.Produce(ctx, topic, records)
		return err
	})
}

// SendTwice writes records to the deletes and delayed topics, [Patiently].
func (b *Bus) SendTwice(ctx context.Context, log *slog.Logger, records []Record) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, topic := range []string{b.Deletes, b.Delayed} {
		g.Go(func() error { return b.Send(ctx, log, topic, records) })
	}
	return g.Wait()
}

// Expired is true a moment before ctx.Err is set, when a socket's copy of the deadline has already passed.
func Expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}
