package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"gorm.io/gorm"
)

const (
	// maxPendingBytes bounds what a transaction keeps for AfterCommit.
	maxPendingBytes = 4 << 20
	// entryBytes is what a key or a savepoint costs besides its text.
	entryBytes = 16
)

// watchCommits wraps the connection pool, since GORM has no callback for a commit.
func (p *Plugin) watchCommits(db *gorm.DB) error {
	if _, inTransaction := db.Statement.ConnPool.(gorm.TxCommitter); inTransaction {
		return errors.New("outbox: AfterCommit needs the plugin on the handle from gorm.Open, not on a transaction")
	}
	if prepared, ok := db.ConnPool.(*gorm.PreparedStmtDB); ok {
		prepared.ConnPool = p.watchPool(prepared.ConnPool)
	} else {
		db.ConnPool = p.watchPool(db.ConnPool)
		db.Statement.ConnPool = db.ConnPool
	}
	err := around(db.Callback().Raw(), "gorm:raw", func(db *gorm.DB, next func(*gorm.DB)) {
		next(db)
		if tx, ok := unprepared(db.Statement.ConnPool).(*transaction); ok && db.Error == nil && !db.DryRun {
			tx.follow(dialect(db.Name()), db.Statement.SQL.String())
		}
	})
	// A resolver may give a write another pool, which is not wrapped.
	const begin = "gorm:begin_transaction"
	for _, c := range []chain{db.Callback().Create(), db.Callback().Update(), db.Callback().Delete()} {
		if err == nil && c.Get(begin) != nil { // it is not there with SkipDefaultTransaction
			err = around(c, begin, func(db *gorm.DB, next func(*gorm.DB)) {
				_, joined := db.Statement.ConnPool.(gorm.TxCommitter)
				if next(db); !joined {
					db.Statement.ConnPool = p.watchTransaction(db.Statement.Context, db.Statement.ConnPool)
				}
			})
		}
	}
	return err
}

func (p *Plugin) watchPool(inner gorm.ConnPool) gorm.ConnPool {
	watched := &pool{inner, p}
	if db, ok := inner.(*sql.DB); ok {
		return &sqlPool{db, watched}
	}
	return watched
}

func (p *Plugin) watchTransaction(ctx context.Context, conn gorm.ConnPool) gorm.ConnPool {
	switch tx := conn.(type) {
	case *transaction:
	case *gorm.PreparedStmtTX: // it stays outermost, where GORM looks for it
		tx.Tx = p.watchTransaction(ctx, tx.Tx).(gorm.Tx)
	case gorm.Tx:
		return &transaction{Tx: tx, ctx: ctx, plugin: p}
	}
	return conn
}

// A pool begins transactions that call AfterCommit.
type pool struct {
	gorm.ConnPool
	plugin *Plugin
}

// BeginTx implements [gorm.ConnPoolBeginner].
func (p *pool) BeginTx(ctx context.Context, options *sql.TxOptions) (tx gorm.ConnPool, err error) {
	switch inner := p.ConnPool.(type) {
	case gorm.TxBeginner:
		tx, err = inner.BeginTx(ctx, options)
	case gorm.ConnPoolBeginner:
		tx, err = inner.BeginTx(ctx, options)
	default:
		err = gorm.ErrInvalidTransaction
	}
	if err != nil {
		return tx, err
	}
	return p.plugin.watchTransaction(ctx, tx), nil
}

// GetDBConn implements [gorm.GetDBConnector].
func (p *pool) GetDBConn() (*sql.DB, error) { return sqlDB(p.ConnPool) }

func sqlDB(conn gorm.ConnPool) (*sql.DB, error) {
	return (&gorm.DB{Config: &gorm.Config{ConnPool: conn}}).DB()
}

// An sqlPool keeps the methods, such as SetMaxOpenConns, that other plugins look for.
type sqlPool struct {
	*sql.DB
	*pool
}

// BeginTx implements [gorm.ConnPoolBeginner].
func (p *sqlPool) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	return p.pool.BeginTx(ctx, options)
}

// A transaction keeps the keys that are recorded in it until it ends.
type transaction struct {
	gorm.Tx
	ctx    context.Context
	plugin *Plugin

	mu         sync.Mutex
	keys       []string
	bytes      int
	omitted    int
	savepoints map[string]mark
}

// A mark is how far a transaction had got at a savepoint.
type mark struct{ keys, bytes, omitted int }

// GetDBConn implements [gorm.GetDBConnector].
func (t *transaction) GetDBConn() (*sql.DB, error) { return sqlDB(t.Tx) }

func (t *transaction) keep(keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if size := len(key) + entryBytes; t.bytes+size <= maxPendingBytes {
			t.keys, t.bytes = append(t.keys, key), t.bytes+size
		} else {
			t.omitted++
		}
	}
}

// follow notes what a statement did to savepoints.
func (t *transaction) follow(d dialect, statement string) {
	if statement = statement[d.blank(statement):]; statement == "" {
		return
	}
	length, _ := d.term(statement)
	verb := raw(statement[:length])
	if !verb.is("SAVEPOINT", "ROLLBACK") {
		return
	}
	terms := d.terms(raw(statement))
	name := terms[max(seek(terms, ";")-1, 0)].name()
	t.mu.Lock()
	defer t.mu.Unlock()
	if verb.is("ROLLBACK") {
		m := t.savepoints[name] // one that was not kept drops every key, which the relay still delivers
		t.keys, t.bytes, t.omitted = t.keys[:min(m.keys, len(t.keys))], m.bytes, m.omitted
		return
	}
	if t.savepoints == nil {
		t.savepoints = map[string]mark{}
	}
	if delete(t.savepoints, name); len(t.savepoints) < maxPendingBytes/entryBytes/4 {
		t.savepoints[name] = mark{len(t.keys), t.bytes, t.omitted}
	}
}

// Commit implements [gorm.TxCommitter].
func (t *transaction) Commit() error {
	if err := t.Tx.Commit(); err != nil {
		return err
	}
	t.mu.Lock()
	keys, omitted := t.keys, t.omitted
	t.keys, t.savepoints = nil, nil
	t.mu.Unlock()
	if len(keys) == 0 {
		return nil
	}
	logger := cmp.Or(t.plugin.Logger, slog.Default())
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if err := t.plugin.call(t.ctx, keys); err != nil {
		logger.WarnContext(t.ctx, "AfterCommit failed; the relay will delete the keys", "keys", len(keys)+omitted, "error", err)
	} else if omitted > 0 {
		logger.InfoContext(t.ctx, "too many keys for AfterCommit; the relay will delete the rest", "keys", omitted)
	}
	return nil
}

// call runs AfterCommit apart, so that the timeout holds even if it ignores its context.
func (p *Plugin) call(ctx context.Context, keys []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.AfterCommitTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("panic: %v", cause)
			}
		}()
		done <- p.AfterCommit(ctx, keys...)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
