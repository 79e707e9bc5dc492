package cachefake

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"

	"github.com/unstale/unstale/cache"
	"github.com/unstale/unstale/internal/redis/cached/entry"
	"github.com/unstale/unstale/setup"
)

// app is one process of an application.
type app struct {
	*testing.T
	redis  *miniredis.Miniredis
	client *cache.Client
}

func newApp(t *testing.T) app { return app{T: t, redis: miniredis.RunT(t)}.another(0) }

// another returns a further process on the same Redis.
func (a app) another(maxLoads int) app { return a.anotherWaiting(patience, maxLoads) }

const patience = 2 * time.Minute

func (a app) anotherWaiting(maxWait time.Duration, maxLoads int, hooks ...redis.Hook) app {
	rdb := redis.NewClient(&redis.Options{Addr: a.redis.Addr()})
	a.Cleanup(func() { _ = rdb.Close() })
	for _, hook := range hooks {
		rdb.AddHook(hook)
	}
	client, err := cache.New(rdb, cache.Config{
		Timeout: patience, MaxWait: maxWait, LoadTimeout: patience, MaxLoads: maxLoads,
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		a.Fatal(err)
	}
	a.client = client
	return a
}

// soon is a context that ends long before the app's patience, so that a stall fails the test.
func (a app) soon() context.Context {
	ctx, cancel := context.WithTimeout(a.Context(), 30*time.Second)
	a.Cleanup(cancel)
	return ctx
}

func loaderOf[K comparable, V any](a app, name string, load func(context.Context, K) (V, error)) *cache.Loader[K, V] {
	key := func(arg K) string { return fmt.Sprint(name, ":", arg) }
	return &cache.Loader[K, V]{Client: a.client, TTL: time.Hour, Key: key, Load: load}
}

func giving[K comparable, V any](a app, value V) *cache.Loader[K, V] {
	return loaderOf(a, "row", func(context.Context, K) (V, error) { return value, nil })
}

// wantTwice reads twice, and checks both values and the loads so far.
func wantTwice[K comparable, V any](a app, l *cache.Loader[K, V], arg K, want V, loads uint64) {
	a.Helper()
	for range 2 {
		if got, err := l.Get(a.soon(), arg); err != nil || !reflect.DeepEqual(got, want) {
			a.Fatalf("%v: got %+v and %v, want %+v", arg, got, err, want)
		}
	}
	if got := l.Stats(); got.Loads != loads {
		a.Fatalf("%v: got %+v, want %d loads", arg, got, loads)
	}
}

// age makes the entry in a key older.
func (a app) age(key string, by time.Duration) {
	data, _ := a.redis.Get(key)
	e := entry.Parse([]byte(data))
	e.Millis -= by.Milliseconds()
	e.StoredMillis -= by.Milliseconds()
	_ = a.redis.Set(key, string(e.Encode()))
}

func TestHitGivesWhatLoadReturned(t *testing.T) {
	type user struct {
		Password string   `json:"-" cache:"keep"`
		Roles    []string `json:",omitempty"`
		Extra    map[string]any
	}
	a := newApp(t)
	want := user{"hash\xff", []string{}, map[string]any{"id": int64(1<<53 + 1)}}
	wantTwice(a, giving[int](a, want), 1, want, 1)
}

func TestTypeThatWouldLoseAFieldIsRefusedUnlessItHasACodec(t *testing.T) {
	type user struct {
		Password string `json:"-"`
	}
	a := newApp(t)
	_, err := giving[int](a, user{}).Get(t.Context(), 1)
	if _, ok := errors.AsType[*setup.Error](err); !ok || !strings.Contains(err.Error(), "user.Password") {
		t.Errorf("got %v", err)
	}
	l := giving[int](a, user{})
	l.Codec = jsonCodec[user]{}
	wantTwice(a, l, 1, user{}, 1)
}

type jsonCodec[V any] struct{}

func (jsonCodec[V]) Encode(value V) ([]byte, error) { return json.Marshal(value) }
func (jsonCodec[V]) Decode(data []byte) (value V, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

type (
	before struct{ Name string }
	after  struct{ Name, Plan string }
)

func TestEntryOfAnotherTypeIsAMissAndIsReplacedOnlyOnceItIsOld(t *testing.T) {
	a := newApp(t)
	old, changed := giving[int](a, before{"ann"}), giving[int](a, after{"ann", "pro"})
	wantTwice(a, old, 1, before{"ann"}, 1)
	wantTwice(a, changed, 1, after{"ann", "pro"}, 2)
	wantTwice(a, old, 1, before{"ann"}, 1)
	a.age("row:1", 31*time.Second)
	wantTwice(a, changed, 1, after{"ann", "pro"}, 3)
}

func TestOwnCodecIsGivenTheEntriesOfEarlierTypes(t *testing.T) {
	a := newApp(t)
	old, changed := giving[int](a, before{"ann"}), giving[int](a, after{"ann", "pro"})
	old.Codec, changed.Codec = jsonCodec[before]{}, jsonCodec[after]{}
	wantTwice(a, old, 1, before{"ann"}, 1)
	wantTwice(a, changed, 1, after{Name: "ann"}, 0)
}

func TestVersion1EntryIsServedOnlyIfItIsWholeOrUnderACodec(t *testing.T) {
	a := newApp(t)
	_ = a.redis.Set("row:1", "\xc1Vtoken001"+string(make([]byte, 16))+`{"Name":"stored"}`)
	wantTwice(a, giving[int](a, before{"loaded"}), 1, before{"stored"}, 0)
	withCodec := giving[int](a, after{})
	withCodec.Codec = jsonCodec[after]{}
	wantTwice(a, withCodec, 1, after{Name: "stored"}, 0)
	wantTwice(a, giving[int](a, after{"loaded", "pro"}), 1, after{"loaded", "pro"}, 1)
}

func TestDriversAbsenceIsCachedAndStillMatches(t *testing.T) {
	for _, cause := range []error{gorm.ErrRecordNotFound, sql.ErrNoRows} {
		a := newApp(t)
		l := loaderOf(a, "row", func(context.Context, int) (int, error) { return 0, fmt.Errorf("query: %w", cause) })
		for range 2 {
			_, err := l.Get(t.Context(), 1)
			matchesBoth := errors.Is(err, gorm.ErrRecordNotFound) && errors.Is(err, sql.ErrNoRows)
			if !errors.Is(err, cache.ErrNotFound) || !errors.Is(err, cause) || matchesBoth {
				t.Errorf("%v: got %v", cause, err)
			}
		}
		if got, want := l.Stats(), (cache.Stats{Hits: 1, Misses: 1, Loads: 1}); got != want {
			t.Errorf("%v: got %+v", cause, got)
		}

		l.LoadMany = func(context.Context, []int) (map[int]int, error) { return nil, cause }
		if _, err := l.GetMany(t.Context(), []int{2, 3}); err == nil || a.redis.Exists("row:2") {
			t.Errorf("%v: a batch that names no row gave %v", cause, err)
		}
	}
}

func TestValueIsNeverServedPastATTLOfItsOwn(t *testing.T) {
	a := newApp(t)
	l := loaderOf(a, "row", func(_ context.Context, ttl time.Duration) (time.Duration, error) { return ttl, nil })
	l.TTLOf = func(ttl time.Duration) time.Duration { return ttl }
	wantTwice(a, l, -time.Second, -time.Second, 2)
	wantTwice(a, l, time.Minute, time.Minute, 3)
	if kept := a.redis.TTL("row:1m0s"); kept > time.Minute || a.redis.Exists("row:-1s") {
		t.Errorf("Redis keeps it for %v, and has %v", kept, a.redis.Keys())
	}
	a.age("row:1m0s", 90*time.Second)
	wantTwice(a, l, time.Minute, time.Minute, 4)
	if got := l.Stats(); got.StaleHits > 0 || got.NotStored != 2 {
		t.Errorf("got %+v", got)
	}
}

type (
	token struct {
		ID   int
		Text string `cache:"omit"`
	}
	keyedToken struct{ Key string }
)

func (k *keyedToken) CacheKeys() []string { return []string{"other", strings.TrimPrefix(k.Key, "x")} }

func isStored[K comparable, V any](t *testing.T, arg K, row V, changes ...func(*cache.Loader[K, V])) bool {
	a := newApp(t)
	l := giving[K](a, row)
	for _, change := range changes {
		change(l)
	}
	if _, err := l.Get(t.Context(), arg); err != nil {
		t.Fatal(err)
	}
	a.client.Flush()
	return len(a.redis.Keys()) > 0
}

func TestRowIsNotStoredUnderAnotherSpellingOfItsKey(t *testing.T) {
	type login struct {
		tenant int
		name   string
	}
	type nullable struct{ Email sql.NullString }
	lowering := func(l *cache.Loader[string, token]) { l.Key = strings.ToLower }
	for name, c := range map[string]struct{ got, want bool }{
		"the same":              {isStored(t, "ABC", token{Text: "ABC"}), true},
		"no such field":         {isStored(t, "abc", token{Text: "other"}), true},
		"another case":          {isStored(t, "abc", token{Text: "ABC"}), false},
		"an accent":             {isStored(t, "jose", &token{Text: "José"}), false},
		"a space at the end":    {isStored(t, "abc ", token{Text: "abc"}), false},
		"a number":              {isStored(t, "007", token{ID: 7}), false},
		"the same number":       {isStored(t, "7", token{ID: 7}), true},
		"an embedded field":     {isStored(t, "abc", struct{ token }{token{Text: "ABC"}}), false},
		"a nullable field":      {isStored(t, "a@b", nullable{sql.NullString{String: "A@b", Valid: true}}), false},
		"a part of an argument": {isStored(t, login{1, "abc"}, token{Text: "ABC"}), false},
		"a Key that folds":      {isStored(t, "abc", token{Text: "ABC"}, lowering), true},
		"other CacheKeys":       {isStored(t, "abc", keyedToken{"xrow:ABC"}), false},
		"the same CacheKeys":    {isStored(t, "abc", keyedToken{"xrow:abc"}), true},
		"a nil row":             {isStored(t, "abc", (*keyedToken)(nil)), true},
	} {
		if c.got != c.want {
			t.Errorf("%s: stored is %v", name, c.got)
		}
	}
}

func TestTagThatNamesOtherDataIsAnErrorAndOverwritesNothing(t *testing.T) {
	a := newApp(t)
	a.redis.HSet("cart", "item", "tea")
	l := giving[int](a, 1)
	l.Tags = func(int) []string { return []string{"cart"} }
	if _, err := l.Get(t.Context(), 1); err == nil || !strings.Contains(err.Error(), `"cart"`) {
		t.Errorf("got %v", err)
	}
	if a.redis.HGet("cart", "item") != "tea" || a.redis.TTL("cart") != 0 || len(a.redis.Keys()) != 1 {
		t.Errorf("Redis has %s", a.redis.Dump())
	}
}

func TestCloseGivesUpOnlyItsOwnLeases(t *testing.T) {
	a := newApp(t)
	other := a.another(0)
	loading, finish := make(chan bool), make(chan bool)
	slow := func(context.Context, int) (int, error) {
		loading <- true
		<-finish
		return 1, nil
	}
	var reads sync.WaitGroup
	start := func(in app, id int) {
		reads.Go(func() { _, _ = loaderOf(in, "row", slow).Get(t.Context(), id) })
		<-loading
	}
	start(a, 1)
	start(a, 2)
	a.redis.Del("row:2")
	start(other, 2)

	a.client.Close()
	start(a, 3)
	if got := a.redis.Keys(); !reflect.DeepEqual(got, []string{"row:2"}) {
		t.Errorf("the leases are %v", got)
	}
	close(finish)
	reads.Wait()
	wantTwice(other, giving[int](other, 2), 1, 2, 1)
}
