package database

import (
	"context"
	"math"

	"github.com/unstale/unstale/internal/relay"
	"github.com/unstale/unstale/internal/spans"
	"github.com/unstale/unstale/outbox"
)

// scanRows keeps each query, and so the snapshot that it holds, short.
const scanRows = 20_000

// ScanOutbox visits every committed row of the outbox table, by id, without locks.
func (db *DB) ScanOutbox(ctx context.Context, visit func(relay.Row)) error {
	read, rest := db.reader(outbox.Table, db.pool.QueryContext), spans.Span{Last: math.MaxUint64}
	for {
		n := 0
		err := read(ctx, []spans.Span{rest}, scanRows, func(row relay.Row) error {
			visit(row)
			n, rest.First = n+1, row.ID+1
			return nil
		})
		if err != nil || n < scanRows || rest.First == 0 {
			return err
		}
	}
}
