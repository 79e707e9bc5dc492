// Package event defines an invalidation, its limits, and the JSON form in
// which it travels through the outbox table and Kafka.
package event

import (
	"errors"
	"fmt"
	"slices"
)

// MaxKeyBytes is the length of the longest key or prefix.
const MaxKeyBytes = 64 << 10

// The reasons for which an event is refused. Test for them with [errors.Is].
var (
	ErrMalformed  = errors.New("malformed event")
	ErrVersion    = errors.New("newer format version")
	ErrNoTarget   = errors.New("no keys or prefixes")
	ErrInvalidKey = errors.New("invalid key")
)

// Event names the cache entries that are no longer true.
type Event struct {
	// Keys reach Redis byte for byte.
	Keys []string
	// Prefixes remove every key that begins with them. They are literal, never globs.
	Prefixes []string
	// Gap, when set, says why invalidations may have been lost. Consumers answer
	// it with a purge or an alarm.
	Gap string
}

// Len is the number of keys and prefixes.
func (e Event) Len() int { return len(e.Keys) + len(e.Prefixes) }

// Empty reports whether the event asks for nothing.
func (e Event) Empty() bool { return e.Len() == 0 && e.Gap == "" }

// Add merges other into e.
func (e *Event) Add(other Event) {
	e.Keys = append(e.Keys, other.Keys...)
	e.Prefixes = append(e.Prefixes, other.Prefixes...)
	if e.Gap == "" {
		e.Gap = other.Gap
	}
}

// Validate returns an error unless the event asks for something and each key
// and prefix is 1 to [MaxKeyBytes] bytes long.
func (e Event) Validate() error {
	if e.Empty() {
		return ErrNoTarget
	}
	if err := validate("key", e.Keys); err != nil {
		return err
	}
	return validate("prefix", e.Prefixes)
}

func validate(what string, targets []string) error {
	i := slices.IndexFunc(targets, invalid)
	if i < 0 {
		return nil
	}
	if len(targets) > 1 {
		what = fmt.Sprintf("%s %d of %d", what, i+1, len(targets))
	} else {
		what = "the " + what
	}
	if targets[i] == "" {
		return fmt.Errorf("%w: %s is empty", ErrInvalidKey, what)
	}
	return fmt.Errorf("%w: %s has %d bytes, and the limit is %d", ErrInvalidKey, what, len(targets[i]), MaxKeyBytes)
}

func invalid(target string) bool { return target == "" || len(target) > MaxKeyBytes }
