// Package sharedload lets the readers of one key in one process share a load.
//
// It differs from singleflight in one way: nobody joins a load that has begun.
// Such a load may be older than a write that the reader already knows of.
// Later readers gather for the next load, which usually finds what the last one stored.
package sharedload

import (
	"context"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/redis/cached/deepstack"
)

// spacing is the longest that a load waits for the one before it.
const spacing = 100 * time.Millisecond

// Group has the loads of one family of keys. T is where a load leaves its result.
// The zero Group is ready to use.
type Group[K comparable, T any] struct {
	mu     sync.Mutex
	newest map[K]*load[T]
}

type load[T any] struct {
	result T
	// begun is true once nobody may join. The Group's lock protects it.
	begun bool
	done  chan struct{}
	// previousDone is the done of the load before this one, if there was one.
	previousDone chan struct{}
}

// Do joins the key's load that has not yet begun. If there is none, it starts
// one that calls fill, which must leave its outcome in result. Fill is told
// whether it waited for an earlier load.
//
// Do returns the result of the reader that started the load. If ctx ends first,
// Do returns its error and the load goes on. An earlier load that is stuck is
// waited for no longer than timeout.
func (g *Group[K, T]) Do(ctx context.Context, key K, result T, timeout time.Duration, fill func(waited bool)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}

	g.mu.Lock()
	current := g.newest[key]
	if current == nil || current.begun {
		previous := current
		current = g.add(key, result, previous)
		deepstack.Go(func() { g.run(key, current, previous, timeout, fill) })
	}
	g.mu.Unlock()

	if err := current.await(ctx); err != nil {
		return none, err
	}
	return current.result, nil
}

// DoIfIdle starts a load only if the key has none, and waits for it as Do does.
// Nobody joins that load, so fill may leave its work undone.
func (g *Group[K, T]) DoIfIdle(ctx context.Context, key K, fill func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	g.mu.Lock()
	if g.newest[key] != nil {
		g.mu.Unlock()
		return nil
	}
	var none T
	current := g.add(key, none, nil)
	g.mu.Unlock()

	deepstack.Go(func() {
		defer g.finish(key, current)
		fill()
	})
	return current.await(ctx)
}

func (l *load[T]) await(ctx context.Context) error {
	select {
	case <-l.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// add needs the lock.
func (g *Group[K, T]) add(key K, result T, previous *load[T]) *load[T] {
	added := &load[T]{result: result, done: make(chan struct{})}
	if previous == nil {
		added.begun = true // it has nothing to wait for
	} else {
		added.previousDone = previous.done
	}
	if g.newest == nil {
		g.newest = map[K]*load[T]{}
	}
	g.newest[key] = added
	return added
}

func (g *Group[K, T]) run(key K, current, previous *load[T], timeout time.Duration, fill func(waited bool)) {
	defer g.finish(key, current) // deferred, as fill may end the goroutine
	if previous != nil {
		waitBehind(previous, timeout)
		g.mu.Lock()
		current.begun = true
		g.mu.Unlock()
	}
	fill(previous != nil)
}

// waitBehind gives the previous load a short time to end. First it waits until
// only that one is running, so that loads of a slow key do not pile up.
func waitBehind[T any](previous *load[T], timeout time.Duration) {
	if previous.previousDone != nil {
		select {
		case <-previous.previousDone:
		case <-previous.done:
		case <-time.After(timeout): // the oldest load ignores its context
		}
	}
	select {
	case <-previous.done:
	case <-time.After(spacing):
	}
}

func (g *Group[K, T]) finish(key K, finished *load[T]) {
	g.mu.Lock()
	if g.newest[key] == finished {
		delete(g.newest, key)
	}
	g.mu.Unlock()
	close(finished.done)
}
