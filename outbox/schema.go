package outbox

import (
	"errors"
	"fmt"

	"github.com/unstale/unstale/event"
)

// Table is the outbox table's name.
const Table = "unstale_outbox"

// The values of the table's kind column.
const (
	KindKey    = "key"    // cache_key is one key
	KindPrefix = "prefix" // cache_key is one literal prefix
	KindEvent  = "event"  // cache_key is an event in its JSON form
)

// Schema creates the outbox table. `unstale migrate` runs it.
//
// The columns accept anything, and the relay parks what is wrong: an ENUM, a
// CHECK or a narrow type would let a lax SQL mode or INSERT IGNORE drop or
// shorten an invalidation in silence.
const Schema = `CREATE TABLE IF NOT EXISTS ` + Table + ` (
  id         BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  created_at DATETIME(6)     NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
  kind       VARBINARY(64)   NOT NULL DEFAULT '` + KindKey + `',
  cache_key  LONGBLOB        NOT NULL
) ENGINE=InnoDB`

// ErrUnknownKind is the error for a row whose kind is none of the three.
var ErrUnknownKind = errors.New("unknown kind")

// DecodeRow returns what a row of the table asks for. Like [event.Decode], it
// may return the valid part of an event together with an error.
func DecodeRow(kind string, cacheKey []byte) (event.Event, error) {
	var e event.Event
	switch kind {
	case KindKey:
		e.Keys = []string{string(cacheKey)}
	case KindPrefix:
		e.Prefixes = []string{string(cacheKey)}
	case KindEvent:
		return event.Decode(cacheKey)
	default:
		return e, fmt.Errorf("%w %q: want %s, %s or %s", ErrUnknownKind, kind, KindKey, KindPrefix, KindEvent)
	}
	if err := e.Validate(); err != nil {
		return event.Event{}, err
	}
	return e, nil
}
