package cache

import (
	"context"
	"sync/atomic"
)

// coldAfter is how many keys in a row must have been empty before the next is expected to be so too.
// A cache in which half the reads are hits gets there about once in 130,000 reads.
const coldAfter = 16

// emptyRun counts the keys that Redis has just been found to lack, one after another.
type emptyRun struct{ length atomic.Int32 }

func (r *emptyRun) isLong() bool { return r.length.Load() >= coldAfter }

// note writes only what changes, so that concurrent hits do not contend.
func (r *emptyRun) note(empty bool) {
	switch {
	case empty && !r.isLong():
		r.length.Add(1)
	case !empty && r.length.Load() != 0:
		r.length.Store(0)
	}
}

// expectsMiss is true while the cache is cold, or a job walks through rows that nobody has read.
// A filter must be asked before a lease is taken.
func (l *Loader[K, V]) expectsMiss() bool {
	return l.emptyRun.isLong() && l.Filter == "" && !l.Client.bypass.Load()
}

// resolveIfEmpty saves a miss one round trip: it asks for the lease without reading the key first.
// If the key turns out to hold anything, the item stays unfinished, and must be read as usual.
//
// It fails only if ctx ends. The item may then still be in use, so the caller must not touch it.
func (l *Loader[K, V]) resolveIfEmpty(ctx context.Context, it *item[K, V]) error {
	detached := l.Client.detach(ctx)
	return l.shared.DoIfIdle(ctx, it.arg, func() {
		missed := l.store.LeaseUnread(detached, &it.key)
		l.emptyRun.note(it.key.Empty)
		if !missed {
			it.reset()
			return
		}
		l.counts.misses.Add(1)
		l.resolve(detached, []*item[K, V]{it}, false)
	})
}
