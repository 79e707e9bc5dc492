package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/unstale/unstale/event"
)

// connection is a transaction as GORM holds it.
type connection interface {
	gorm.ConnPool
	gorm.TxCommitter
}

// A write stands in for the transaction while GORM sends one statement. Only
// then are the conditions and values final, whatever API or scope made them.
type write struct {
	connection
	*recorder
	ctx     context.Context
	stmt    *gorm.Statement
	scanner *gorm.DB
	tx      connection    // past GORM's statement cache, which would keep each distinct statement
	reader  gorm.ConnPool // tx, except in a peek
	table   *table
	keys    []string
	reads   int

	// written is whether rows may have changed.
	written bool
	// finish, if set, reads the rows again once GORM is done with the result.
	finish   func() error
	affected int64 // negative if unknown
}

func (r *recorder) watch(db *gorm.DB, send func(*gorm.DB)) {
	stmt := db.Statement
	if db.Error != nil || db.DryRun || stmt.Schema == nil || !r.keyed(stmt.Schema.ModelType) {
		send(db)
		return
	}
	conn, ok := stmt.ConnPool.(connection)
	if !ok {
		_ = db.AddError(fmt.Errorf("%w (%s has CacheKeys, so it needs one even with SkipDefaultTransaction)", ErrNoTransaction, stmt.Schema.Name))
		return
	}
	w := &write{
		connection: conn, recorder: r, ctx: stmt.Context, stmt: stmt,
		scanner: db.Session(&gorm.Session{NewDB: true}), tx: unprepared(conn), reader: unprepared(conn), affected: -1,
	}
	rollBack := true // stays so if CacheKeys panics, after which GORM would keep the locks
	defer func() {
		stmt.ConnPool = conn
		if rollBack {
			_ = conn.Rollback()
		}
	}()
	stmt.ConnPool = w
	send(db)
	err := w.record()
	if db.AddError(err) != nil && w.table != nil {
		r.tables.Delete(w.table.name) // it may have been altered
	}
	// A caller that ignores the error must not be able to commit.
	rollBack = w.written && (err != nil || w.finish == nil) && !w.implicit()
}

func (w *write) record() error {
	if !w.written || w.finish == nil {
		return nil
	}
	if err := w.finish(); err != nil {
		return err
	}
	slices.Sort(w.keys)
	if err := add(w.ctx, w.tx, event.Event{Keys: slices.Compact(w.keys)}); err != nil {
		return fmt.Errorf("record the CacheKeys of %s: %w", w.stmt.Schema.Name, err)
	}
	return nil
}

// implicit reports whether GORM began the transaction, for this write or for
// the one whose association it saves. GORM then rolls it back on any error.
func (w *write) implicit() (found bool) {
	w.stmt.Settings.Range(func(key, _ any) bool {
		name, _ := key.(string)
		found = strings.HasSuffix(name, "gorm:started_transaction")
		return !found
	})
	return found
}

// ExecContext implements [gorm.ConnPool].
func (w *write) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if query != w.stmt.SQL.String() { // a field's GormValue may send statements of its own
		return w.connection.ExecContext(ctx, query, args...)
	}
	s, err := w.open(query, args)
	if err != nil {
		return nil, err
	}
	if s.inserts() && w.dialect == mysql {
		return w.insertMySQL(s)
	}
	planned, err := w.plan(s)
	if err != nil {
		return nil, err
	}
	return w.send(planned)
}

// QueryContext implements [gorm.ConnPool]. GORM uses it for RETURNING.
func (w *write) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if query != w.stmt.SQL.String() {
		return w.connection.QueryContext(ctx, query, args...)
	}
	if w.dialect == mysql {
		return nil, unknown("it has RETURNING; set the MySQL driver's DisableWithReturning")
	}
	s, err := w.open(query, args)
	if err != nil {
		return nil, err
	}
	planned, err := w.plan(s)
	if err != nil {
		return nil, err
	}
	rows, err := w.tx.QueryContext(ctx, planned.text, planned.args...)
	w.written = err == nil
	return rows, err
}

func (w *write) open(query string, args []any) (*statement, error) {
	s, err := w.parse(snippet{text: query, args: args})
	if err != nil {
		return nil, err
	}
	if cached, ok := w.tables.Load(s.target()); ok {
		w.table = cached.(*table)
		return s, nil
	}
	return s, w.describe(s)
}

// plan reads the old rows, sets finish, and returns the statement to send.
func (w *write) plan(s *statement) (snippet, error) {
	if s.inserts() {
		return w.insertSQLite(s)
	}
	return w.update(s)
}

// send runs a statement that changes the model's rows.
func (w *write) send(s snippet) (sql.Result, error) {
	result, err := w.tx.ExecContext(w.ctx, s.text, s.args...)
	if err != nil {
		return nil, err
	}
	w.written = true
	w.affected, err = result.RowsAffected()
	return result, err
}

func (w *write) tooMany() error {
	return fmt.Errorf("%w: over %d of %s; write them in batches, or raise Plugin.MaxRows", ErrTooManyRows, w.maxRows, w.table.name)
}

func unknown(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnknownRows, fmt.Sprintf(format, args...))
}
