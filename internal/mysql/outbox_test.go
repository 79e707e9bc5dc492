package mysql

import (
	"database/sql/driver"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/unstale/unstale/internal/base/spans"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
)

func TestRangesArePaddedToAPowerOfTwo(t *testing.T) {
	ids := []spans.Span{{First: 1, Last: 2}, {First: 4, Last: 4}, {First: 6, Last: 9}}
	for n, want := range map[int][]uint64{1: {1, 2}, 2: {1, 2, 4, 4}, 3: {1, 2, 4, 4, 6, 9, 6, 9}} {
		got := paddedBounds(ids[:n])
		if !slices.EqualFunc(got, want, func(a any, b uint64) bool { return a == b }) {
			t.Errorf("%v became %v", ids[:n], got)
		}
	}
}

func TestEachShapeOfPollIsPreparedOnce(t *testing.T) {
	const one = "WHERE id BETWEEN ? AND ? ORDER BY id LIMIT "
	db := scripted(t,
		step{has: "PREPARE"}, step{has: one + "10"}, step{has: "EXECUTE"},
		step{has: "PREPARE"}, step{has: one + "20"},
		refuse("PREPARE", errTooManyStatements), step{has: "? OR id"}, step{has: "? OR id"},
	)
	read := db.reader(preparedQuery(db.pool, "outbox"))
	for _, shape := range []readShape{{1, 10}, {1, 10}, {1, 20}, {2, 10}, {2, 10}} {
		if err := read(t.Context(), make([]spans.Span, shape.ranges), shape.limit, nil); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAScanReadsIdsOfAnySize(t *testing.T) {
	db := scripted(t, step{has: "FROM unstale_outbox", rows: [][]driver.Value{
		{int64(1), int64(-5), []byte("key"), []byte("a")},
		{[]byte("18446744073709551615"), int64(7), []byte("prefix"), []byte("b")},
	}})
	var got []outboxtable.Row
	err := db.ScanOutbox(t.Context(), func(row outboxtable.Row) {
		row.Value = slices.Clone(row.Value)
		got = append(got, row)
	})
	want := []outboxtable.Row{
		{ID: 1, Created: -5, Kind: "key", Value: []byte("a")},
		{ID: math.MaxUint64, Created: 7, Kind: "prefix", Value: []byte("b")},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestADeleteNamesEveryIdAndOutlastsLockConflicts(t *testing.T) {
	rows := []outboxtable.Run{
		{Span: spans.Span{First: 1, Last: 3}, Created: 10},
		{Span: spans.Span{First: math.MaxUint64, Last: math.MaxUint64}, Created: 20},
	}
	const ids = "1,2,3,18446744073709551615"
	const times = createdMicros + " IN (10,20)"
	for mariaDB, text := range map[bool]string{
		false: "DELETE /*+ INDEX(t PRIMARY) */ FROM t WHERE id IN (" + ids + ") AND " + times,
		true: "DELETE o FROM JSON_TABLE('[" + ids + "]', '$[*]' COLUMNS(id BIGINT UNSIGNED PATH '$')) ids" +
			" STRAIGHT_JOIN t o FORCE INDEX(PRIMARY) ON o.id = ids.id WHERE " + times,
	} {
		db := scripted(t, answer("@@version", mariaDB),
			refuse(text, errDeadlock), refuse(text, errLockWait), step{has: text}, refuse(text, errTableDenied))
		if err := db.deleteRows(t.Context(), "t", rows); err != nil {
			t.Error(err)
		}
		if err := db.deleteRows(t.Context(), "t", rows); Number(err) != errTableDenied {
			t.Errorf("got %v", err)
		}
	}
}

func TestBacklog(t *testing.T) {
	for want, head := range map[Backlog]step{
		{}:                                       {},
		{Rows: 3, OldestID: 7, Age: time.Second}: answer("", 7, 1_000_000, 3),
		{Rows: 3, OldestID: 7}:                   answer("", 7, -1_000_000, 3),
	} {
		if got, err := scripted(t, head).Backlog(t.Context()); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}
