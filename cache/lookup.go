package cache

import (
	"context"

	"github.com/unstale/unstale/internal/redis/cached/entry"
	"github.com/unstale/unstale/internal/redis/cached/local"
)

// lookUp is a reader's first read of Redis. It keeps fresh hits in the in-process tier, and has stale ones refreshed.
func (l *Loader[K, V]) lookUp(ctx context.Context, items []*item[K, V]) {
	if len(items) == 0 {
		return
	}
	l.read(ctx, items)

	var stale []*item[K, V]
	for _, it := range items {
		l.emptyRun.note(it.key.Empty)
		if !it.done {
			l.counts.misses.Add(1)
			continue
		}
		l.counts.hits.Add(1)
		freshFor := it.key.Found.FreshFor()
		if freshFor <= 0 {
			l.counts.staleHits.Add(1)
			stale = append(stale, it)
		} else if l.local != nil {
			answer := local.Entry[V]{Value: it.value, Err: it.err}
			l.local.Keep(it.arg, answer, it.key.Watch, it.localBytes(), freshFor)
		}
		l.maybeAudit(it.arg)
	}
	if len(stale) > 0 {
		l.refreshInBackground(l.Client.detach(ctx), stale)
	}
}

// read finishes the items for which Redis has a valid value or absence.
func (l *Loader[K, V]) read(ctx context.Context, items []*item[K, V]) {
	if l.Client.bypass.Load() {
		for _, it := range items {
			it.key.Forget()
		}
		return
	}
	l.store.Read(ctx, keysOf(items))
	for _, it := range items {
		switch it.key.Found.Kind {
		case entry.Absent:
			it.finish(decodeAbsence(it.key.Found.Payload))
		case entry.Present:
			l.decodeFound(it)
		}
	}
}

// decodeFound makes a miss of a value that does not decode, or that has outlived a TTL of its own.
func (l *Loader[K, V]) decodeFound(it *item[K, V]) {
	found := &it.key.Found
	value, ok := l.decode(found)
	if !ok || l.hasRunOut(found, value) {
		*found = entry.Entry{}
		return
	}
	it.done = true
	it.value = value
	it.encoded = found.Payload
	it.isVersion1 = found.Version1
}

// hasRunOut covers an entry that Redis keeps for longer than this loader would have asked.
func (l *Loader[K, V]) hasRunOut(found *entry.Entry, value V) bool {
	return l.TTLOf != nil && l.StaleFor <= 0 && found.FreshFor() <= 0 && l.TTLOf(value) != 0
}

// localBytes is about what the item costs in the in-process tier.
func (it *item[K, V]) localBytes() int {
	const bytesPerWatchedKey = 16
	return len(it.key.Name) + len(it.encoded) + bytesPerWatchedKey*len(it.key.Found.Dependencies)
}
