package cache

import (
	"testing"

	"github.com/unstale/unstale/cache"
)

// coldReads is how many misses in a row make a loader ask for its next lease without reading the key.
const coldReads = 16

// turnCold reads so many rows that nobody has read. Their ids are from 1,000 on.
func (in instance) turnCold() {
	first := 1000 + int(in.r.loads.Load())
	for _, id := range ids(first, first+coldReads) {
		in.want(id, missing)
	}
}

func TestColdMissTakesOneRoundTripLess(t *testing.T) {
	r, _ := standalone(t)
	kinds := []func(*loader){func(*loader) {}, r.tagged, strong, versioned, local}
	for i, kind := range kinds {
		usual, cold := 100*i, 100*i+10
		r.putAll([]int{usual, cold}, 1)
		in := r.instance(kind)
		usualTrips := in.tripsOf(func() { in.want(usual, 1) })
		in.turnCold()
		if trips := in.tripsOf(func() { in.want(cold, 1) }); trips != usualTrips-1 {
			t.Errorf("loader %d: a cold miss took %d round trips, and a usual one %d", i, trips, usualTrips)
		}

		// The first hit shows that the cache is not cold, and the next costs nothing more.
		in.want(cold, 1)
		if trips := in.tripsOf(func() { in.want(usual, 1) }); trips != 1 {
			t.Errorf("loader %d: the second hit took %d round trips", i, trips)
		}
		if got, want := in.Stats(), (cache.Stats{Hits: 2, Misses: coldReads + 2, Loads: coldReads + 2}); got != want {
			t.Errorf("loader %d: got %+v, want %+v", i, got, want)
		}
	}
}

func TestInvalidationCancelsAColdLoad(t *testing.T) {
	r, _ := standalone(t)
	in := r.instance(r.tagged)
	for id, key := range map[int]string{1: r.key(1), 2: r.tag(2)} {
		r.put(id, 1)
		in.turnCold()
		resume := in.pausedAt(&r.selected, id)
		r.put(id, 2)
		r.del(key)
		resume()
		in.want(id, 2)
	}
}

func TestColdReaderWaitsForAnothersLease(t *testing.T) {
	r, _ := standalone(t)
	r.put(1, 1)
	in, other := r.instance(), r.instance()
	in.turnCold()
	resumeOther := other.pausedAt(&r.selected, 1)
	resume := in.pausedAt(&in.replied, 1)
	resumeOther()
	if got := resume(); got != 1 {
		t.Errorf("got version %d", got)
	}
	r.wantLoads(coldReads + 1)
}

func TestColdReaderGetsAHitFromARedisThatRefusesItsLease(t *testing.T) {
	r, server := standalone(t)
	r.put(1, 1)
	in := r.instance(r.tagged)
	in.want(1, 1)
	in.turnCold()
	r.Must(server.Do("ACL", "SETUSER", "default", "-@scripting").Err())
	in.want(1, 1)
	r.wantLoads(coldReads + 1)
}

func TestColdReaderAsksASilentRedisOnce(t *testing.T) {
	r, server := standalone(t)
	r.putAll([]int{1, 2}, 1)
	plain, tagged := r.instance(), r.instance(r.tagged)
	plain.turnCold()
	tagged.turnCold()
	r.Must(server.Close())
	for id, in := range map[int]instance{1: plain, 2: tagged} {
		if trips := in.tripsOf(func() { in.want(id, 1) }); trips != 1 {
			t.Errorf("the read of row %d made %d calls", id, trips)
		}
	}
}

func TestBypassTakesNoColdLease(t *testing.T) {
	r, _ := standalone(t)
	r.put(1, 1)
	in := r.instance()
	in.turnCold()
	in.Client.SetBypass(true)
	if trips := in.tripsOf(func() { in.want(1, 1) }); trips != 0 {
		t.Errorf("it made %d calls", trips)
	}
}

func TestFilterStillTurnsAwayARunOfMissingRows(t *testing.T) {
	f, _ := standaloneFilter(t)
	f.build()
	for _, id := range ids(1000, 1000+4*coldReads) {
		f.in.want(id, missing)
	}
	if filtered := f.in.Stats().Filtered; filtered < 3*coldReads {
		t.Errorf("the filter answered %d reads", filtered)
	}
	if keys := f.redis.Keys(t.Context(), f.prefix+"row:1???").Val(); len(keys) > 0 {
		t.Errorf("leases were left in %v", keys)
	}
}
