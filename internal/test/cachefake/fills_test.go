package cachefake

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/cache"
	"github.com/unstale/unstale/internal/redis/cached/entry"
	"github.com/unstale/unstale/retry"
)

// heldFill is a go-redis hook. It holds back the first scripts that follow a load.
type heldFill struct {
	loaded       atomic.Bool
	held, passes chan struct{}
}

func (*heldFill) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*heldFill) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h *heldFill) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() == "evalsha" && h.loaded.Swap(false) {
			close(h.held)
			<-h.passes
		}
		return next(ctx, cmds)
	}
}

// slowFill has a loader whose first fill waits until it is released.
type slowFill struct {
	app
	rows    *cache.Loader[int, int]
	version atomic.Int64
	held    chan struct{}
	release func()
}

func newSlowFill(t *testing.T) *slowFill {
	hook := &heldFill{held: make(chan struct{}), passes: make(chan struct{})}
	f := &slowFill{app: app{T: t, redis: miniredis.RunT(t)}, held: hook.held}
	f.release = sync.OnceFunc(func() { close(hook.passes) })
	t.Cleanup(f.release)
	f.app = f.anotherWaiting(patience, 0, hook)
	first := sync.OnceFunc(func() { hook.loaded.Store(true) })
	f.version.Store(1)
	f.rows = loaderOf(f.app, "row", func(context.Context, int) (int, error) {
		first()
		return int(f.version.Load()), nil
	})
	return f
}

func (f *slowFill) want(version int) {
	f.Helper()
	if got, err := f.rows.Get(f.soon(), 1); got != version || err != nil {
		f.Errorf("got %d and %v, want %d", got, err, version)
	}
}

func (f *slowFill) hasValue() bool {
	data, _ := f.redis.Get("row:1")
	return entry.Parse([]byte(data)).Kind == entry.Present
}

// requireWaits checks that the call returns only once the fill has been made.
func (f *slowFill) requireWaits(call func()) {
	var calling sync.WaitGroup
	calling.Go(func() {
		call()
		if !f.hasValue() {
			f.Error("it returned before the value was stored")
		}
	})
	<-f.held
	retry.Sleep(f.Context(), 20*time.Millisecond) // gives a call that does not wait the time to show it
	f.release()
	calling.Wait()
}

func TestADeleteCancelsAFillThatItsReaderHasLeftBehind(t *testing.T) {
	f := newSlowFill(t)
	f.want(1)
	<-f.held
	f.version.Store(2)
	f.redis.Del("row:1")
	f.release()
	f.want(2)
}

func TestThoseWhoNeedAFillWaitForIt(t *testing.T) {
	afterARead := map[string]func(*slowFill){
		"Flush": func(f *slowFill) { f.client.Flush() },
		"Close": func(f *slowFill) { f.client.Close() },
		"the next read": func(f *slowFill) {
			f.want(1)
			if stats := f.rows.Stats(); stats.Hits != 1 {
				f.Errorf("it was no hit: %+v", stats)
			}
		},
	}
	for name, call := range afterARead {
		t.Run(name, func(t *testing.T) {
			f := newSlowFill(t)
			f.want(1)
			<-f.held
			f.requireWaits(func() { call(f) })
		})
	}

	reads := map[string]func(*slowFill){
		"Strong": func(f *slowFill) {
			f.rows.Strong = true
			f.want(1)
		},
		"Version": func(f *slowFill) {
			f.rows.Version = func(version int) uint64 { return uint64(version) }
			f.want(1)
		},
		"Refresh":       func(f *slowFill) { _ = f.rows.Refresh(f.soon(), []int{1}, 0) },
		"a nested read": func(f *slowFill) { _, _ = loaderOf(f.app, "page", f.rows.Get).Get(f.soon(), 1) },
	}
	for name, read := range reads {
		t.Run(name, func(t *testing.T) {
			f := newSlowFill(t)
			f.requireWaits(func() { read(f) })
		})
	}
}
