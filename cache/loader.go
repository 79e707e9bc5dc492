package cache

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/redis/cached"
	"github.com/unstale/unstale/internal/redis/cached/local"
	"github.com/unstale/unstale/internal/redis/cached/sharedload"
	"github.com/unstale/unstale/internal/redis/cached/whole"
)

const defaultLocalBytes = 64 << 20

// Forever is the TTL of a value that stays until it is invalidated or evicted.
const Forever time.Duration = cached.Forever

// Loader reads one family of keys. Client, TTL, Key, and Load or LoadMany are
// required; every other defence costs nothing until it is set. Do not change or
// copy a Loader after its first use. It is safe for concurrent use.
type Loader[K comparable, V any] struct {
	// Client is shared by all the loaders of a process.
	Client *Client
	// TTL is how long a value is fresh, less up to a tenth so that keys do not expire together.
	TTL time.Duration
	// Key returns the Redis key exactly as it is stored, and as writers invalidate it.
	// It must depend on the argument alone, so what differs by tenant or by user belongs in the argument.
	// The key stores a lease or a header too, so do not read it with a plain GET.
	Key func(K) string
	// Load reads the database, and returns [ErrNotFound] if there is no such row.
	// Its context has none of the caller's values, and so not the caller's transaction.
	// Other readers share the result, so it must not be an old snapshot or an uncommitted row.
	// If it passes its context to another loader's Get or GetMany, the value depends on what that returns.
	Load func(context.Context, K) (V, error)
	// LoadMany reads many rows in one query, and leaves out those that do not exist.
	LoadMany func(context.Context, []K) (map[K]V, error)
	// Codec, by default, gives back the value that Load returned. It refuses a type with a field that is
	// unexported or tagged `json:"-"`, until that field is tagged `cache:"omit"` or, if exported, `cache:"keep"`.
	Codec Codec[V]
	// Name is for metrics, spans and logs. The default is the type of the values.
	Name string

	// TTLOf, if set, gives each value a TTL of its own, or [Forever]. Zero means TTL.
	// A value whose TTL is negative is not stored.
	TTLOf func(V) time.Duration
	// StaleFor is how long past its TTL a value is served while one reader refreshes it.
	// An invalidated value is never served. Negative turns it off.
	// The default is TTL, but a value with a TTL of its own is then not served past that.
	StaleFor time.Duration
	// NotFoundTTL is how long absence is cached. The default is 30 s, or TTL if that is less. Negative turns it off.
	NotFoundTTL time.Duration
	// Valid, if set, turns away arguments that can name no row, with [ErrNotFound].
	Valid func(K) bool
	// Filter, if set, is the prefix of all the family's keys, and turns on its Bloom filter. See [Loader.KeepFilter].
	Filter string
	// Tags returns further Redis keys, exactly as stored. Invalidating any of them invalidates the value.
	Tags func(K) []string
	// Fallback, if set, answers when a load fails or is refused. Its answer is not cached.
	Fallback func(ctx context.Context, arg K, cause error) (V, error)

	// LocalTTL, if set, keeps values in this process for so long, or until Redis
	// reports a change. Readers then share a value, and must not change it.
	LocalTTL time.Duration
	// LocalBytes bounds that tier, by the values' encoded size. The default is 64 MiB.
	LocalBytes int64

	// Version, if set, returns a row's version, and turns on floors. See [Loader.Raise].
	Version func(V) uint64
	// Strong makes reads linearizable with the writes that go through [Loader.Write].
	Strong bool
	// AuditRate is the share of hits, from 0 to 1, to compare with the database. See [Stats.Mismatches].
	AuditRate float64

	// The first use sets these.
	once    sync.Once
	invalid error
	codec   Codec[V]
	oldJSON *whole.JSONReader[V] // nil with the application's own Codec
	// argTexts are the indexes of the text in an argument.
	argTexts [][]int
	store    *cached.Store
	local    *local.Tier[K, V] // nil without LocalTTL

	shared     sharedload.Group[K, *item[K, V]]
	refreshing sync.Map // the names of the keys that are being refreshed in the background
	emptyRun   emptyRun
	auditing   atomic.Int32
	filterPlan atomic.Pointer[filterPlan[K]]
	counts     counters
}

// Check returns the mistake in the Loader, if there is one. Call it at start-up to learn of that before the first read.
// It counts as the first use.
func (l *Loader[K, V]) Check() error { return l.ready() }

// ready prepares the Loader on its first use, and returns the mistake in it, if there is one.
func (l *Loader[K, V]) ready() error {
	l.once.Do(func() {
		l.invalid = l.validate()
		if l.invalid == nil {
			l.invalid = l.prepare()
		}
	})
	return l.invalid
}

func (l *Loader[K, V]) prepare() error {
	fingerprint, err := l.chooseCodec()
	if err != nil {
		return err
	}
	l.argTexts = textIndexes(reflect.TypeFor[K]())
	l.store = &cached.Store{
		Redis:       l.Client.redis,
		Lifetimes:   cached.Lifetimes{TTL: l.TTL, StaleFor: l.StaleFor, NotFoundTTL: l.NotFoundTTL},
		LoadTimeout: l.Client.cfg.LoadTimeout,
		CheckHolds:  l.Strong,
		CheckFloors: l.Version != nil,
		Fingerprint: fingerprint,
		Held:        &l.Client.held,
		Faults:      &l.counts.faults,
	}
	if l.LocalTTL > 0 {
		maxBytes := l.LocalBytes
		if maxBytes == 0 {
			maxBytes = defaultLocalBytes
		}
		l.Client.tracker.Start()
		l.local = local.NewTier[K, V](l.Client.tracker, l.LocalTTL, maxBytes)
		l.store.Tracker = l.Client.tracker
	}
	return nil
}
