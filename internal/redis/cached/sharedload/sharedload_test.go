package sharedload

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const timeout = 10 * time.Second

// span is when a load began, counted from the start of the test.
type span struct{ began time.Duration }

func TestReaderGetsOnlyALoadThatBeganAfterItCame(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name     string
		loadTime time.Duration
		arrivals []time.Duration
		// began is when the load that each reader gets began.
		began []time.Duration
	}{
		{"alone", 10 * ms, []time.Duration{0, 50 * ms}, []time.Duration{0, 50 * ms}},
		{"latecomers share the next load", 10 * ms, []time.Duration{0, ms, 2 * ms}, []time.Duration{0, 10 * ms, 10 * ms}},
		{"a slow load is waited for briefly", time.Second, []time.Duration{0, ms}, []time.Duration{0, ms + spacing}},
		{
			"a third load waits for the first", time.Second,
			[]time.Duration{0, ms, 200 * ms, 300 * ms},
			[]time.Duration{0, ms + spacing, time.Second + spacing, time.Second + spacing},
		},
		{
			"but not past the timeout", time.Hour,
			[]time.Duration{0, ms, 200 * ms},
			[]time.Duration{0, ms + spacing, 200*ms + timeout + spacing},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var group Group[string, *span]
				var readers sync.WaitGroup
				start := time.Now()
				got := make([]time.Duration, len(c.arrivals))
				for i, arrival := range c.arrivals {
					readers.Go(func() {
						time.Sleep(arrival)
						own := &span{}
						result, _ := group.Do(t.Context(), "key", own, timeout, func(waited bool) {
							own.began = time.Since(start)
							if waited != (own.began > arrival) {
								t.Errorf("reader %d: waited is %v", i, waited)
							}
							time.Sleep(c.loadTime)
						})
						got[i] = result.began
					})
				}
				readers.Wait()
				if !slices.Equal(got, c.began) {
					t.Errorf("the loads began at %v, want %v", got, c.began)
				}
				if len(group.newest) > 0 {
					t.Error("a finished load is still remembered")
				}
			})
		})
	}
}

func TestLoadGoesOnAfterItsReaderLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string, int]
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		finished := make(chan struct{})
		_, err := group.Do(ctx, "key", 1, timeout, func(bool) {
			time.Sleep(time.Second)
			close(finished)
		})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		<-finished

		_, err = group.Do(ctx, "key", 1, timeout, func(bool) { t.Error("a load began for a reader that had left") })
		if err == nil {
			t.Error("the reader that had left got a result")
		}
	})
}

func TestLoadThatEndsItsGoroutineReleasesItsReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string, int]
		if got, err := group.Do(t.Context(), "key", 7, timeout, func(bool) { runtime.Goexit() }); got != 7 || err != nil {
			t.Errorf("got %d and %v", got, err)
		}
	})
}

func TestALoadForAnIdleKeyIsNeitherStartedBesideAnotherNorJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string, string]
		release := make(chan struct{})
		go func() { _ = group.DoIfIdle(t.Context(), "key", func() { <-release }) }()
		synctest.Wait()

		if err := group.DoIfIdle(t.Context(), "key", func() { t.Error("it began beside another load") }); err != nil {
			t.Error(err)
		}
		time.AfterFunc(time.Millisecond, func() { close(release) })
		if got, err := group.Do(t.Context(), "key", "own", timeout, func(bool) {}); got != "own" || err != nil {
			t.Errorf("a reader got %q, %v", got, err)
		}
	})
}
