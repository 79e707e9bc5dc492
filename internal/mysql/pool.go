// Package mysql is unstale's own use of MySQL: the tables, the outbox
// reads, the lease, the replica heartbeat, and the primary's identity.
package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	// ioTimeout bounds silence on a connection, not the length of a query's result.
	ioTimeout = 10 * time.Second
	// quickTimeout bounds the statements that touch a row or none.
	quickTimeout = 3 * time.Second

	maxIdleConns = 4
)

// DB is a pool of connections to one database.
type DB struct {
	Server
	pool *sql.DB
	// mariaDB is nil until the server has been asked.
	mariaDB atomic.Pointer[bool]
	// follower is nil unless the pool comes from [Server.OpenFollowing].
	follower *follower
}

// Open returns a pool that connects on first use.
func (s Server) Open() *DB {
	sharing := &sharingConnector{Connector: connector{s.cfg}}
	sharing.pool = sql.OpenDB(sharing)
	sharing.pool.SetMaxIdleConns(maxIdleConns)
	return &DB{Server: s, pool: sharing.pool}
}

// OpenLean is Open for work that never rests for long. It closes the connections that a burst has left spare.
func (s Server) OpenLean() *DB {
	const spareFor = 5 * time.Second
	db := s.Open()
	db.pool.SetConnMaxIdleTime(spareFor) // the one that was used last is always used next
	return db
}

// OpenFollowing returns a pool for one goroutine, whose connection is replaced every few seconds.
// It follows a name or a proxy to the next primary, even if the last one stays up.
func (s Server) OpenFollowing() *DB {
	pool := sql.OpenDB(connector{s.cfg})
	pool.SetMaxIdleConns(1)
	return &DB{Server: s, pool: pool, follower: new(follower)}
}

// Pool is for statements that are not unstale's own.
func (db *DB) Pool() *sql.DB { return db.pool }

// Close ends the pool's connections.
func (db *DB) Close() { _ = db.pool.Close() }

// connector gives each new connection the session settings that unstale relies on.
type connector struct{ cfg *mysql.Config }

var sessionSettings = []string{
	// Under REPEATABLE READ, deleting a row that another relay has already deleted
	// locks the gap around it, and the application's inserts would wait.
	"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
	"SET autocommit=1",
}

func (connector) Driver() driver.Driver { return mysql.MySQLDriver{} }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := mysql.NewConnector(c.cfg)
	if err != nil {
		return nil, err
	}
	conn, err := inner.Connect(ctx)
	if err != nil {
		return nil, explainHangUp(c.cfg, err)
	}
	for _, setting := range sessionSettings {
		if _, err := conn.(driver.ExecerContext).ExecContext(ctx, setting, nil); err != nil {
			_ = conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// row runs a quick query that returns one row.
func (db *DB) row(ctx context.Context, query string, args []any, into ...any) error {
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if err := db.follow(ctx); err != nil {
		return err
	}
	err := db.pool.QueryRowContext(ctx, query, args...).Scan(into...)
	return db.explain(err)
}

// exec runs a quick statement.
func (db *DB) exec(ctx context.Context, statement string, args ...any) error {
	_, err := db.execResult(ctx, statement, args...)
	return err
}

// execResult is exec for a caller that needs to know what the statement did.
func (db *DB) execResult(ctx context.Context, statement string, args ...any) (sql.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if err := db.follow(ctx); err != nil {
		return nil, err
	}
	result, err := db.pool.ExecContext(ctx, statement, args...)
	return result, db.explainWrite(ctx, err)
}

// Texts returns all the rows of a query, with NULL as the empty string.
func (db *DB) Texts(ctx context.Context, query string, args ...any) ([][]string, error) {
	if err := db.follow(ctx); err != nil {
		return nil, err
	}
	rows, err := db.pool.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, db.explain(err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, db.explain(err)
	}

	cells := make([]sql.NullString, len(columns))
	into := make([]any, len(columns))
	for i := range cells {
		into[i] = &cells[i]
	}
	var texts [][]string
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return texts, db.explain(err)
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		texts = append(texts, row)
	}
	return texts, db.explain(rows.Err())
}

// MariaDB reports whether the server is one. It asks once.
func (db *DB) MariaDB(ctx context.Context) (bool, error) {
	if known := db.mariaDB.Load(); known != nil {
		return *known, nil
	}
	var is bool
	if err := db.row(ctx, "SELECT @@version LIKE '%MariaDB%'", nil, &is); err != nil {
		return false, err
	}
	db.mariaDB.Store(&is)
	return is, nil
}
