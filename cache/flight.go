package cache

import (
	"context"
	"sync"
	"time"
)

// flightSpacing is the longest that a flight waits for the one before it. It does
// wait for the one before that, so loads of a slow key do not pile up.
const flightSpacing = 100 * time.Millisecond

// A flight resolves one key for all the readers in this process that joined it
// before it began. Nobody joins later, as its load might then be older than a
// write that the reader knows of. Later readers gather in the next flight,
// which usually just finds what this one stored.
type flight[K comparable, V any] struct {
	item  *item[K, V]
	begun bool
	done  chan struct{}
	// ahead is the done of the flight before, if there was one.
	ahead chan struct{}
}

type flights[K comparable, V any] struct {
	mu   sync.Mutex
	last map[K]*flight[K, V]
}

// fly returns a finished item, or the context's error.
func (l *Loader[K, V]) fly(ctx context.Context, it *item[K, V]) (*item[K, V], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	all := &l.flights
	all.mu.Lock()
	f := all.last[it.arg]
	if before := f; f == nil || f.begun {
		if all.last == nil {
			all.last = map[K]*flight[K, V]{}
		}
		f = &flight[K, V]{item: it, begun: before == nil, done: make(chan struct{})}
		if all.last[it.arg] = f; before != nil {
			f.ahead = before.done
		}
		go l.runFlight(f, before, it.arg)
	}
	all.mu.Unlock()
	select {
	case <-f.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f.item == it {
		return it, nil
	}
	// Each reader gets a value of its own.
	if it.value, it.err = f.item.value, f.item.err; it.err == nil && f.item.encoded != nil {
		it.value, it.err = l.codec.Decode(f.item.encoded)
	}
	return it, nil
}

func (l *Loader[K, V]) runFlight(f, before *flight[K, V], arg K) {
	all, items := &l.flights, []*item[K, V]{f.item}
	defer func() {
		all.mu.Lock()
		if all.last[arg] == f {
			delete(all.last, arg)
		}
		all.mu.Unlock()
		close(f.done)
	}()
	if before != nil {
		if before.ahead != nil {
			select {
			case <-before.ahead:
			case <-before.done:
			case <-time.After(l.Client.cfg.LoadTimeout): // it ignores its context
			}
		}
		select {
		case <-before.done:
		case <-time.After(flightSpacing):
		}
		all.mu.Lock()
		f.begun = true
		all.mu.Unlock()
	}
	l.resolve(items, before != nil)
}
