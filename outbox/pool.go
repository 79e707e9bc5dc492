package outbox

import (
	"context"
	"database/sql"
	"errors"

	"gorm.io/gorm"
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
