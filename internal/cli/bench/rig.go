// Package bench holds the workloads by which invalidation is measured. They run
// against any system that records a key in a transaction and deletes it afterwards.
package bench

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/redis"
)

const (
	// Writers is the number of transactions in flight.
	Writers = 16
	// spareConnections are kept idle besides the writers'.
	spareConnections = 4
	defaultPatience  = 10 * time.Second
)

// System is the thing measured.
type System struct {
	// Record writes one invalidation row for each key.
	Record func(ctx context.Context, tx *sql.Tx, keys []string) error
	// Transact, if set, runs a whole transaction of the latency workload in place of Record:
	// the update, the key's invalidation, a call of committing, and the commit.
	Transact func(ctx context.Context, update, key string, committing func()) error
	// Freeze and Thaw stop and resume the process that reads MySQL.
	Freeze, Thaw func() error
	// Settle, if set, returns once earlier work can no longer disturb a measurement.
	Settle func(ctx context.Context) error
}

// Rig is a database and a Redis to run workloads on.
type Rig struct {
	DB *sql.DB
	// KeyBytes, if set, pads each key to that length.
	KeyBytes int
	// Patience is how long keys may stand still before they count as lost.
	Patience time.Duration

	table, prefix string
	layout        redis.Layout
	masterOf      func(string) int
	clients       *redis.Clients
	// keysMade numbers the keys.
	keysMade atomic.Int64
}

// NewRig creates the table name_items. Its keys begin with name and a colon.
func NewRig(ctx context.Context, db *sql.DB, deployment redis.Deployment, name string) (*Rig, error) {
	layout := (&redis.Surveyor{Deployment: deployment}).Survey(ctx)
	if err := layout.Err(); err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(Writers + spareConnections)
	r := &Rig{
		DB:       db,
		Patience: defaultPatience,
		table:    name + "_items",
		prefix:   name + ":",
		layout:   layout,
		masterOf: layout.Router(),
		clients:  deployment.Connect(func() {}),
	}
	// Dropping first proves the right to drop, so nothing is created that cannot be removed.
	if err := r.dropTable(ctx); err != nil {
		r.clients.Close()
		return nil, fmt.Errorf("try dropping the benchmark's table before creating it: %w", err)
	}
	if err := r.createTable(ctx); err != nil {
		return nil, errors.Join(err, r.Close(context.WithoutCancel(ctx)))
	}
	return r, nil
}

// createTable gives each writer a row of its own to update.
func (r *Rig) createTable(ctx context.Context) error {
	_, err := r.DB.ExecContext(ctx, "CREATE TABLE "+r.table+" (id INT PRIMARY KEY, n BIGINT NOT NULL DEFAULT 0)")
	if err != nil {
		return err
	}
	for id := range Writers {
		if _, err := r.DB.ExecContext(ctx, fmt.Sprintf("INSERT INTO %s (id) VALUES (%d)", r.table, id)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rig) dropTable(ctx context.Context) error {
	_, err := r.DB.ExecContext(ctx, "DROP TABLE IF EXISTS "+r.table)
	return err
}

// Close drops the table and deletes the keys.
func (r *Rig) Close(ctx context.Context) error {
	defer r.clients.Close()
	if err := r.dropTable(ctx); err != nil {
		return err
	}
	return r.unlinkAll(ctx)
}

// write calls transact with 0 to n-1, spread over the writers. Update is a statement that changes the writer's row.
func (r *Rig) write(ctx context.Context, n int, transact func(ctx context.Context, i int, update string) error) error {
	g, ctx := errgroup.WithContext(ctx)
	endless := context.WithoutCancel(ctx) // a context that can end costs a goroutine for each transaction
	for w := range Writers {
		update := fmt.Sprintf("UPDATE %s SET n = n + 1 WHERE id = %d", r.table, w)
		g.Go(func() error {
			for i := w; i < n && ctx.Err() == nil; i += Writers {
				if err := transact(endless, i, update); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return g.Wait()
}

// transact calls committing just before it sends COMMIT.
func (r *Rig) transact(ctx context.Context, s System, update string, keys []string, committing func()) error {
	tx, err := r.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, update); err != nil {
		return err
	}
	if err := s.Record(ctx, tx, keys); err != nil {
		return err
	}
	committing()
	return tx.Commit()
}

// Commit records the keys as fast as the writers can, so many in each transaction.
func (r *Rig) Commit(ctx context.Context, s System, keys []string, perTransaction int) error {
	chunks := slices.Collect(slices.Chunk(keys, perTransaction))
	return r.write(ctx, len(chunks), func(ctx context.Context, i int, update string) error {
		return r.transact(ctx, s, update, chunks[i], func() {})
	})
}

// prepare returns n keys that are in Redis, once the system is quiet.
func (r *Rig) prepare(ctx context.Context, s System, n int) ([]string, error) {
	keys := r.Keys(n)
	if err := r.Warm(ctx, keys); err != nil {
		return nil, err
	}
	if s.Settle == nil {
		return keys, nil
	}
	return keys, s.Settle(ctx)
}
