package cache

import (
	"context"
	"errors"

	"github.com/unstale/unstale/internal/redis/cached/local"
)

// Get returns the value for arg, from the cache or else from Load. If there is no such row, the error is [ErrNotFound].
//
// With the context that another loader's Load was given, it makes that loader's value depend on this one.
// Invalidating this key, or one of its tags, then invalidates the outer value too.
func (l *Loader[K, V]) Get(ctx context.Context, arg K) (value V, err error) {
	outer := scopeOf(ctx)
	if err := l.ready(); err != nil {
		outer.forbidStoring()
		return value, err
	}
	if outer == nil {
		if hit := l.localHit(arg); hit != nil {
			return hit.Value, hit.Err
		}
	}

	ctx, end := l.startSpan(ctx, "Get", 1)
	it, misses, err := l.getOne(ctx, outer, arg)
	if err == nil {
		value, err = l.answer(ctx, it)
	}
	if isFailure(err) {
		outer.forbidStoring()
	}
	end(SpanResult{Misses: misses, Err: err})
	return value, err
}

// getOne returns a finished item, or an error.
func (l *Loader[K, V]) getOne(ctx context.Context, outer *scope, arg K) (it *item[K, V], misses int, err error) {
	it, err = l.newItem(arg)
	if err != nil {
		return nil, 0, err
	}
	if outer != nil {
		misses, err = l.readNested(ctx, outer, []*item[K, V]{it})
		return it, misses, err
	}
	if l.expectsMiss() {
		if err := l.resolveIfEmpty(ctx, it); err != nil || it.done {
			return it, 1, err
		}
	}
	l.lookUp(ctx, []*item[K, V]{it})
	if it.done {
		return it, 0, nil
	}
	return it, 1, l.resolveShared(ctx, it)
}

// GetMany returns the values of those args that have one, in a number of round
// trips that does not grow with their count. With an error, it still returns
// the values that it could get. Loaders compose through it as through [Loader.Get].
func (l *Loader[K, V]) GetMany(ctx context.Context, args []K) (map[K]V, error) {
	outer := scopeOf(ctx)
	if err := l.ready(); err != nil {
		outer.forbidStoring()
		return nil, err
	}
	ctx, end := l.startSpan(ctx, "GetMany", len(args))
	got := answers[K, V]{values: make(map[K]V, len(args))}
	items := l.answerInProcess(args, outer == nil, &got)

	var misses int
	var err error
	if outer == nil {
		items, err = l.readMany(ctx, items, &got)
		misses = len(items)
	} else {
		misses, err = l.readNested(ctx, outer, items)
	}
	if err == nil {
		for _, it := range items {
			value, err := l.answer(ctx, it)
			got.add(it.arg, value, err)
		}
		err = got.firstErr
	}
	if err != nil {
		outer.forbidStoring()
	}
	end(SpanResult{Misses: misses, Err: err})
	return got.values, err
}

// readMany answers the hits, and returns the other items. They are finished unless ctx has ended.
func (l *Loader[K, V]) readMany(ctx context.Context, items []*item[K, V], got *answers[K, V]) ([]*item[K, V], error) {
	l.lookUp(ctx, items)
	for _, it := range items {
		if it.done {
			got.add(it.arg, it.value, it.err)
		}
	}
	misses := dropFinished(items)
	if len(misses) > 0 && ctx.Err() == nil {
		l.resolveDetached(ctx, l.Client.detach(ctx), misses)
	}
	return misses, ctx.Err()
}

// answers gathers the results of GetMany.
type answers[K comparable, V any] struct {
	values   map[K]V
	firstErr error
}

func (a *answers[K, V]) add(arg K, value V, err error) {
	if err == nil {
		a.values[arg] = value
	} else if a.firstErr == nil && !errors.Is(err, ErrNotFound) {
		a.firstErr = err
	}
}

// answerInProcess answers the args that need no Redis, and returns one item for each of the others.
func (l *Loader[K, V]) answerInProcess(args []K, useLocal bool, got *answers[K, V]) []*item[K, V] {
	var items []*item[K, V]
	seen := make(map[K]struct{}, len(args))
	for i, arg := range args {
		if _, again := seen[arg]; again {
			continue
		}
		seen[arg] = struct{}{}
		if useLocal {
			if hit := l.localHit(arg); hit != nil {
				got.add(arg, hit.Value, hit.Err)
				continue
			}
		}
		it, err := l.newItem(arg)
		if err != nil {
			var none V
			got.add(arg, none, err)
			continue
		}
		if items == nil {
			items = make([]*item[K, V], 0, len(args)-i)
		}
		items = append(items, it)
	}
	return items
}

// localHit returns nil unless the in-process tier has the answer.
func (l *Loader[K, V]) localHit(arg K) *local.Entry[V] {
	if l.local == nil || l.Client.bypass.Load() {
		return nil
	}
	hit := l.local.Get(arg)
	if hit != nil {
		l.counts.localHits.Add(1)
		l.maybeAudit(arg)
	}
	return hit
}

// answer returns what a finished item has, or else what Fallback says.
func (l *Loader[K, V]) answer(ctx context.Context, it *item[K, V]) (V, error) {
	if l.Fallback != nil && it.failed() {
		l.counts.fallbacks.Add(1)
		return l.Fallback(ctx, it.arg, it.err)
	}
	return it.value, it.err
}
