package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/redis/cached"
	"github.com/unstale/unstale/internal/redis/cached/deepstack"
	"github.com/unstale/unstale/internal/redis/cached/entry"
)

// A reader that waits for another's lease reads again after a pause that doubles between these.
const (
	firstPause = time.Millisecond
	lastPause  = 32 * time.Millisecond
)

var errExited = errors.New("cache: a load ended its goroutine")

// resolveShared resolves one miss together with the other readers of its key in this process.
// It fails only if ctx ends. The item may then still be in use, so the caller must not touch it.
func (l *Loader[K, V]) resolveShared(ctx context.Context, it *item[K, V]) error {
	detached := l.Client.detach(ctx)
	resolved, err := l.shared.Do(ctx, it.arg, it, l.Client.cfg.LoadTimeout, func(waited bool) {
		l.resolve(detached, []*item[K, V]{it}, waited)
	})
	if err != nil || resolved == it {
		return err
	}
	it.value = resolved.value
	it.finish(resolved.err)
	if resolved.err == nil && resolved.encoded != nil {
		// Each reader gets a value of its own.
		own := entry.Entry{Payload: resolved.encoded, Version1: resolved.isVersion1}
		if value, ok := l.decode(&own); ok {
			it.value = value
		}
	}
	return nil
}

// resolveDetached resolves misses, but returns early if ctx ends. The work goes on under detached, as it owns leases.
func (l *Loader[K, V]) resolveDetached(ctx, detached context.Context, misses []*item[K, V]) {
	done := make(chan struct{})
	deepstack.Go(func() {
		defer close(done)
		l.resolve(detached, misses, false)
	})
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// resolve finishes items that have missed, by loading them or by waiting for another's load.
// It belongs to no caller, so ctx must be detached.
func (l *Loader[K, V]) resolve(ctx context.Context, misses []*item[K, V], readAgain bool) {
	// No caller could recover a panic on this goroutine, as in the user's TTLOf or Version.
	defer func() { finishAll(misses, panicError(recover())) }()

	start := time.Now()
	if readAgain {
		l.read(ctx, misses)
	}
	pending := l.applyFilter(ctx, dropFinished(slices.Clone(misses)))
	for pause := firstPause; len(pending) > 0; pause = min(2*pause, lastPause) {
		patient := time.Since(start) < l.Client.cfg.MaxWait
		pending = l.attempt(ctx, pending, patient)
		if len(pending) == 0 {
			return
		}
		time.Sleep(pause)
		l.read(ctx, pending)
		pending = dropFinished(pending)
	}
}

// finishAll leaves no item with a zero value that looks like an answer, after a panic or a runtime.Goexit.
func finishAll[K comparable, V any](items []*item[K, V], panicked error) {
	for _, it := range items {
		if panicked != nil {
			it.finish(panicked)
		} else if !it.done {
			it.finish(errExited)
		}
	}
}

// attempt takes leases, loads, and stores, in that order. It returns the items that must be read again.
func (l *Loader[K, V]) attempt(ctx context.Context, items []*item[K, V], patient bool) []*item[K, V] {
	var toLease, toLoad, waiting []*item[K, V]
	for _, it := range items {
		switch it.key.AfterMiss(patient, l.Client.cfg.MaxWait) {
		case cached.TakeLease:
			toLease = append(toLease, it)
		case cached.Load:
			toLoad = append(toLoad, it)
		case cached.Wait:
			waiting = append(waiting, it)
		}
	}
	defer l.store.GiveBack(ctx, keysOf(items)) // in case the application's code panics before the fill
	for i, beaten := range l.store.TakeLeases(ctx, keysOf(toLease)) {
		it := toLease[i]
		switch {
		case it.key.BadTag != "":
			it.finish(fmt.Errorf("cache: the tag %q is a key that holds other data; a tag needs a key of its own", it.key.BadTag))
		case beaten:
			waiting = append(waiting, it)
		default:
			toLoad = append(toLoad, it)
		}
	}

	l.load(ctx, toLoad)

	for _, it := range l.fill(ctx, toLoad) {
		l.counts.belowFloor.Add(1)
		it.reset()
		if patient {
			waiting = append(waiting, it)
		} else {
			it.finish(fmt.Errorf("%w, for key %q", ErrBehind, it.key.Name))
		}
	}
	return waiting
}

// fill stores what the items have loaded, and returns those whose version is below their floor.
func (l *Loader[K, V]) fill(ctx context.Context, items []*item[K, V]) (behind []*item[K, V]) {
	loaded := make([]cached.Loaded, len(items))
	for i, it := range items {
		loaded[i] = l.describe(it)
	}
	if !slices.ContainsFunc(items, func(it *item[K, V]) bool { return it.awaitsFill }) {
		l.store.FillSoon(ctx, loaded)
		return nil
	}
	for i, belowFloor := range l.store.Fill(ctx, loaded) {
		if belowFloor {
			behind = append(behind, items[i])
		}
	}
	return behind
}

// describe says what a load gave, in the store's terms.
func (l *Loader[K, V]) describe(it *item[K, V]) cached.Loaded {
	loaded := cached.Loaded{Key: &it.key, Basis: it.basis}
	if l.Version != nil && it.done && it.err == nil && it.key.Reached {
		loaded.Version = l.Version(it.value)
		loaded.HasVersion = true
	}
	if !it.key.Owned() || it.failed() || (it.err == nil && it.encoded == nil) {
		return loaded
	}
	if it.err == nil && l.TTLOf != nil {
		loaded.TTL = l.TTLOf(it.value)
	}

	switch {
	case it.unstorable || loaded.TTL < 0:
		l.counts.notStored.Add(1)
	case it.err != nil:
		loaded.Kind = entry.Absent
		loaded.Payload = encodeAbsence(it.err)
	default:
		loaded.Kind = entry.Present
		loaded.Payload = it.encoded
	}
	return loaded
}
