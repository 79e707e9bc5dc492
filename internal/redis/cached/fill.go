package cached

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/redis/cached/breaker"
	"github.com/unstale/unstale/internal/redis/cached/entry"
)

// fillScript replaces the reader's own lease or claim by an entry. If there is no
// entry, or it cannot be stored, the script empties the key instead. It touches
// no key that has lost the reader's head, which is how a delete cancels a load.
//
// A version below the floor is refused, even if the reader has no lease.
// An absence has no version. Under a floor it is not refused, but not stored either.
var fillScript = redis.NewScript(`
local key, guard = KEYS[1], KEYS[2]
local ownHead, entry, millis, version = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

local floor = guard and redis.call('HGET', guard, 'floor')
local belowFloor = floor and (version == '' or version < floor)

local stored = false
if ownHead ~= '' and redis.pcall('GETRANGE', key, 0, 9) == ownHead then
  if entry ~= '' and not belowFloor then
    if millis == '0' then
      stored = redis.pcall('SET', key, entry).ok
    else
      stored = redis.pcall('SET', key, entry, 'PX', millis).ok
    end
  end
  if not stored then redis.call('DEL', key) end
end

if belowFloor and version ~= '' then return -1 end
return stored and 1 or 0`)

// Loaded is what the database said about a key.
type Loaded struct {
	Key *Key
	// Kind is Present or Absent. It is Nothing if there is nothing to store, as after a failed load.
	Kind    entry.Kind
	Payload []byte
	// Basis is what the load read from the cache.
	Basis Basis
	// TTL, if positive, replaces the family's for this value.
	TTL time.Duration
	// Version, if HasVersion, is compared with the key's floor.
	Version    uint64
	HasVersion bool
}

// Fill stores what was loaded in the keys that are still the reader's own, and
// gives back the leases of those with nothing to store. It reports for each
// whether its version is below the floor.
func (s *Store) Fill(ctx context.Context, loaded []Loaded) (belowFloor []bool) {
	type request struct {
		index int
		entry entry.Entry
		data  []byte
	}
	var requests []request
	var fills, tagExtensions []breaker.Eval
	for i, l := range loaded {
		if !l.Key.Owned() && !l.HasVersion {
			continue
		}
		e, keepMillis := s.entryOf(l)
		var data []byte
		if e.Kind != entry.Nothing {
			data = e.Encode()
		}
		requests = append(requests, request{index: i, entry: e, data: data})
		fills = append(fills, s.fillEval(l, data, keepMillis))
		if data != nil && outlivesTags(keepMillis, s.Lifetimes.usualKeepMillis()) {
			tagExtensions = append(tagExtensions, tagEvals(l.Key.Tags, keepMillis)...)
		}
	}

	results := s.Redis.Run(ctx, append(fills, tagExtensions...))
	belowFloor = make([]bool, len(loaded))
	for n, asked := range requests {
		key := loaded[asked.index].Key
		s.Held.remove(key)
		key.ownHead = nil
		outcome, err := results[n].Int()
		key.Unstored = err != nil
		switch {
		case err != nil:
			s.Faults.RedisErrors.Add(1)
		case outcome == refused:
			belowFloor[asked.index] = true
		case outcome == won:
			key.Found = asked.entry
			key.head = entry.Head(asked.data)
		}
	}
	return belowFloor
}

// GiveBack gives back the leases that the keys still have.
func (s *Store) GiveBack(ctx context.Context, keys []*Key) {
	var nothing []Loaded
	for _, key := range keys {
		if key.Owned() {
			nothing = append(nothing, Loaded{Key: key})
		}
	}
	s.Fill(ctx, nothing)
}

func (s *Store) fillEval(l Loaded, data []byte, keepMillis int64) breaker.Eval {
	version := ""
	if l.HasVersion {
		version = versionText(l.Version)
	}
	return breaker.Eval{
		Script: fillScript,
		Keys:   scriptKeys(l.Key.Name, s.CheckFloors),
		Args:   []any{l.Key.ownHead, data, keepMillis, version},
	}
}

// stores reports whether there is an entry to store.
func (s *Store) stores(l Loaded) bool {
	cachedAbsence := l.Kind == entry.Absent && s.Lifetimes.NotFoundTTL >= 0
	return l.Key.Owned() && (l.Kind == entry.Present || cachedAbsence)
}

// entryOf returns the entry to store, if any, and for how long.
func (s *Store) entryOf(l Loaded) (e entry.Entry, keepMillis int64) {
	if !s.stores(l) {
		return entry.Entry{}, 0
	}
	life := s.lifetimeOf(l)
	now := time.Now()
	e = entry.Entry{
		Kind:         l.Kind,
		Token:        rand.Uint64(),
		Millis:       life.freshUntil(now),
		Stamp:        l.Key.stamp,
		Fingerprint:  s.Fingerprint,
		StoredMillis: now.UnixMilli(),
		Payload:      l.Payload,
	}
	l.Basis.applyTo(&e)
	return e, life.keepMillis
}

func (s *Store) lifetimeOf(l Loaded) lifetime {
	if l.Kind == entry.Absent {
		return s.Lifetimes.ofAbsence()
	}
	return s.Lifetimes.ofValue(l.TTL)
}
