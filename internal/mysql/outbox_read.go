package mysql

import (
	"context"
	"database/sql"
	"math/bits"
	"strconv"
	"strings"

	"github.com/unstale/unstale/internal/base/spans"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
)

// readShape is all that the text of a table's read depends on.
type readShape struct{ ranges, limit int }

func (s readShape) text(table string) string {
	const inRange = "id BETWEEN ? AND ?"
	value := "LEFT(cache_key," + strconv.Itoa(outboxtable.MaxReadBytes) + ")"
	return "SELECT id," + createdMicros + ",kind," + value + " FROM " + table + " FORCE INDEX(PRIMARY)" +
		" WHERE " + strings.Repeat(inRange+" OR ", s.ranges-1) + inRange +
		" ORDER BY id LIMIT " + strconv.Itoa(s.limit)
}

// queryFunc runs a read. Bounds holds the first and the last id of each range.
type queryFunc func(ctx context.Context, shape readShape, bounds []any) (*sql.Rows, error)

// plainQuery sends each read as text.
func plainQuery(pool *sql.DB, table string) queryFunc {
	return func(ctx context.Context, shape readShape, bounds []any) (*sql.Rows, error) {
		return pool.QueryContext(ctx, shape.text(table), bounds...)
	}
}

// preparedQuery prepares one statement for each shape. Once the server has had no statement to spare, it sends text.
func preparedQuery(pool *sql.DB, table string) queryFunc {
	statements := map[readShape]*sql.Stmt{}
	prepared := func(ctx context.Context, shape readShape, bounds []any) (*sql.Rows, error) {
		if statements[shape] == nil {
			statement, err := pool.PrepareContext(ctx, shape.text(table))
			if err != nil {
				return nil, err
			}
			statements[shape] = statement
		}
		return statements[shape].QueryContext(ctx, bounds...) // this prepares it again on a new connection
	}

	plain := plainQuery(pool, table)
	refused := false
	return func(ctx context.Context, shape readShape, bounds []any) (*sql.Rows, error) {
		if refused {
			return plain(ctx, shape, bounds)
		}
		rows, err := prepared(ctx, shape, bounds)
		if Number(err) == errTooManyStatements {
			refused = true
			return plain(ctx, shape, bounds)
		}
		return rows, err
	}
}

func (db *DB) reader(query queryFunc) outboxtable.ReadFunc {
	return func(ctx context.Context, ids []spans.Span, limit int, visit func(outboxtable.Row) error) error {
		bounds := paddedBounds(ids)
		rows, err := query(ctx, readShape{ranges: len(bounds) / 2, limit: limit}, bounds)
		if err != nil {
			return db.explain(err)
		}
		defer rows.Close()
		return db.visitRows(rows, visit)
	}
}

// paddedBounds lists the first and the last id of each range. It repeats the
// last range up to a power of two, so that there are few statements to prepare.
func paddedBounds(ids []spans.Span) []any {
	last := len(ids) - 1
	ranges := 1 << bits.Len(uint(last))
	bounds := make([]any, 0, 2*ranges)
	for i := range ranges {
		span := ids[min(i, last)]
		bounds = append(bounds, span.First, span.Last)
	}
	return bounds
}

func (db *DB) visitRows(rows *sql.Rows, visit func(outboxtable.Row) error) error {
	var id, micros integer
	var kind, value sql.RawBytes
	into := []any{&id, &micros, &kind, &value}

	var row outboxtable.Row
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return db.explain(err)
		}
		row.ID = uint64(id)
		row.Created = int64(micros)
		row.Value = value
		if row.Kind != string(kind) { // most rows share a kind, which saves allocating a string
			row.Kind = string(kind)
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return db.explain(rows.Err())
}

// integer holds 64 bits, signed or not. database/sql would convert between the two through text.
type integer uint64

func (i *integer) Scan(value any) error {
	if n, ok := value.(int64); ok {
		*i = integer(n)
		return nil
	}
	var large sql.Null[uint64]
	err := large.Scan(value)
	*i = integer(large.V)
	return err
}
