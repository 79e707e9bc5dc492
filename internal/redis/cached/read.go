package cached

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/redis/cached/breaker"
	"github.com/unstale/unstale/internal/redis/cached/entry"
)

// otherTypeFor is how long an entry of another type is left in its key.
// Otherwise two releases that run side by side would replace each other's entries on every read.
const otherTypeFor = 30 * time.Second

// Read gets the keys and their tags in one round trip, and notes in each key what it saw.
// If any entry has dependencies, a second round trip checks them.
func (s *Store) Read(ctx context.Context, keys []*Key) {
	s.Held.fills.awaitThoseOf(ctx, keys)
	tags := distinctTags(keys)
	gets := make([]*redis.StringCmd, 0, len(keys)+len(tags))
	for _, key := range keys {
		if s.Tracker != nil {
			key.Watch = s.Tracker.Watch(key.Name, key.Tags)
		}
		gets = append(gets, redis.NewStringCmd(ctx, "get", key.Name))
	}
	for _, tag := range tags {
		gets = append(gets, redis.NewStringCmd(ctx, "get", tag))
	}
	replies := s.fetch(ctx, gets)

	var tokens map[string]string
	if len(tags) > 0 {
		tokens = make(map[string]string, len(tags))
		for i, tag := range tags {
			tokens[tag] = replies[len(keys)+i].Val()
		}
	}
	for i, key := range keys {
		s.note(key, replies[i], tokens)
	}
	s.checkDependencies(ctx, keys)
}

// fetch is the only way in which a read reaches Redis. It returns a reply for each command.
func (s *Store) fetch(ctx context.Context, commands []*redis.StringCmd) []*redis.StringCmd {
	failures := s.Redis.Read(ctx, commands)
	if failures.Any == nil {
		return commands
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.Faults.RedisErrors.Add(1)
	}
	replies := slices.Clone(commands)
	for i := range replies {
		if err := failures.Of(i); err != nil {
			replies[i] = redis.NewStringResult("", err)
		}
	}
	return replies
}

// Forget drops what the last read saw, as if Redis had not been reached.
func (k *Key) Forget() {
	k.Reached = false
	k.Empty = false
	k.Found = entry.Entry{}
	k.head = nil
	k.otherType = false
	k.queuedReads = 0
}

// noteSilence is for a read that Redis did not answer.
func (k *Key) noteSilence(err error) {
	queuedBefore := k.queuedReads
	k.Forget()
	if errors.Is(err, breaker.ErrQueued) {
		k.queuedReads = queuedBefore + 1
	}
}

// SawSameEntry reports whether two reads of a key saw the very same entry, with no fill between them.
func (k *Key) SawSameEntry(other *Key) bool { return bytes.Equal(k.head, other.head) }

// note puts in key what Redis replied.
func (s *Store) note(key *Key, reply *redis.StringCmd, tokens map[string]string) {
	data, err := reply.Bytes()
	if !breaker.Answered(err) {
		key.noteSilence(err)
		return
	}
	key.Forget()
	if err != nil {
		s.noteError(key, err)
		return
	}
	key.Reached = true
	key.head = entry.Head(data)
	key.tokens = tokens

	found := entry.Parse(data)
	if found.Kind == entry.Nothing {
		s.Faults.Corrupt.Add(1)
		return
	}
	if found.Kind == entry.Present && !found.Version1 && found.Fingerprint != s.Fingerprint {
		s.Faults.OtherType.Add(1)
		key.otherType = time.Since(time.UnixMilli(found.StoredMillis)).Abs() < otherTypeFor
		return
	}
	stamp, known := stampOf(key.Tags, tokens)
	if known && stamp == found.Stamp {
		key.Found = found
	}
}

func (s *Store) noteError(key *Key, err error) {
	switch {
	case errors.Is(err, redis.Nil):
		key.Reached = true
		key.Empty = true
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		key.Reached = true
		s.Faults.Corrupt.Add(1)
	default:
		s.Faults.RedisErrors.Add(1)
	}
}

// Step is what a reader does about a key in which it found no value.
type Step int

// The steps after a miss.
const (
	// TakeLease is to ask for the lease, and to load if no other reader was quicker.
	TakeLease Step = iota
	// Wait is to pause, and read the key again.
	Wait
	// Load is to load without asking for the lease. Nothing is stored, unless the reader has it already.
	Load
)

// AfterMiss decides the reader's next step. A reader is patient until it has waited for maxWait.
func (k *Key) AfterMiss(patient bool, maxWait time.Duration) Step {
	switch {
	case !patient, k.Owned():
		return Load
	case k.queuedReads == 1:
		return Wait // a burst of readers must not send itself to the database
	case !k.Reached, k.otherType:
		return Load
	case k.Found.Kind != entry.Lease, k.mustTakeOver():
		return TakeLease
	case time.Since(time.UnixMilli(k.Found.Millis)) < maxWait:
		return Wait
	default:
		return Load // the lease's owner has had all the time that anyone waits, and may be dead
	}
}
