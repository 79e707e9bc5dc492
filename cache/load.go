package cache

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// loadsPerCall is how many of one GetMany's loads run at once when there is no LoadMany.
const loadsPerCall = 8

// load finishes the items with what the database says.
func (l *Loader[K, V]) load(items []*item[K, V]) {
	switch {
	case len(items) == 0:
	case l.Load == nil || l.LoadMany != nil && len(items) > 1:
		l.loadMany(items)
	case len(items) == 1:
		l.loadOne(items[0])
	default:
		g, overloaded := errgroup.WithContext(context.Background())
		g.SetLimit(loadsPerCall)
		for _, it := range items {
			g.Go(func() error {
				if overloaded.Err() != nil { // or each would wait its turn to be refused
					it.done, it.err = true, context.Cause(overloaded)
				} else if l.loadOne(it); errors.Is(it.err, ErrOverloaded) {
					return it.err
				}
				return nil
			})
		}
		_ = g.Wait() // each item has its own error
	}
}

func (l *Loader[K, V]) loadOne(it *item[K, V]) {
	err := l.query(func(ctx context.Context) error {
		value, err := l.Load(ctx, it.arg)
		if err == nil {
			l.accept(it, value)
		}
		return err
	})
	it.done, it.err = true, err
}

func (l *Loader[K, V]) loadMany(items []*item[K, V]) {
	args := make([]K, len(items))
	for i, it := range items {
		args[i], it.err = it.arg, ErrNotFound
	}
	err := l.query(func(ctx context.Context) error {
		values, err := l.LoadMany(ctx, args)
		if errors.Is(err, ErrNotFound) && len(args) > 1 { // it cannot say of which
			return fmt.Errorf("cache: LoadMany must leave out the rows that do not exist, not fail with %q", err.Error())
		}
		for _, it := range items {
			if value, ok := values[it.arg]; ok && err == nil {
				l.accept(it, value)
			}
		}
		return err
	})
	for _, it := range items {
		if it.done = true; err != nil {
			it.value, it.encoded, it.err = *new(V), nil, err
		}
	}
}

// accept gives the item the value as a hit would, so that a field that the codec drops is missed at once.
// A value that the codec cannot carry is returned as it is, and not stored.
func (l *Loader[K, V]) accept(it *item[K, V], value V) {
	it.value, it.encoded, it.err = value, nil, nil
	encoded, err := l.codec.Encode(value)
	if err == nil {
		value, err = l.codec.Decode(encoded)
	}
	if err == nil {
		it.value, it.encoded = value, append([]byte{}, encoded...)
	} else if l.counts.unencodable.Add(1) == 1 {
		l.Client.cfg.Logger.Error("cache: a value is not cached, because the codec cannot carry it", "key", it.key, "type", fmt.Sprintf("%T", value), "error", err)
	}
}

// query runs one load under the cap, and turns its panic into an error.
func (l *Loader[K, V]) query(load func(context.Context) error) (err error) {
	c := l.Client
	if !c.loads.TryAcquire(1) {
		waiting, cancel := context.WithTimeout(context.Background(), c.cfg.MaxWait)
		defer cancel()
		if c.loads.Acquire(waiting, 1) != nil {
			l.counts.overloads.Add(1)
			return fmt.Errorf("%w: none of %d ended within %v; see Config.MaxLoads", ErrOverloaded, c.cfg.MaxLoads, c.cfg.MaxWait)
		}
	}
	defer c.loads.Release(1)
	l.counts.loads.Add(1)
	ctx, cancel := context.WithTimeout(context.Background(), c.cfg.LoadTimeout)
	defer cancel()
	defer func() {
		if panicked := recovered(recover()); panicked != nil {
			err = panicked
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			l.counts.loadErrors.Add(1)
		}
	}()
	return load(ctx)
}

func recovered(panicked any) error {
	if panicked == nil {
		return nil
	}
	return fmt.Errorf("cache: a load panicked: %v\n%s", panicked, debug.Stack())
}
