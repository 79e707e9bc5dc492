package cache

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// stripeCount trades a megabyte against the entries that are dropped for a change to another key.
const stripeCount = 1 << 18

// tracker knows whether a key may have changed since some moment. Each key
// belongs to a counter, which moves when Redis reports a change. All counters
// stand for nothing unless the connections that bring the reports are proven alive.
type tracker struct {
	rdb redis.UniversalClient
	cfg Config

	born    time.Time
	seed    maphash.Seed
	stripes atomic.Pointer[[stripeCount]atomic.Uint32] // nil until a loader needs them
	// epoch moves whenever a report may have been missed.
	epoch        atomic.Uint64
	trustedUntil atomic.Int64

	once    sync.Once
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// watch is the state of a key's and its tags' counters. The zero watch is never unchanged.
type watch struct {
	epoch  uint64
	counts []count
}

type count struct {
	stripe *atomic.Uint32
	seen   uint32
}

func newTracker(rdb redis.UniversalClient, cfg Config) *tracker {
	t := &tracker{rdb: rdb, cfg: cfg, born: time.Now(), seed: maphash.MakeSeed()}
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.epoch.Store(1)
	return t
}

func (t *tracker) start() {
	t.once.Do(func() {
		t.stripes.Store(new([stripeCount]atomic.Uint32))
		t.running.Go(func() { t.listen(t.ctx) })
	})
}

func (t *tracker) close() {
	t.stop()
	t.once.Do(func() {}) // so that nothing starts during the wait
	t.running.Wait()
}

func (t *tracker) now() time.Duration { return time.Since(t.born) }

func (t *tracker) stripe(key string) *atomic.Uint32 {
	return &t.stripes.Load()[maphash.String(t.seed, key)%stripeCount]
}

func (t *tracker) changed(keys ...string) {
	for i := 0; i < len(keys) && t.stripes.Load() != nil; i++ {
		t.stripe(keys[i]).Add(1)
	}
}

// watch must be called before the read is sent, or a change between the read and the call would be missed.
func (t *tracker) watch(key string, tags []string) watch {
	w := watch{epoch: t.epoch.Load(), counts: make([]count, 0, 1+len(tags))}
	if int64(t.now()) >= t.trustedUntil.Load() {
		return watch{}
	}
	for i := range 1 + len(tags) {
		if i > 0 {
			key = tags[i-1]
		}
		if len(t.cfg.LocalPrefixes) > 0 && !slices.ContainsFunc(t.cfg.LocalPrefixes, func(p string) bool { return strings.HasPrefix(key, p) }) {
			return watch{}
		}
		stripe := t.stripe(key)
		w.counts = append(w.counts, count{stripe, stripe.Load()})
	}
	return w
}

func (t *tracker) unchanged(w watch, now time.Duration) bool {
	if int64(now) >= t.trustedUntil.Load() || w.epoch != t.epoch.Load() {
		return false
	}
	for _, c := range w.counts {
		if c.stripe.Load() != c.seen {
			return false
		}
	}
	return true
}

// distrust bypasses the local tiers, and clears them.
func (t *tracker) distrust() {
	t.trustedUntil.Store(0)
	t.epoch.Add(1)
}
