package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Forever is the TTL of a value that stays until it is invalidated or evicted.
const Forever time.Duration = math.MaxInt64

// Loader reads one family of keys. Client, TTL, Key, and Load or LoadMany are
// required; every other defence costs nothing until it is set. Do not change or
// copy a Loader after its first use. It is safe for concurrent use.
type Loader[K comparable, V any] struct {
	Client *Client
	// TTL is how long a value is fresh, less up to a tenth so that keys do not expire together.
	TTL time.Duration
	// Key returns the Redis key exactly as it is stored, and as writers invalidate it.
	// It must depend on the argument alone. The key holds a lease or a header
	// too, so do not read it with a plain GET.
	Key func(K) string
	// Load reads the database, and returns [ErrNotFound] if there is no such row. Its
	// context has none of the caller's values, and so not its transaction: other
	// readers share the result, and an old snapshot or an uncommitted row would be stored.
	Load func(context.Context, K) (V, error)
	// LoadMany reads many rows in one query, and leaves out those that do not exist.
	LoadMany func(context.Context, []K) (map[K]V, error)
	// Codec is JSON, by the rules of encoding/json, by default.
	Codec Codec[V]

	// TTLOf, if set, gives each value a TTL of its own, or [Forever]. Zero means TTL.
	TTLOf func(V) time.Duration
	// StaleFor is how long past its TTL a value is served while one reader refreshes
	// it; never past an invalidation. The default is as long as its TTL. Negative turns it off.
	StaleFor time.Duration
	// NotFoundTTL is how long absence is cached. The default is 30 s, or TTL if that is less. Negative turns it off.
	NotFoundTTL time.Duration
	// Valid, if set, turns away arguments that can name no row, with [ErrNotFound].
	Valid func(K) bool
	// Filter, if set, is the prefix of all the family's keys, and turns on its Bloom filter. See [Loader.BuildFilter].
	Filter string
	// Tags returns further Redis keys, exactly as stored. Invalidating any of them invalidates the value.
	Tags func(K) []string
	// Fallback, if set, answers when a load fails or is refused. Its answer is not cached.
	Fallback func(ctx context.Context, arg K, cause error) (V, error)

	// LocalTTL, if set, keeps values in this process for so long, or until Redis
	// reports a change. Readers then share a value, and must not change it.
	LocalTTL time.Duration
	// LocalBytes bounds that tier, by the values' encoded size. The default is 64 MiB.
	LocalBytes int64

	// Version, if set, returns a row's version, and turns on floors. See [Loader.Raise].
	Version func(V) uint64
	// Strong makes reads linearizable with the writes that go through [Loader.Write].
	Strong bool
	// AuditRate is the share of hits, from 0 to 1, to compare with the database. See [Stats.Mismatches].
	AuditRate float64

	once       sync.Once
	invalid    error
	codec      Codec[V]
	local      *localTier[K, V]
	flights    flights[K, V]
	refreshing sync.Map // of keys
	auditing   atomic.Int32
	counts     counters
}

func (l *Loader[K, V]) ready() error {
	l.once.Do(func() {
		if l.invalid = l.validate(); l.invalid != nil {
			l.invalid = fmt.Errorf("cache: Loader: %w", l.invalid)
			return
		}
		if l.codec = l.Codec; l.codec == nil {
			l.codec = newJSONCodec[V]()
		}
		if l.LocalTTL > 0 {
			l.local = newLocalTier[K, V](l.Client.tracker, l.LocalTTL, cmp.Or(l.LocalBytes, 64<<20))
		}
	})
	return l.invalid
}

