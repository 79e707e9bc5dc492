// Package breaker is how the cache calls Redis: with a timeout on each call,
// and a circuit breaker for each master. A reader then goes to the database
// soon when Redis is slow, and at once when Redis is down.
package breaker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"

	"github.com/unstale/unstale/internal/redis/cached/deepstack"
)

const (
	// The breaker opens after tripAfter failures in a row, and tries Redis again after openFor.
	tripAfter = 5
	openFor   = time.Second
	// fairChance is the least time that Redis must have had before its silence counts against it.
	fairChance = 10 * time.Millisecond
	// A call gets one more timeout for each commandsPerTimeout commands.
	commandsPerTimeout = 2000
)

// ErrQueued marks a call that failed while Redis answered others. It probably waited for a connection.
var ErrQueued = errors.New("while Redis answered other calls")

// errExcused tells the breaker not to count a call.
var errExcused = errors.New("not Redis's fault")

// Op sends commands on the client that it is given.
type Op func(context.Context, redis.UniversalClient) error

// Client wraps the application's Redis client. It is safe for concurrent use.
type Client struct {
	rdb redis.UniversalClient
	// punctual, if not nil, keeps to the timeout by itself. Unless it is told to,
	// go-redis waits on a socket for seconds past a context's deadline.
	punctual redis.UniversalClient
	timeout  time.Duration
	// whole is for a Redis with one master, and for a cluster whose masters are not yet known.
	whole *circuit
	// masters is nil unless Redis is a cluster.
	masters *masters
}

// circuit is the state of the calls to one server.
type circuit struct {
	breaker *gobreaker.CircuitBreaker[struct{}]
	// answers counts the calls that Redis answered.
	answers atomic.Uint64
	lanes   *lanes
}

// New returns a Client whose calls end after timeout.
func New(rdb redis.UniversalClient, timeout time.Duration, log *slog.Logger) *Client {
	c := &Client{
		rdb:      rdb,
		punctual: punctualClient(rdb, timeout),
		timeout:  timeout,
	}
	c.whole = c.newCircuit(log, func() {})
	if cluster, ok := rdb.(*redis.ClusterClient); ok {
		c.masters = &masters{client: c, cluster: cluster, log: log}
	}
	return c
}

// punctualClient returns a client that gives up on a socket in time, or nil if rdb offers none.
func punctualClient(rdb redis.UniversalClient, timeout time.Duration) redis.UniversalClient {
	switch client := rdb.(type) {
	case *redis.Client:
		return client.WithTimeout(timeout)
	case *redis.ClusterClient:
		if client.Options().ContextTimeoutEnabled {
			return client
		}
	}
	return nil
}

func (c *Client) newCircuit(log *slog.Logger, opened func()) *circuit {
	breaker := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:      openFor,
		ReadyToTrip:  func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= tripAfter },
		IsSuccessful: Answered,
		IsExcluded:   func(err error) bool { return errors.Is(err, errExcused) },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				opened()
			}
			if from == gobreaker.StateClosed {
				log.Warn("cache: Redis does not answer; reading from the database")
			} else if to == gobreaker.StateClosed {
				log.Info("cache: Redis answers again")
			}
		},
	})
	return &circuit{breaker: breaker, lanes: c.newLanes()}
}

// Answered reports whether Redis replied, even if only to say no.
func Answered(err error) bool {
	if err == nil {
		return true
	}
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// Call runs op, which sends about so many commands, unless the breaker over all of Redis is open.
// After an error op may still be running, so the caller must not touch what op writes. See also [Send].
func (c *Client) Call(ctx context.Context, commands int, op Op) error {
	return c.callOn(ctx, c.whole, commands, op)
}

func (c *Client) callOn(ctx context.Context, on *circuit, commands int, op Op) error {
	var err error
	_, refusal := on.breaker.Execute(func() (struct{}, error) {
		var excused bool
		excused, err = c.try(ctx, on, commands, op)
		if excused {
			return struct{}{}, errExcused
		}
		return struct{}{}, err
	})
	if err != nil {
		return err
	}
	return refusal
}

// try runs op under the timeout. A failure is excused if the server is not to blame.
func (c *Client) try(ctx context.Context, on *circuit, commands int, op Op) (excused bool, err error) {
	answersBefore := on.answers.Load()
	start := time.Now()
	err = c.withTimeout(ctx, commands, op)
	switch {
	case Answered(err):
		on.answers.Add(1)
	case callerGaveUp(ctx.Err(), time.Since(start)):
		return true, err
	case on.answers.Load() != answersBefore:
		return true, fmt.Errorf("%w, %w", err, ErrQueued)
	}
	return false, err
}

// callerGaveUp reports whether the caller's context is to blame for a call that failed after so long.
// A deadline that gave Redis a fair chance is not. Otherwise short deadlines would keep the breaker from ever opening.
func callerGaveUp(ctxErr error, elapsed time.Duration) bool {
	if errors.Is(ctxErr, context.Canceled) {
		return true
	}
	return ctxErr != nil && elapsed < fairChance
}

// withTimeout returns by the timeout or by the caller's deadline, whichever is first.
func (c *Client) withTimeout(ctx context.Context, commands int, op Op) error {
	deadline, hasDeadline := ctx.Deadline()
	hurried := hasDeadline && time.Until(deadline) < c.timeout
	timeouts := 1 + commands/commandsPerTimeout
	ctx, cancel := context.WithTimeout(ctx, c.timeout*time.Duration(timeouts))
	defer cancel()

	// The usual call has exactly one timeout, and needs no goroutine to watch it.
	if c.punctual != nil && timeouts == 1 && !hurried {
		return op(ctx, c.punctual)
	}
	done := make(chan error, 1)
	deepstack.Go(func() { done <- op(ctx, c.rdb) })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
