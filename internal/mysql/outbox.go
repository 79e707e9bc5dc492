package mysql

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/unstale/unstale/internal/base/spans"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
)

// createdMicros is created_at in microseconds since 1970, and 0 for a zero date.
// The epoch is a TIMESTAMP literal, as a plain string would be parsed anew for each row.
const createdMicros = "IFNULL(TIMESTAMPDIFF(MICROSECOND,TIMESTAMP'1970-01-01 00:00:00',created_at),0)"

// Outbox returns the outbox table of that name.
func (db *DB) Outbox(name string) outboxtable.Access {
	return outboxtable.Access{
		Poll:  db.reader(preparedQuery(db.pool, name)),
		Sweep: db.reader(plainQuery(db.pool, name)),
		ReadLarge: func(ctx context.Context, row outboxtable.Row, use func(outboxtable.Large) error) error {
			return db.readLarge(ctx, name, row, use)
		},
		NextID: func(ctx context.Context) (uint64, error) { return db.nextID(ctx, name) },
		Delete: func(ctx context.Context, rows []outboxtable.Run) error {
			return db.deleteRows(ctx, name, rows)
		},
	}
}

// scanRows keeps each query of a scan, and so the snapshot that it holds, short.
const scanRows = 20_000

// ScanOutbox visits every committed row of the outbox table, by id, without locks.
// Of a large row it reads only the start.
func (db *DB) ScanOutbox(ctx context.Context, visit func(outboxtable.Row)) error {
	read := db.reader(plainQuery(db.pool, outboxtable.Name))
	rest := spans.Span{Last: math.MaxUint64}
	for {
		rows := 0
		err := read(ctx, []spans.Span{rest}, scanRows, func(row outboxtable.Row) error {
			visit(row)
			rows++
			rest.First = row.ID + 1
			return nil
		})
		if err != nil {
			return err
		}
		pastHighestID := rest.First == 0
		if rows < scanRows || pastHighestID {
			return nil
		}
	}
}

// Backlog is what waits in the outbox table.
type Backlog struct {
	// Rows counts up to [MaxBacklogRows].
	Rows     int
	OldestID uint64
	// Age is the oldest row's, by MySQL's clock.
	Age time.Duration
}

// MaxBacklogRows keeps the count cheap.
const MaxBacklogRows = 100_000

// Backlog looks at the head of the outbox table.
func (db *DB) Backlog(ctx context.Context) (Backlog, error) {
	const age = "IFNULL(TIMESTAMPDIFF(MICROSECOND, created_at, UTC_TIMESTAMP(6)), 0)"
	head := "SELECT id FROM " + outboxtable.Name + " LIMIT " + strconv.Itoa(MaxBacklogRows)
	query := "SELECT id, " + age + ", (SELECT COUNT(*) FROM (" + head + ") head)" +
		" FROM " + outboxtable.Name + " ORDER BY id LIMIT 1"

	var backlog Backlog
	var micros int64
	err := db.row(ctx, query, nil, &backlog.OldestID, &micros, &backlog.Rows)
	if errors.Is(err, sql.ErrNoRows) {
		return backlog, nil
	}
	if micros > 0 { // a writer may have given a time in the future
		backlog.Age = time.Duration(micros) * time.Microsecond
	}
	return backlog, err
}
