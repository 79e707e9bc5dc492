package cache

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

// leaseScript puts the lease ARGV[2] in a key that is empty, of another type, or
// still has the head ARGV[1], unless that is another's lease under the same tags.
// KEYS[2], if given, holds a writer's holds.
var leaseScript = redis.NewScript(heldLua + `
local found, mine = redis.pcall('GETRANGE', KEYS[1], 0, 25), ARGV[2]
if type(found) == 'string' and found ~= '' then
  if string.sub(found, 1, 10) ~= ARGV[1] then return 0 end
  if string.sub(found, 1, 2) == string.sub(mine, 1, 2) and string.sub(found, 19) == string.sub(mine, 19) then return 0 end
end
if KEYS[2] and held(KEYS[2]) then return -1 end
redis.call('SET', KEYS[1], mine, 'PX', ARGV[3])
return 1`)

// fillScript replaces the head ARGV[1] by the entry ARGV[2], for ARGV[3] ms or for
// ever, or else empties the key. KEYS[2], if given, holds the version
// floor, which ARGV[4] must reach; an absence has no version, and is only not stored.
var fillScript = redis.NewScript(`
local floor = KEYS[2] and redis.call('HGET', KEYS[2], 'floor')
local below = floor and (ARGV[4] == '' or ARGV[4] < floor)
if ARGV[1] ~= '' and redis.pcall('GETRANGE', KEYS[1], 0, 9) == ARGV[1] then
  local stored = false
  if ARGV[2] ~= '' and not below then
    if ARGV[3] == '0' then stored = redis.pcall('SET', KEYS[1], ARGV[2]).ok
    else stored = redis.pcall('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]).ok end
  end
  if not stored then redis.call('DEL', KEYS[1]) end
end
if below and ARGV[4] ~= '' then return -1 end
return 1`)

// The scripts' results.
const (
	lost    = 0
	won     = 1
	refused = -1
)

// takeLeases returns the items to load now, with a lease or without, and those whose key another reader took first.
func (l *Loader[K, V]) takeLeases(ctx context.Context, items []*item[K, V]) (load, beaten []*item[K, V]) {
	l.stampTags(ctx, items)
	var asked []*item[K, V]
	var leases [][]byte
	var invocations []invocation
	for _, it := range items {
		if !it.stamped {
			load, it.unstored = append(load, it), true
			continue
		}
		data := entry{kind: lease, at: time.Now().UnixMilli(), stamp: it.stamp}.encode()
		asked, leases = append(asked, it), append(leases, data)
		invocations = append(invocations, invocation{leaseScript, keysOf(it.key, l.Strong), []any{it.head, data, l.Client.leaseMillis()}})
	}
	results, err := l.Client.redis.run(ctx, invocations)
	for i, it := range asked {
		result, failure := refused, err
		if err == nil {
			result, failure = results[i].Int()
		}
		switch {
		case failure != nil: // as when Redis is full
			it.unstored = true
			l.counts.redisErrors.Add(1)
		case result == lost:
			beaten = append(beaten, it)
			continue
		case result == won:
			it.mine = headOf(leases[i])
		}
		load = append(load, it)
	}
	return load, beaten
}

func (c *Client) leaseMillis() int64 { return max(c.cfg.LoadTimeout.Milliseconds(), 1) }

// fill stores what was loaded in the keys that are still the items', and gives
// up the others. It returns the items whose version is below their floor.
func (l *Loader[K, V]) fill(ctx context.Context, items []*item[K, V]) (behind []*item[K, V]) {
	var asked []*item[K, V]
	var invocations, extensions []invocation
	for _, it := range items {
		version := ""
		if l.Version != nil && it.done && it.err == nil && it.reached {
			version = versionText(l.Version(it.value))
		}
		if it.mine != nil || version != "" {
			data, millis := l.entryOf(it)
			asked = append(asked, it)
			invocations = append(invocations, invocation{fillScript, keysOf(it.key, l.Version != nil), []any{it.mine, data, millis, version}})
			if data != nil {
				extensions = append(extensions, l.extendTags(it.tags, millis)...)
			}
		}
		it.mine = nil
	}
	results, err := l.Client.redis.run(ctx, append(invocations, extensions...))
	for i, it := range asked {
		n, failure := 0, err
		if err == nil {
			n, failure = results[i].Int()
		}
		if it.unstored = failure != nil; it.unstored {
			l.counts.redisErrors.Add(1)
		} else if n == refused {
			behind = append(behind, it)
		}
	}
	return behind
}

// entryOf returns what to store for an item that has been loaded, if anything, and for how long.
func (l *Loader[K, V]) entryOf(it *item[K, V]) (data []byte, millis int64) {
	switch {
	case it.mine == nil:
	case errors.Is(it.err, ErrNotFound) && l.NotFoundTTL >= 0:
		millis := max(jitter(cmp.Or(l.NotFoundTTL, min(30*time.Second, l.TTL))).Milliseconds(), 1)
		return entry{absent, time.Now().UnixMilli() + millis, it.stamp, nil}.encode(), millis
	case it.err == nil && it.encoded != nil:
		ttl := l.TTL
		if l.TTLOf != nil {
			ttl = cmp.Or(max(l.TTLOf(it.value), 0), ttl)
		}
		if ttl != Forever {
			ttl = jitter(ttl)
		}
		at, millis := l.lifetime(ttl)
		return entry{present, at, it.stamp, it.encoded}.encode(), millis
	}
	return nil, 0
}

// lifetime returns until when a value is fresh, and for how many milliseconds Redis keeps it. Both are 0 for ever.
func (l *Loader[K, V]) lifetime(ttl time.Duration) (freshUntil, millis int64) {
	if ttl == Forever {
		return 0, 0
	}
	fresh := max(ttl.Milliseconds(), 1)
	if l.StaleFor < 0 {
		return time.Now().UnixMilli() + fresh, fresh
	}
	return time.Now().UnixMilli() + fresh, fresh + cmp.Or(l.StaleFor.Milliseconds(), fresh)
}

func jitter(ttl time.Duration) time.Duration { return ttl - rand.N(ttl/10+1) }
