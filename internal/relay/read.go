package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/ledger"
	"github.com/unstale/unstale/internal/spans"
	"github.com/unstale/unstale/outbox"
	"github.com/unstale/unstale/retry"
)

const (
	readRows = 10_000
	// batchBytes ends a batch in the middle of a read, so memory does not depend on the size of rows.
	batchBytes = 96 << 10
	// A longer pause than maxNap must heed its context.
	maxNap        = 10 * time.Millisecond
	sweepInterval = time.Second
)

// batch is rows on their way through the stages.
type batch struct {
	event.Event
	rows   []Run
	bad    []badRow
	oldest int64
	bytes  int
}

type badRow struct {
	Run
	ledger.Entry
}

func (b *batch) add(row Row, table string) {
	b.bytes += len(row.Value) + 8
	if b.oldest == 0 || row.Created < b.oldest {
		b.oldest = row.Created
	}
	run := Run{spans.Span{First: row.ID, Last: row.ID}, row.Created}
	e, err := outbox.DecodeRow(row.Kind, row.Value)
	b.Add(e)
	if err != nil {
		b.bad = append(b.bad, badRow{run, ledger.Undecodable(row.Kind, row.Value, err, "", fmt.Sprintf("%s@%d", table, row.ID))})
	} else if n := len(b.rows) - 1; n >= 0 && b.rows[n].Created == row.Created && b.rows[n].Last+1 == row.ID {
		b.rows[n].Last++
	} else {
		b.rows = append(b.rows, run)
	}
}

func (b *batch) merge(other *batch) {
	b.Add(other.Event)
	b.rows, b.bad = append(b.rows, other.rows...), append(b.bad, other.bad...)
	b.oldest, b.bytes = min(b.oldest, other.oldest), b.bytes+other.bytes
}

// poll reads new rows, and at once again while there is a backlog.
func (r *relay) poll(ctx context.Context) error {
	var ids []spans.Span
	pace := pacer{interval: r.PollInterval, empty: 1}
	for r.deletes.awaitRoom(ctx) {
		start := time.Now()
		ids = r.ids.recent(ids[:0], start)
		found, err := r.readRanges(ctx, r.Table.Poll, ids)
		if err != nil {
			return err
		}
		r.behind.Store(found.rows == readRows)
		switch pause := pace.after(start, found.news) - time.Since(start); {
		case found.rows == readRows:
		case pause > maxNap:
			retry.Sleep(ctx, pause)
		default:
			nap(pause)
		}
	}
	return nil
}

// sweep finds the rows that committed after polls stopped looking for them.
func (r *relay) sweep(ctx context.Context) error {
	// While an old snapshot keeps deleted rows from being purged, a sweep has to
	// step over them all. The pause grows with that cost.
	for pause := sweepInterval; retry.Sleep(ctx, pause); {
		start, news := time.Now(), 0
		for ids := r.ids.older(0); len(ids) > 0 && r.deletes.awaitRoom(ctx); {
			found, err := r.readRanges(ctx, r.Table.Sweep, ids)
			if err != nil {
				return err
			}
			if news += found.news; found.rows < readRows {
				found.last = ids[len(ids)-1].Last
			}
			ids = r.ids.older(found.last + 1)
		}
		if pause = sweepInterval; news == 0 {
			pause = min(max(pause, 20*time.Since(start)), 10*sweepInterval)
		}
	}
	return nil
}

type readResult struct {
	rows, news int
	last       uint64
}

func (r *relay) readRanges(ctx context.Context, read ReadFunc, ids []spans.Span) (found readResult, err error) {
	var b *batch
	flush := func() error {
		if b == nil {
			return nil
		}
		defer func() { b = nil }()
		if r.OnRead != nil {
			r.OnRead()
		}
		return send(ctx, r.read, b)
	}
	err = read(ctx, ids, readRows, func(row Row) error {
		found.rows, found.last = found.rows+1, row.ID
		if !r.ids.claim(row.ID) {
			return nil
		}
		if found.news++; b == nil {
			b = new(batch)
		}
		if b.add(row, r.Name); b.bytes < batchBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return found, fmt.Errorf("read %s: %w", r.Name, err)
	}
	return found, flush()
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
