package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A reader looks at another's lease again after a pause that doubles between these.
const (
	firstPause = time.Millisecond
	lastPause  = 32 * time.Millisecond
)

var errExited = errors.New("cache: a load ended its goroutine")

// resolve finishes items that have missed, reading them again first if they have waited since.
// It belongs to no caller, so none can cancel it.
func (l *Loader[K, V]) resolve(all []*item[K, V], waited bool) {
	ctx, maxWait := context.Background(), l.Client.cfg.MaxWait
	defer func() { // a panic here, in the user's TTLOf or Version say, could not be recovered by any caller
		panicked := recovered(recover())
		for _, it := range all {
			if panicked != nil || !it.done {
				it.done, it.err = true, cmp.Or(panicked, errExited)
			}
		}
	}()
	start := time.Now()
	if waited {
		l.read(ctx, all)
	}
	items := l.sift(ctx, unfinished(slices.Clone(all)))
	for pause := firstPause; len(items) > 0; pause = min(2*pause, lastPause) {
		patient := time.Since(start) < maxWait
		var free, load, waiting []*item[K, V]
		for _, it := range items {
			switch {
			case it.queued == 1 && patient: // a burst of readers must not send itself to the database
				waiting = append(waiting, it)
			case !it.reached || !patient:
				load = append(load, it)
			case it.found.kind != lease:
				free = append(free, it)
			case time.Since(time.UnixMilli(it.found.at)) < maxWait:
				waiting = append(waiting, it)
			default: // its holder has had the time that anyone waits, and may be dead
				load = append(load, it)
			}
		}
		leased, beaten := l.takeLeases(ctx, free)
		load = append(load, leased...)
		l.load(load)
		for _, it := range l.fill(ctx, load) {
			l.counts.belowFloor.Add(1)
			*it = item[K, V]{arg: it.arg, key: it.key, tags: it.tags, done: !patient}
			if waiting = append(waiting, it); !patient {
				it.err = fmt.Errorf("%w, for key %q", ErrBehind, it.key)
			}
		}
		if items = unfinished(append(waiting, beaten...)); len(items) == 0 {
			return
		}
		time.Sleep(pause)
		l.read(ctx, items)
		items = unfinished(items)
	}
}
