// Package cached is the Redis side of package cache: what a key stores, and the
// commands and scripts that read and change it. It deals in bytes, and knows
// nothing of the application's types.
//
// Its one rule is that a delete cancels every load that began before it:
//
//  1. [Store.Read] finds no value.
//  2. [Store.TakeLeases] puts a lease, with a random token, in the key itself.
//  3. The caller reads the database.
//  4. [Store.Fill] stores the value only if that token is still in the key.
//
// A refresh does the same, with [Store.Claim] as the second step. A claim puts
// its token on the old value, which is served meanwhile.
//
// Beneath this package, entry is the layout of a key, whole is the default codec,
// breaker bounds each call to Redis, sharedload lets the readers in one process
// share a load, and local is the in-process tier.
package cached

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/redis/cached/breaker"
	"github.com/unstale/unstale/internal/redis/cached/entry"
	"github.com/unstale/unstale/internal/redis/cached/local"
)

// Store reads and writes one family of keys. It is safe for concurrent use, but a [Key] is not.
type Store struct {
	Redis     *breaker.Client
	Lifetimes Lifetimes
	// LoadTimeout is how long a lease or a claim lasts.
	LoadTimeout time.Duration
	// CheckHolds refuses a lease on a key that a writer holds.
	CheckHolds bool
	// CheckFloors refuses a value whose version is below its key's floor.
	CheckFloors bool
	// Fingerprint identifies the type of the values. See [entry.Entry].
	Fingerprint uint64
	// Tracker is nil unless the family has an in-process tier.
	Tracker *local.Tracker
	Held    *Held
	Faults  *Faults
}

// Faults counts what went wrong. Most of it fails no read, and shows only here.
type Faults struct {
	// RedisErrors are the calls that failed, or that the breaker refused.
	RedisErrors atomic.Uint64
	// Corrupt are the keys that had another type, or bytes that do not decode.
	Corrupt atomic.Uint64
	// OtherType are the entries with another fingerprint.
	OtherType atomic.Uint64
}

// Key is one Redis key on its way from a read to a fill.
type Key struct {
	Name string
	Tags []string
	// Enclosing are the tokens of the leases whose loads wait for this reader. It must not wait for them in turn.
	Enclosing []uint64

	// Reached is true if Redis answered the last read.
	Reached bool
	// Empty is true if it said that there is no such key.
	Empty bool
	// Unstored is true if Redis failed to take what was loaded.
	Unstored bool
	// BadTag, if set, is a tag whose key holds something other than a token.
	BadTag string
	// Found is the entry that the last read saw, or that the last fill stored.
	// Its kind is Nothing unless it is of this type, and valid under its tags and dependencies.
	Found entry.Entry
	// Watch covers the key, its tags and its dependencies, each from before the last read.
	Watch local.Watch
	// head is the start of whatever was last seen in the key, valid or not.
	head []byte
	// tokens has the token of each tag, as it was last seen.
	tokens map[string]string
	// otherType is true if the key has an entry of another type that is too young to be replaced.
	otherType bool
	// queuedReads counts the reads in a row that failed while Redis answered others.
	queuedReads int

	// stamp is what a value may be stored under, if stamped is true. See [entry.Entry].
	stamp   uint64
	stamped bool
	// leaseErr is why Redis gave no stamp, or did not decide on a lease.
	leaseErr error
	// unansweredToken is that of a lease that Redis may have granted, though no reply came.
	unansweredToken uint64
	// ownHead is the head of the lease or the claim that this reader has put in the key.
	ownHead []byte
	// ownToken is the token in that head.
	ownToken uint64
}

// LeaseToken is the token of the reader's lease, or 0. All the leases of one [Store.TakeLeases] share it.
func (k *Key) LeaseToken() uint64 {
	if !k.Owned() {
		return 0
	}
	return k.ownToken
}

// mustTakeOver reports whether the key was found with a lease for which the reader would wait in vain.
// That is its own, or the lease of a load that waits for it.
func (k *Key) mustTakeOver() bool {
	if k.Found.Kind != entry.Lease {
		return false
	}
	return k.Found.Token == k.unansweredToken || slices.Contains(k.Enclosing, k.Found.Token)
}

// Owned reports whether this reader has put a lease or a claim in the key. Only then is its load stored.
func (k *Key) Owned() bool { return k.ownHead != nil }
