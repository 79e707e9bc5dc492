package cache

import (
	"math"
	"time"

	"github.com/maypok86/otter/v2"
)

// localOverhead is what an entry costs beyond its value.
const localOverhead = 160

// localTier keeps decoded values in this process. Nothing is removed from it on
// a change: an entry is just no longer served once its watch has seen one.
type localTier[K comparable, V any] struct {
	tracker *tracker
	ttl     time.Duration
	entries *otter.Cache[K, *localEntry[V]]
}

type localEntry[V any] struct {
	value  V
	err    error
	watch  watch
	until  time.Duration // on the tracker's clock
	weight uint32
}

func newLocalTier[K comparable, V any](t *tracker, ttl time.Duration, maxBytes int64) *localTier[K, V] {
	t.start()
	return &localTier[K, V]{t, ttl, otter.Must(&otter.Options[K, *localEntry[V]]{
		MaximumWeight: uint64(maxBytes),
		Weigher:       func(_ K, e *localEntry[V]) uint32 { return e.weight },
	})}
}

func (l *Loader[K, V]) localHit(arg K) *localEntry[V] {
	if l.local == nil || l.Client.bypass.Load() {
		return nil
	}
	e, ok := l.local.entries.GetIfPresent(arg)
	if !ok {
		return nil
	}
	if now := l.local.tracker.now(); now >= e.until || !l.local.tracker.unchanged(e.watch, now) {
		return nil
	}
	l.counts.localHits.Add(1)
	l.maybeAudit(arg)
	return e
}

// keep takes a value that Redis has just given, under a watch from before it was asked.
func (t *localTier[K, V]) keep(it *item[K, V], fresh time.Duration) {
	if now := t.tracker.now(); t.tracker.unchanged(it.watch, now) {
		weight := uint32(min(len(it.encoded)+len(it.key)+localOverhead, math.MaxInt32))
		t.entries.Set(it.arg, &localEntry[V]{it.value, it.err, it.watch, now + min(t.ttl, fresh, Forever-now), weight})
	}
}