func (l *Loader[K, V]) validate() error {
	switch {
	case l.Client == nil || l.Key == nil || l.Load == nil && l.LoadMany == nil:
		return errors.New("set Client, Key, and Load or LoadMany")
	case l.TTL < time.Millisecond:
		return fmt.Errorf("TTL is %v: want at least 1ms, such as time.Hour, or cache.Forever", l.TTL)
	case l.LocalTTL < 0 || l.LocalBytes < 0:
		return errors.New("LocalTTL and LocalBytes must not be negative")
	case !(l.AuditRate >= 0 && l.AuditRate <= 1):
		return fmt.Errorf("AuditRate is %v: want 0 to 1", l.AuditRate)
	case l.Strong && (l.LocalTTL > 0 || l.Filter != ""):
		return errors.New("a Strong loader can have neither LocalTTL nor Filter, which learn of a write only after it")
	}
	return nil
}

// Get returns the value for arg, from the cache or else from Load. If there is no such row, the error is [ErrNotFound].
func (l *Loader[K, V]) Get(ctx context.Context, arg K) (value V, err error) {
	if err := l.ready(); err != nil {
		return value, err
	}
	if hit := l.localHit(arg); hit != nil {
		return hit.value, hit.err
	}
	it, err := l.newItem(arg)
	if err != nil {
		return value, err
	}
	if l.lookUp(ctx, []*item[K, V]{it}); !it.done {
		if it, err = l.fly(ctx, it); err != nil {
			return value, err
		}
	}
	return l.answer(ctx, it)
}

// GetMany returns the values of those args that have one, in a number of round
// trips that does not grow with their count. With an error, it still returns
// the values that it could get.
func (l *Loader[K, V]) GetMany(ctx context.Context, args []K) (map[K]V, error) {
	if err := l.ready(); err != nil {
		return nil, err
	}
	values, seen := make(map[K]V, len(args)), make(map[K]struct{}, len(args))
	var items []*item[K, V]
	var first error
	note := func(arg K, value V, err error) {
		if err == nil {
			values[arg] = value
		} else if first == nil && !errors.Is(err, ErrNotFound) {
			first = err
		}
	}
	for _, arg := range args {
		if _, again := seen[arg]; again {
			continue
		}
		seen[arg] = struct{}{}
		if hit := l.localHit(arg); hit != nil {
			note(arg, hit.value, hit.err)
		} else if it, err := l.newItem(arg); err != nil {
			note(arg, *new(V), err)
		} else {
			items = append(items, it)
		}
	}
	l.lookUp(ctx, items)
	for _, it := range items {
		if it.done {
			note(it.arg, it.value, it.err)
		}
	}
	misses := unfinished(items)
	if len(misses) > 0 && ctx.Err() == nil {
		done := make(chan struct{})
		go func() { // it holds leases, so it goes on if the caller leaves
			defer close(done)
			l.resolve(misses, false)
		}()
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return values, err
	}
	for _, it := range misses {
		value, err := l.answer(ctx, it)
		note(it.arg, value, err)
	}
	return values, first
}

// lookUp finishes the items that Redis has a value for.
func (l *Loader[K, V]) lookUp(ctx context.Context, items []*item[K, V]) {
	if len(items) == 0 {
		return
	}
	if l.local != nil {
		for _, it := range items {
			it.watch = l.local.tracker.watch(it.key, it.tags)
		}
	}
	l.read(ctx, items)
	var stale []*item[K, V]
	for _, it := range items {
		if !it.done {
			l.counts.misses.Add(1)
			continue
		}
		l.counts.hits.Add(1)
		if fresh := it.found.freshFor(); fresh <= 0 {
			l.counts.staleHits.Add(1)
			stale = append(stale, it)
		} else if l.local != nil {
			l.local.keep(it, fresh)
		}
		l.maybeAudit(it.arg)
	}
	if len(stale) > 0 {
		l.refreshBehind(stale)
	}
}

func (l *Loader[K, V]) answer(ctx context.Context, it *item[K, V]) (V, error) {
	if l.Fallback != nil && failed(it) {
		l.counts.fallbacks.Add(1)
		return l.Fallback(ctx, it.arg, it.err)
	}
	return it.value, it.err
}
