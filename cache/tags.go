package cache

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"
)

// A tag is a key that holds a random token. An entry records the tokens that its
// tags had before it was loaded, and is valid only while they still do. So
// deleting or evicting a tag invalidates its entries, and can revive none.

// tagScript returns a tag's token, making one if need be, and has the tag outlive
// an entry of ARGV[2] ms. It extends seldom, as local tiers take that for a change.
var tagScript = redis.NewScript(`
local token, need = redis.pcall('GET', KEYS[1]), tonumber(ARGV[2])
if type(token) ~= 'string' or token == '' then
  token = ARGV[1]
  redis.call('SET', KEYS[1], token)
  if need > 0 then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
else
  local left = redis.call('PTTL', KEYS[1])
  if left >= 0 and need == 0 then redis.call('PERSIST', KEYS[1])
  elseif left >= 0 and left < need then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
end
return token`)

func tagsOf[K comparable, V any](items []*item[K, V]) (tags []string) {
	for _, it := range items {
		tags = append(tags, it.tags...)
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// stampOf hashes the tags' tokens, in any order. It reports false if one has none.
func stampOf(tags []string, tokenOf func(string) string) (stamp uint64, known bool) {
	for _, tag := range tags {
		token := tokenOf(tag)
		if token == "" {
			return 0, false
		}
		stamp += xxhash.Sum64String(token)
	}
	return stamp, true
}

// stampTags gives each item the stamp under which it may be stored, if its tags could be had.
func (l *Loader[K, V]) stampTags(ctx context.Context, items []*item[K, V]) {
	_, usual := l.lifetime(l.TTL)
	tags := tagsOf(items)
	results, _ := l.Client.redis.run(ctx, keepTags(tags, usual)) // with no results, no stamp is known
	for _, it := range items {
		it.stamp, it.stamped = stampOf(it.tags, func(tag string) (token string) {
			if i, _ := slices.BinarySearch(tags, tag); results != nil {
				token, _ = results[i].Text()
			}
			return token
		})
		if !it.stamped {
			l.counts.redisErrors.Add(1)
		}
	}
}

// extendTags has the tags outlive an entry that Redis keeps for longer than usual.
func (l *Loader[K, V]) extendTags(tags []string, millis int64) []invocation {
	if _, usual := l.lifetime(l.TTL); usual == 0 || millis != 0 && millis <= usual {
		return nil
	}
	return keepTags(tags, millis)
}

func keepTags(tags []string, millis int64) []invocation {
	invocations := make([]invocation, len(tags))
	for i, tag := range tags {
		invocations[i] = invocation{tagScript, []string{tag}, []any{rand.Text(), millis, 2 * millis}}
	}
	return invocations
}
