package binlog

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/unstale/unstale/internal/base/spans"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/internal/test/servers"
	"github.com/unstale/unstale/outbox"
)

func TestOutboxReadsFindJustTheRowsInTheirRanges(t *testing.T) {
	t.Parallel()
	r := newFixture(t, servers.NewMySQL(t, servers.MySQLOptions{}).DSN())
	const created = 1_000_002 // microseconds
	all := []uint64{1, 2, 3, 5, 8, 9, math.MaxInt64, math.MaxInt64 + 1, math.MaxUint64 - 2}
	for _, id := range all {
		r.exec(fmt.Sprintf("INSERT INTO unstale_outbox (id, created_at, cache_key) VALUES (%d, '1970-01-01 00:00:01.000002', '%[1]d')", id))
	}
	table := r.primary.Outbox(outbox.Table)
	starved := r.primary.Outbox(outbox.Table)
	ranges := []spans.Span{
		{First: 1, Last: 1},
		{First: 3, Last: 4},
		{First: 8, Last: 8},
		{First: 10, Last: math.MaxInt64},
		{First: math.MaxInt64 + 1, Last: math.MaxUint64},
	}
	for _, read := range []outboxtable.ReadFunc{table.Poll, table.Sweep, starved.Poll} {
		for n, want := range map[int][]uint64{
			1: {1},
			3: {1, 3, 8},
			4: {1, 3, 8, all[6]},
			5: {1, 3, 8, all[6], all[7], all[8]},
		} {
			var got []uint64
			r.Must(read(t.Context(), ranges[:n], 100, func(row outboxtable.Row) error {
				got = append(got, row.ID)
				if string(row.Value) != fmt.Sprint(row.ID) || row.Kind != outbox.KindKey || row.Created != created {
					t.Errorf("got the row %+v", row)
				}
				return nil
			}))
			if !slices.Equal(got, want) {
				t.Errorf("%v hold %v, want %v", ranges[:n], got, want)
			}
		}
		r.exec("SET GLOBAL max_prepared_stmt_count = 0") // as if another client had used them up
	}
}
