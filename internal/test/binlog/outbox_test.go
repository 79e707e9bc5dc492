package binlog

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/unstale/unstale/internal/base/spans"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/outbox"
)

// Each kind of server plans the relay's DELETE in its own way, so this test runs with those of the binlog.
func TestDeletingOutboxRowsWaitsForNoUncommittedInsert(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 3, 400, 2500} {
		r := newFixture(t, "")
		open, err := r.DB.Begin()
		r.Must(err)
		for range 2 {
			r.exec("INSERT INTO unstale_outbox (cache_key) VALUES " + strings.Repeat(",('k')", n)[1:])
			r.Must(outbox.AddSQL(t.Context(), open, "uncommitted"))
		}
		r.exec("ANALYZE TABLE unstale_outbox")
		table := r.primary.Outbox(outbox.Table)
		var rows []outboxtable.Run
		r.Must(table.Poll(t.Context(), []spans.Span{{Last: math.MaxUint64}}, 2*n, func(row outboxtable.Row) error {
			rows = append(rows, outboxtable.Run{Span: spans.Span{First: row.ID, Last: row.ID}, Created: row.Created})
			return nil
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		err = table.Delete(ctx, rows)
		cancel()
		r.Must(open.Commit())
		if left := r.value("SELECT COUNT(*) FROM unstale_outbox"); err != nil || left != "2" {
			t.Fatalf("of %d rows and 2 uncommitted, %s are left: %v", len(rows), left, err)
		}
	}
}
