package mysql

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/retry"
)

// The roles that one process at a time holds for a database.
const (
	RelayLease  = "relay"
	BinlogLease = "binlog"
)

const (
	// leaseSeconds is how long a frozen or cut-off holder keeps the lease.
	leaseSeconds  = "3"
	renewInterval = 500 * time.Millisecond
)

// Lease is a named lock on a connection that MySQL ends after three seconds
// of silence. It needs no clock and writes nothing, not even to the binlog.
type Lease struct {
	// OnBreak, if set, is told why [Lease.Keep] has to take the lease again.
	OnBreak func(cause error)

	db   *DB
	name string

	// turn guards the rest. Renewals and waits for a commit take turns on the connection.
	turn *semaphore.Weighted
	conn *sql.Conn
	// nextGTID is the one that the next wait is for. It is empty before a connection's first wait.
	nextGTID string
}

// Lease returns the lease for a role in this database, not yet held.
func (db *DB) Lease(role string) *Lease {
	sum := sha256.Sum256([]byte(db.cfg.DBName)) // lock names are server-wide, and short
	name := fmt.Sprintf("unstale.%s.%x", role, sum[:12])
	return &Lease{db: db, name: name, turn: semaphore.NewWeighted(1)}
}

// Acquire takes or renews the lease. If another has it, Acquire waits for so many seconds.
func (l *Lease) Acquire(ctx context.Context, waitSeconds int) (held bool, err error) {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer l.turn.Release(1)

	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	held, err = l.lock(ctx, waitSeconds)
	if err != nil {
		l.Release() // the next attempt starts on a new connection
	}
	return held, explainLock(l.db.explain(err))
}

func (l *Lease) lock(ctx context.Context, waitSeconds int) (held bool, err error) {
	if l.conn == nil {
		if err := l.connect(ctx); err != nil {
			return false, err
		}
	}
	// A holder only checks that it still has the lock. That query also keeps the connection alive.
	const query = "SELECT IF(IS_USED_LOCK(?) <=> CONNECTION_ID(), 1, GET_LOCK(?, ?) <=> 1)"
	err = l.conn.QueryRowContext(ctx, query, l.name, l.name, waitSeconds).Scan(&held)
	return held, err
}

func (l *Lease) connect(ctx context.Context) error {
	conn, err := l.db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	l.conn = conn
	l.nextGTID = ""
	_, err = conn.ExecContext(ctx, "SET wait_timeout = "+leaseSeconds)
	return err
}

// Keep renews the lease until ctx ends or another takes it, which is no error.
// A holder that was frozen takes the lease back if nobody else has.
func (l *Lease) Keep(ctx context.Context) error {
	for retry.Sleep(ctx, renewInterval) {
		held, err := l.Acquire(ctx, 0)
		if err != nil && ctx.Err() == nil {
			held, err = l.takeAgain(ctx, err)
		}
		if !held && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// takeAgain follows the loss of the connection. It waits a second for the server to free that one's lock.
func (l *Lease) takeAgain(ctx context.Context, cause error) (held bool, err error) {
	if l.OnBreak != nil && !IsFull(cause) { // a full server refused a new connection, so the break is no news
		l.OnBreak(cause)
	}
	return l.Acquire(ctx, 1)
}

// Release gives the lease up, by ending its connection. No other call may be under way.
func (l *Lease) Release() {
	if l.conn == nil {
		return
	}
	// This error makes database/sql close the connection. Close would return it to the pool, lock and all.
	_ = l.conn.Raw(func(any) error { return driver.ErrBadConn })
	l.conn = nil
}

// Taken reports whether anyone holds the lease.
func (l *Lease) Taken(ctx context.Context) (taken bool, err error) {
	err = l.db.row(ctx, "SELECT IS_USED_LOCK(?) IS NOT NULL", []any{l.name}, &taken)
	return taken, err
}
