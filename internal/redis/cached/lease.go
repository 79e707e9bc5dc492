package cached

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/redis/cached/breaker"
	"github.com/unstale/unstale/internal/redis/cached/entry"
)

// What the scripts for leases, claims and fills return.
const (
	// lost means that the key no longer has what the reader saw, or has another's lease.
	lost = 0
	won  = 1
	// refused means that the guard key forbids it: a writer holds the key, or the version is below the floor.
	refused = -1
)

// leaseScript puts a lease in a key that is empty, is of another type, or still has
// what the reader saw. It leaves another's lease alone, unless that was taken under other tags,
// or the reader is to take it over.
var leaseScript = redis.NewScript(isHeldLua + `
local key, guard = KEYS[1], KEYS[2]
local seenHead, lease, millis, takeOver = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'

local header = redis.pcall('GETRANGE', key, 0, 25)
if type(header) == 'string' and header ~= '' then
  if string.sub(header, 1, 10) ~= seenHead then return 0 end
  local isLease = string.sub(header, 1, 2) == string.sub(lease, 1, 2)
  local sameStamp = string.sub(header, 19) == string.sub(lease, 19)
  if isLease and sameStamp and not takeOver then return 0 end
end
if guard and isHeld(guard) then return -1 end
redis.call('SET', key, lease, 'PX', millis)
return 1`)

// claimScript gives an entry a new header, if it is still the one that the reader saw.
var claimScript = redis.NewScript(`
local key = KEYS[1]
local seenHead, header = ARGV[1], ARGV[2]

if redis.pcall('GETRANGE', key, 0, 9) ~= seenHead then return 0 end
redis.call('SETRANGE', key, 0, header)
return 1`)

// TakeLeases asks for a lease on each key, and reports for each whether another reader was quicker.
// The caller should load all the others, though it owns only those whose lease it got.
func (s *Store) TakeLeases(ctx context.Context, keys []*Key) (beaten []bool) {
	beaten = make([]bool, len(keys))
	s.Held.taking.RLock()
	defer s.Held.taking.RUnlock()
	if s.Held.closed {
		for _, key := range keys {
			key.Unstored = true
		}
		return beaten
	}
	s.stamp(ctx, keys)
	token := rand.Uint64()

	type request struct {
		index int
		head  []byte
	}
	var requests []request
	var evals []breaker.Eval
	for i, key := range keys {
		if !key.stamped {
			key.Unstored = true
			continue
		}
		// A lease needs nothing of version 2. In version 1, the readers of every release wait for it.
		lease := entry.Entry{
			Kind:     entry.Lease,
			Version1: true,
			Token:    token,
			Millis:   time.Now().UnixMilli(),
			Stamp:    key.stamp,
		}.Encode()
		requests = append(requests, request{index: i, head: entry.Head(lease)})
		evals = append(evals, s.leaseEval(key, lease))
	}

	results := s.Redis.Run(ctx, evals)
	for i, asked := range requests {
		key := keys[asked.index]
		outcome, err := results[i].Int()
		switch {
		case err != nil: // as when Redis is full
			key.Unstored = true
			key.leaseErr = err
			key.unansweredToken = token
			s.Faults.RedisErrors.Add(1)
		case outcome == lost:
			beaten[asked.index] = true
		case outcome == won:
			key.ownHead = asked.head
			key.ownToken = token
			s.Held.add(key)
		}
	}
	return beaten
}

// LeaseUnread asks for the lease of a key that has not been read. It gets it only if the key is empty.
// It reports true if a read would now be of no use: the reader has the lease, or Redis does not answer.
func (s *Store) LeaseUnread(ctx context.Context, key *Key) (missed bool) {
	s.TakeLeases(ctx, []*Key{key})
	if !breaker.Answered(key.leaseErr) {
		key.noteSilence(key.leaseErr)
		return true
	}
	key.Reached = key.Owned()
	key.Empty = key.Owned()
	return key.Owned()
}

func (s *Store) leaseEval(key *Key, lease []byte) breaker.Eval {
	return breaker.Eval{
		Script:     leaseScript,
		Keys:       scriptKeys(key.Name, s.CheckHolds),
		Args:       []any{key.head, lease, wholeMillis(s.LoadTimeout), key.mustTakeOver()},
		AtMostOnce: true, // a second copy could put the lease back after a delete
	}
}

// Claim is the lease of a refresh. It gives the entry that each key was read with a new token.
// The entry then looks fresh to other readers for as long as the load may take.
// An entry that has changed since the read is left alone. Even with an error, some keys may be owned.
func (s *Store) Claim(ctx context.Context, keys []*Key) error {
	s.stamp(ctx, keys)

	loadEnds := time.Now().Add(s.LoadTimeout).UnixMilli()
	headers := make([][]byte, len(keys))
	evals := make([]breaker.Eval, len(keys))
	for i, key := range keys {
		headers[i] = claimHeader(key.Found, loadEnds)
		evals[i] = breaker.Eval{Script: claimScript, Keys: []string{key.Name}, Args: []any{key.head, headers[i]}}
	}

	var failure error
	for i, result := range s.Redis.Run(ctx, evals) {
		outcome, err := result.Int()
		if err != nil {
			failure = err
		} else if outcome == won && keys[i].stamped {
			keys[i].ownHead = entry.Head(headers[i])
		}
	}
	if failure != nil {
		s.Faults.RedisErrors.Add(1)
	}
	return failure
}

// claimHeader is the header of found, with a new token, and fresh at least until the load ends.
func claimHeader(found entry.Entry, loadEnds int64) []byte {
	claimed := entry.Entry{Kind: found.Kind, Version1: found.Version1, Token: rand.Uint64(), Stamp: found.Stamp}
	if found.Millis != 0 {
		claimed.Millis = max(found.Millis, loadEnds)
	}
	return claimed.Encode()[:entry.HeaderBytes]
}
