package cached

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/redis/cached/breaker"
)

// A tag is a key with a random token in it. An entry's stamp records the tokens
// that its tags had before it was loaded. The entry is valid only while the tags
// still have them. So deleting or evicting a tag invalidates its entries, and can revive none.

// tagScript returns a tag's token, and makes one if there is none. It has the tag outlive
// an entry that needs so many milliseconds, or for ever if that is 0. It grants more than
// is needed, so that it extends seldom: in-process tiers take each extension for a change.
// It fails with WRONGTYPE, and changes nothing, if the key holds what cannot be a token.
var tagScript = redis.NewScript(`
local tag = KEYS[1]
local newToken, needed, granted = ARGV[1], tonumber(ARGV[2]), ARGV[3]

local token = redis.pcall('GET', tag)
if type(token) == 'table' or token == '' then
  return redis.error_reply('WRONGTYPE the key holds no token')
end
if not token then
  redis.call('SET', tag, newToken)
  if needed > 0 then redis.call('PEXPIRE', tag, granted) end
  return newToken
end

local left = redis.call('PTTL', tag)
if left >= 0 and needed == 0 then
  redis.call('PERSIST', tag)
elseif left >= 0 and left < needed then
  redis.call('PEXPIRE', tag, granted)
end
return token`)

// tagEvals get the tags' tokens, and have the tags outlive an entry that Redis keeps for so long.
func tagEvals(tags []string, keepMillis int64) []breaker.Eval {
	evals := make([]breaker.Eval, len(tags))
	for i, tag := range tags {
		evals[i] = breaker.Eval{
			Script:     tagScript,
			Keys:       []string{tag},
			Args:       []any{rand.Text(), keepMillis, 2 * keepMillis},
			AtMostOnce: true, // a second copy could put the token back after a delete
		}
	}
	return evals
}

// outlivesTags reports whether Redis keeps an entry for longer than the usual time, for which its tags were kept.
func outlivesTags(keepMillis, usualMillis int64) bool {
	if usualMillis == noExpiry {
		return false
	}
	return keepMillis == noExpiry || keepMillis > usualMillis
}

// distinctTags returns the keys' tags, sorted.
func distinctTags(keys []*Key) []string {
	var tags []string
	for _, key := range keys {
		tags = append(tags, key.Tags...)
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// stampOf hashes the tags' tokens. Their order does not matter. It reports false if a tag has no token.
func stampOf(tags []string, tokens map[string]string) (stamp uint64, known bool) {
	for _, tag := range tags {
		token := tokens[tag]
		if token == "" {
			return 0, false
		}
		stamp += xxhash.Sum64String(token)
	}
	return stamp, true
}

// stamp gives each key the stamp under which its value may be stored. It must come before the load.
// A key stays without a stamp if Redis did not give the token of one of its tags.
func (s *Store) stamp(ctx context.Context, keys []*Key) {
	tags := distinctTags(keys)
	results := s.Redis.Run(ctx, tagEvals(tags, s.Lifetimes.usualKeepMillis()))
	var tokens map[string]string
	if len(tags) > 0 {
		tokens = make(map[string]string, len(tags))
	}
	for i, tag := range tags {
		tokens[tag], _ = results[i].Text() // empty if the script failed
	}
	for _, key := range keys {
		key.tokens = tokens
		key.stamp, key.stamped = stampOf(key.Tags, tokens)
		if key.stamped {
			continue
		}
		s.Faults.RedisErrors.Add(1)
		for _, tag := range key.Tags {
			i, _ := slices.BinarySearch(tags, tag)
			key.leaseErr = cmp.Or(key.leaseErr, results[i].Err())
			if redis.HasErrorPrefix(results[i].Err(), "WRONGTYPE") {
				key.BadTag = tag
			}
		}
	}
}
