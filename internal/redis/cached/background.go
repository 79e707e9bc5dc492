package cached

import (
	"context"
	"slices"
	"sync"

	"github.com/unstale/unstale/internal/redis/cached/deepstack"
)

// maxBackgroundFills bounds the values that wait in memory. Beyond it, callers wait for their fills.
const maxBackgroundFills = 16

// FillSoon is [Store.Fill] for a caller that needs no outcome. It may return before Redis has the values.
// A later [Store.Read] in this process waits for that, so it finds what it would have found after Fill.
func (s *Store) FillSoon(ctx context.Context, loaded []Loaded) {
	// Leases that are only given back go at once, as a caller whose load has failed may be about to exit.
	if !slices.ContainsFunc(loaded, s.stores) {
		s.Fill(ctx, loaded)
		return
	}
	var owned []Loaded
	for _, l := range loaded {
		if l.Key.Owned() {
			own := *l.Key
			l.Key.ownHead = nil // the lease is now the copy's
			l.Key = &own
			owned = append(owned, l)
		}
	}
	done, started := s.Held.startFill(owned)
	if !started {
		s.Fill(ctx, owned)
		return
	}
	deepstack.Go(func() {
		defer done()
		s.Fill(ctx, owned)
	})
}

// backgroundFills are the fills that no caller waits for.
type backgroundFills struct {
	mu sync.Mutex
	// underWay has a channel for each fill, which is closed when it ends.
	underWay []chan struct{}
	// ends has the channel of the last fill of each key that is being filled.
	ends map[string]chan struct{}
}

// start reports false if there are too many. Otherwise its caller must call done.
func (b *backgroundFills) start(loaded []Loaded) (done func(), started bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.underWay) >= maxBackgroundFills {
		return nil, false
	}
	if b.ends == nil {
		b.ends = map[string]chan struct{}{}
	}
	end := make(chan struct{})
	for _, l := range loaded {
		b.ends[l.Key.Name] = end
	}
	b.underWay = append(b.underWay, end)
	return func() { b.finish(loaded, end) }, true
}

func (b *backgroundFills) finish(loaded []Loaded, end chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range loaded {
		if b.ends[l.Key.Name] == end {
			delete(b.ends, l.Key.Name)
		}
	}
	b.underWay = slices.DeleteFunc(b.underWay, func(other chan struct{}) bool { return other == end })
	close(end)
}

// awaitThoseOf waits for the fills of any of the keys, unless ctx ends first.
func (b *backgroundFills) awaitThoseOf(ctx context.Context, keys []*Key) {
	for _, end := range b.endsOf(keys) {
		select {
		case <-end:
		case <-ctx.Done():
		}
	}
}

func (b *backgroundFills) endsOf(keys []*Key) (ends []chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range keys {
		if end, filling := b.ends[key.Name]; filling {
			ends = append(ends, end)
		}
	}
	return ends
}

// awaitAll waits for the fills that are under way now. Each ends within the timeout of a call to Redis.
func (b *backgroundFills) awaitAll() {
	b.mu.Lock()
	ends := slices.Clone(b.underWay)
	b.mu.Unlock()
	for _, end := range ends {
		<-end
	}
}
