// Package outbox records cache invalidations in the transaction that makes
// them necessary. They commit with the change and roll back with it, and the
// commit waits for neither Kafka nor Redis. A relay delivers them afterwards.
package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/unstale/unstale/event"
)

// ErrNoTransaction is the error for a handle on which each statement commits
// by itself: a crash between the change and its invalidation would lose the latter.
var ErrNoTransaction = errors.New("outbox: not in a transaction; call this inside db.Transaction, with its tx")

// Tx is a database/sql transaction: a *sql.Tx, or a wrapper such as sqlx's.
// A *sql.DB is not one.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	Rollback() error
}

// Add records that keys are stale once tx commits. If tx rolls back, wholly or
// to an earlier savepoint, nothing is invalidated. Return any error from the
// transaction, so that the change does not commit without its invalidation.
//
// A key is 1 byte to 64 KiB of any bytes. With no keys, Add does nothing.
func Add(tx *gorm.DB, keys ...string) error { return addGORM(tx, event.Event{Keys: keys}) }

// AddPrefix is [Add] for every key that begins with one of the literal
// prefixes. A prefix costs a scan of Redis, so prefer keys where they are known.
func AddPrefix(tx *gorm.DB, prefixes ...string) error {
	return addGORM(tx, event.Event{Prefixes: prefixes})
}

// AddSQL is [Add] for database/sql, sqlx and sqlc.
func AddSQL(ctx context.Context, tx Tx, keys ...string) error {
	return add(ctx, tx, event.Event{Keys: keys})
}

// AddPrefixSQL is [AddPrefix] for database/sql, sqlx and sqlc.
func AddPrefixSQL(ctx context.Context, tx Tx, prefixes ...string) error {
	return add(ctx, tx, event.Event{Prefixes: prefixes})
}

func addGORM(db *gorm.DB, e event.Event) error {
	if db.Error != nil {
		return fmt.Errorf("outbox: %w", db.Error)
	}
	tx, ok := db.Statement.ConnPool.(Tx)
	if !ok {
		return ErrNoTransaction
	}
	if db.DryRun {
		return nil
	}
	return add(db.Statement.Context, tx, e)
}

// unprepared bypasses GORM's statement cache, in which each distinct key would leave a statement behind.
func unprepared[T any](tx T) T {
	for {
		prepared, ok := any(tx).(*gorm.PreparedStmtTX)
		if !ok {
			return tx
		}
		tx = prepared.Tx.(T)
	}
}

func add(ctx context.Context, tx Tx, e event.Event) error {
	if e.Empty() {
		return nil
	}
	if err := e.Validate(); err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	tx = unprepared(tx)
	if err := insertEvent(ctx, tx, e); err != nil {
		return err
	}
	if watched, ok := tx.(*transaction); ok {
		watched.keep(e.Keys)
	}
	return nil
}

func insertEvent(ctx context.Context, tx Tx, e event.Event) error {
	switch {
	case e.Len() > 1:
		for value := range e.Encode() {
			if err := insert(ctx, tx, KindEvent, value); err != nil {
				return err
			}
		}
		return nil
	case len(e.Keys) == 1:
		return insert(ctx, tx, KindKey, []byte(e.Keys[0]))
	default:
		return insert(ctx, tx, KindPrefix, []byte(e.Prefixes[0]))
	}
}

// insert writes the value as a hexadecimal literal. That takes one round trip
// where a placeholder takes two, and no character set or SQL mode can alter it.
func insert(ctx context.Context, tx Tx, kind string, value []byte) error {
	_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO "+Table+" (kind,cache_key) VALUES ('%s',X'%x')", kind, value))
	if err != nil {
		return fmt.Errorf("outbox: insert into %s: %w", Table, err)
	}
	return nil
}
