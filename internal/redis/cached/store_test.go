package cached

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/redis/cached/breaker"
	"github.com/unstale/unstale/internal/redis/cached/cachedtest"
	"github.com/unstale/unstale/internal/redis/cached/entry"
)

// These tests give Redis's replies. The scripts themselves run in internal/test/cachefake and internal/test/cache.

const full = cachedtest.Refusal("OOM command not allowed")

// replies has the reply or the error for each command, by its name or by its first key. The default is nil.
type replies map[string]any

// newStore also returns the arguments of each command that the store sends.
func newStore(t *testing.T, r replies) (*Store, *[][]any) {
	var sent [][]any
	rdb := cachedtest.NewClient(t, func(_ context.Context, cmd redis.Cmder) (any, error) {
		sent = append(sent, cmd.Args())
		key := cmd.Args()[1]
		if cmd.Name() == "evalsha" {
			key = cmd.Args()[3]
		}
		reply, ok := r[cmd.Name()]
		if !ok {
			reply = r[key.(string)]
		}
		switch reply := reply.(type) {
		case nil:
			return nil, redis.Nil
		case error:
			return nil, reply
		case int:
			return int64(reply), nil
		}
		return reply, nil
	})
	return &Store{
		Redis:       breaker.New(rdb, time.Minute, slog.New(slog.DiscardHandler)),
		Lifetimes:   Lifetimes{TTL: time.Hour},
		LoadTimeout: time.Second,
		Held:        &Held{},
		Faults:      &Faults{},
	}, &sent
}

func taggedKey() *Key { return &Key{Name: "key", Tags: []string{"tag"}} }

