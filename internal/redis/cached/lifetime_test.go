package cached

import (
	"testing"
	"time"

	"github.com/unstale/unstale/internal/redis/cached/entry"
)

func TestClaimNeverShortensFreshnessAndKeepsTheVersion(t *testing.T) {
	const loadEnds = 100
	for before, want := range map[int64]int64{0: 0, 50: loadEnds, 200: 200} {
		for _, version1 := range []bool{false, true} {
			found := entry.Entry{Kind: entry.Present, Version1: version1, Payload: []byte("42"), Millis: before, Stamp: 7}
			data := found.Encode()
			copy(data, claimHeader(found, loadEnds))
			got := entry.Parse(data)
			if got.Millis != want || got.Stamp != 7 || got.Token == found.Token || string(got.Payload) != "42" {
				t.Errorf("fresh until %d: got %+v, want %d", before, got, want)
			}
		}
	}
}

func TestLifetimes(t *testing.T) {
	const minute = time.Minute
	same := func(fresh int64) int64 { return fresh }
	twice := func(fresh int64) int64 { return 2 * fresh }
	for _, c := range []struct {
		name string
		got  lifetime
		ttl  time.Duration // before the jitter
		keep func(freshMillis int64) int64
	}{
		{"a value", Lifetimes{TTL: minute}.ofValue(0), minute, twice},
		{"its own TTL", Lifetimes{TTL: minute}.ofValue(time.Hour), time.Hour, same},
		{"for ever", Lifetimes{TTL: minute, StaleFor: minute}.ofValue(Forever), noExpiry, same},
		{"never stale", Lifetimes{TTL: minute, StaleFor: -1}.ofValue(0), minute, same},
		{"stale for 1 s", Lifetimes{TTL: minute, StaleFor: time.Second}.ofValue(0), minute, func(f int64) int64 { return f + 1000 }},
		{"an absence", Lifetimes{TTL: Forever}.ofAbsence(), 30 * time.Second, same},
		{"an absence under a short TTL", Lifetimes{TTL: time.Second}.ofAbsence(), time.Second, same},
		{"an absence with its own TTL", Lifetimes{TTL: time.Second, NotFoundTTL: minute}.ofAbsence(), minute, same},
	} {
		fresh := c.got.freshMillis
		if most := c.ttl.Milliseconds(); fresh > most || fresh < most*9/10 || c.got.keepMillis != c.keep(fresh) {
			t.Errorf("%s: got %+v", c.name, c.got)
		}
	}
	if got := (Lifetimes{TTL: minute}).ofValue(time.Nanosecond); got.freshMillis != 1 {
		t.Errorf("a tiny TTL gave %+v, but 0 is for ever", got)
	}
}

func TestAfterMiss(t *testing.T) {
	const maxWait = time.Hour
	leased := func(ago time.Duration) Key {
		return Key{Reached: true, Found: entry.Entry{Kind: entry.Lease, Token: 5, Millis: time.Now().Add(-ago).UnixMilli()}}
	}
	for _, c := range []struct {
		name string
		key  Key
		want Step
	}{
		{"an empty key", Key{Reached: true}, TakeLease},
		{"another's lease", leased(0), Wait},
		{"an old lease", leased(2 * maxWait), Load},
		{"the lease of a load that waits for this one", Key{Reached: true, Found: leased(0).Found, Enclosing: []uint64{5}}, TakeLease},
		{"a young entry of another type", Key{Reached: true, otherType: true}, Load},
		{"Redis is down", Key{}, Load},
		{"the read queued once", Key{queuedReads: 1}, Wait},
		{"the read queued twice", Key{queuedReads: 2}, Load},
	} {
		if got := c.key.AfterMiss(true, maxWait); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
		if got := c.key.AfterMiss(false, maxWait); got != Load {
			t.Errorf("%s: out of patience, got %v", c.name, got)
		}
	}
}