func TestReadFindsOnlyWhatIsValidUnderItsTags(t *testing.T) {
	value := string(entry.Entry{Kind: entry.Present, Stamp: xxhash.Sum64String("token")}.Encode())
	type outcome struct {
		reached         bool
		found           entry.Kind
		errors, corrupt uint64
	}
	for _, c := range []struct {
		name    string
		replies replies
		want    outcome
	}{
		{"a value", replies{"key": value, "tag": "token"}, outcome{reached: true, found: entry.Present}},
		{"its tag is gone", replies{"key": value}, outcome{reached: true}},
		{"its tag is new", replies{"key": value, "tag": "other"}, outcome{reached: true}},
		{"no key", replies{}, outcome{reached: true}},
		{"foreign text", replies{"key": "hello"}, outcome{reached: true, corrupt: 1}},
		{"another type", replies{"key": cachedtest.Refusal("WRONGTYPE no")}, outcome{reached: true, corrupt: 1}},
		{"a refusal", replies{"key": cachedtest.Refusal("LOADING")}, outcome{errors: 1}},
		{"no answer", replies{"key": io.EOF}, outcome{errors: 1}},
	} {
		store, _ := newStore(t, c.replies)
		key := taggedKey()
		key.Found.Kind = entry.Lease // from an earlier read
		store.Read(t.Context(), []*Key{key})
		got := outcome{key.Reached, key.Found.Kind, store.Faults.RedisErrors.Load(), store.Faults.Corrupt.Load()}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestKeyIsOwnedOnlyIfItsTagsAndItsScriptSucceed(t *testing.T) {
	for _, c := range []struct {
		name                    string
		replies                 replies
		owned, beaten, unstored bool
	}{
		{name: "won", replies: replies{"tag": "token", "key": won}, owned: true},
		{name: "lost", replies: replies{"tag": "token", "key": lost}, beaten: true},
		{name: "held", replies: replies{"tag": "token", "key": refused}},
		{name: "Redis is full", replies: replies{"tag": "token", "key": full}, unstored: true},
		{name: "no answer", replies: replies{"tag": "token", "key": io.EOF}, unstored: true},
		{name: "the tag is refused", replies: replies{"tag": full, "key": won}, unstored: true},
		{name: "no answer for the tag", replies: replies{"tag": io.EOF, "key": won}, unstored: true},
	} {
		store, _ := newStore(t, c.replies)
		key := taggedKey()
		beaten := store.TakeLeases(t.Context(), []*Key{key})
		if key.Owned() != c.owned || beaten[0] != c.beaten || key.Unstored != c.unstored {
			t.Errorf("%s: the lease left %+v, and beaten is %v", c.name, key, beaten)
		}

		key = taggedKey()
		err := store.Claim(t.Context(), []*Key{key})
		wantErr, _ := c.replies["key"].(error)
		if key.Owned() != c.owned || !errors.Is(err, wantErr) {
			t.Errorf("%s: the claim left %+v and %v", c.name, key, err)
		}
	}
}

func TestFillSendsAnEntryOnlyForAnOwnedKey(t *testing.T) {
	for _, c := range []struct {
		name     string
		owned    bool
		loaded   Loaded
		commands int
		entry    entry.Kind
	}{
		{"a value", true, Loaded{Kind: entry.Present}, 1, entry.Present},
		{"an absence", true, Loaded{Kind: entry.Absent}, 1, entry.Absent},
		{"a failed load gives the lease back", true, Loaded{}, 1, entry.Nothing},
		{"a longer TTL extends the tag", true, Loaded{Kind: entry.Present, TTL: 9 * time.Hour}, 2, entry.Present},
		{"so does no expiry", true, Loaded{Kind: entry.Present, TTL: Forever}, 2, entry.Present},
		{"no lease", false, Loaded{Kind: entry.Present}, 0, entry.Nothing},
		{"no lease, but a version to check", false, Loaded{Kind: entry.Present, HasVersion: true}, 1, entry.Nothing},
	} {
		store, sent := newStore(t, replies{"key": won, "tag": "token"})
		c.loaded.Key = taggedKey()
		if c.owned {
			c.loaded.Key.ownHead = []byte("head")
		}
		store.Fill(t.Context(), []Loaded{c.loaded})
		if len(*sent) != c.commands || c.loaded.Key.Owned() {
			t.Errorf("%s: sent %q, and left %+v", c.name, *sent, c.loaded.Key)
		} else if c.commands > 0 && entry.Parse((*sent)[0][5].([]byte)).Kind != c.entry {
			t.Errorf("%s: sent %q", c.name, *sent)
		}
	}
}

func TestFillGivesEachKeyItsOwnOutcome(t *testing.T) {
	store, _ := newStore(t, replies{"stored": won, "behind": refused, "full": full})
	loaded := []Loaded{
		{Key: &Key{Name: "skipped"}},
		{Key: &Key{Name: "behind"}, HasVersion: true},
		{Key: &Key{Name: "stored"}, HasVersion: true},
		{Key: &Key{Name: "full"}, HasVersion: true},
	}
	if got := store.Fill(t.Context(), loaded); !slices.Equal(got, []bool{false, true, false, false}) {
		t.Errorf("below the floor: %v", got)
	}
	for _, l := range loaded {
		if l.Key.Unstored != (l.Key.Name == "full") {
			t.Errorf("left %+v", l.Key)
		}
	}
}

func TestFilterIsAskedOnlyAboutReachedKeysOfItsFamily(t *testing.T) {
	keys := []*Key{
		{Name: "blog:1", Reached: true},
		{Name: "shop:1"},
		{Name: "shop:2", Reached: true},
		{Name: "shop:3", Reached: true},
	}
	for _, c := range []struct {
		reply   any
		absent  []bool
		answers bool
	}{
		{"?-", []bool{false, false, false, true}, true},
		{"", make([]bool, 4), false},
		{io.EOF, make([]bool, 4), false},
	} {
		store, _ := newStore(t, replies{"evalsha": c.reply})
		if got := store.KnownAbsent(t.Context(), "shop:", keys); !slices.Equal(got, c.absent) {
			t.Errorf("after %q, absent is %v", c.reply, got)
		}
		if got, _ := store.FilterAnswers(t.Context(), "shop:"); got != c.answers {
			t.Errorf("after %q, answers is %v", c.reply, got)
		}
	}
}

func TestDeleteFailsOnlyIfAKeyMayRemain(t *testing.T) {
	const forbidden = cachedtest.Refusal("NOPERM")
	for _, c := range []struct {
		replies replies
		want    error
	}{
		{replies{"a": 1, "b": 0, "hgetall": 0}, nil},
		{replies{"a": 1, "b": 1, "hgetall": forbidden}, nil},
		{replies{"a": 1, "b": forbidden, "hgetall": forbidden}, forbidden},
		{replies{"unlink": io.EOF, "hgetall": io.EOF}, io.EOF},
	} {
		store, _ := newStore(t, c.replies)
		if err := Delete(t.Context(), store.Redis, []string{"a", "b"}); !errors.Is(err, c.want) {
			t.Errorf("after %v, got %v", c.replies, err)
		}
	}
}

func TestVersionsSortAsText(t *testing.T) {
	texts := []string{versionText(9), versionText(10), versionText(1 << 53), versionText(1<<53 + 1), versionText(1<<64 - 1)}
	if !slices.IsSorted(texts) {
		t.Errorf("got %q", texts)
	}
}

func TestReaderTakesOverItsOwnLeaseIfTheReplyWasLost(t *testing.T) {
	const leaseArgument, takeOverArgument = 5, 7
	r := replies{"key": breaker.ErrQueued}
	store, sent := newStore(t, r)
	own := &Key{Name: "key"}
	store.LeaseUnread(t.Context(), own)
	if step := own.AfterMiss(true, time.Hour); step != Wait {
		t.Fatalf("without a reply, its step is %v", step)
	}

	r["key"] = string((*sent)[0][leaseArgument].([]byte))
	other := &Key{Name: "key"}
	store.Read(t.Context(), []*Key{own})
	store.Read(t.Context(), []*Key{other})
	if step := other.AfterMiss(true, time.Hour); step != Wait {
		t.Errorf("another reader found %+v, and its step is %v", other.Found, step)
	}
	if step := own.AfterMiss(true, time.Hour); step != TakeLease {
		t.Fatalf("it found %+v, and its step is %v", own.Found, step)
	}

	r["key"] = won
	store.TakeLeases(t.Context(), []*Key{own})
	request := (*sent)[len(*sent)-1]
	if takesOver, _ := request[takeOverArgument].(bool); !takesOver || !own.Owned() {
		t.Errorf("it sent %v, and owns the key: %v", request, own.Owned())
	}
}
