package relay

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/unstale/unstale/internal/base/spans"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/internal/redis/keyspace"
	"github.com/unstale/unstale/retry"
)

const (
	// readRows is the most rows that one query reads.
	readRows = 10_000

	sweepInterval    = time.Second
	maxSweepInterval = 10 * time.Second
	// sweepRest is how many times its own length an empty sweep is followed by a pause.
	sweepRest = 50
)

// poll reads new rows, and at once again while there is a backlog.
func (r *relay) poll(ctx context.Context) error {
	var ids []spans.Span
	waits := newWaiter(r.AwaitCommit, r.PollInterval, r.Log)
	for r.deletes.awaitRoom(ctx) {
		start := time.Now()
		ids = r.ids.recent(ids[:0], start)
		found, err := r.readRanges(ctx, r.Table.Poll, ids)
		if err != nil {
			return err
		}
		r.behind.Store(found.full())
		waits.record(start, found)
		if found.full() {
			continue
		}
		if err := r.skipDeleted(ctx); err != nil {
			return err
		}
		waits.untilNextPoll(ctx)
	}
	return nil
}

// skipDeleted moves polls above the ids that the table has already given out. It must follow a poll that read all.
// While an old snapshot keeps MySQL from purging deleted rows, each poll from below them would step over them all.
func (r *relay) skipDeleted(ctx context.Context) error {
	if !r.ids.mayLag() {
		return nil
	}
	next, err := r.Table.NextID(ctx)
	if err != nil {
		return fmt.Errorf("read the next id of %s: %w", r.Name, err)
	}
	r.ids.skipTo(next)
	return nil
}

// sweep finds the rows that committed after polls stopped looking for them.
func (r *relay) sweep(ctx context.Context) error {
	wait := sweepInterval
	for retry.Sleep(ctx, wait) {
		start := time.Now()
		writes, err := r.sweepOnce(ctx)
		if err != nil {
			return err
		}
		wait = waitAfterSweep(writes, time.Since(start))
	}
	return nil
}

// sweepOnce reads every unclaimed id below the highest id read, and returns how many writes it found.
func (r *relay) sweepOnce(ctx context.Context) (writes int, err error) {
	ids := r.ids.older(0)
	for len(ids) > 0 && r.deletes.awaitRoom(ctx) {
		found, err := r.readRanges(ctx, r.Table.Sweep, ids)
		if err != nil {
			return writes, err
		}
		writes += found.writes

		covered := ids[len(ids)-1].Last
		if found.full() {
			covered = found.lastID
		}
		ids = r.ids.older(covered + 1)
	}
	return writes, nil
}

// waitAfterSweep grows with the cost of a sweep that found nothing. While an old
// snapshot keeps MySQL from purging deleted rows, a sweep has to step over them all.
func waitAfterSweep(writes int, took time.Duration) time.Duration {
	wait := sweepRest * took
	if writes > 0 || wait < sweepInterval {
		return sweepInterval
	}
	return min(wait, maxSweepInterval)
}

// readResult is what one query found.
type readResult struct {
	rows int
	// fresh leaves out the rows that were read before.
	fresh int
	// writes also leaves out canaries, which are no sign of more writes.
	writes int
	lastID uint64
}

// full reports whether the query reached its limit, so that more rows may follow.
func (r readResult) full() bool { return r.rows >= readRows }

// readRanges runs one query, and publishes the rows that have not been read before.
func (r *relay) readRanges(ctx context.Context, read outboxtable.ReadFunc, ids []spans.Span) (readResult, error) {
	var found readResult
	var b batch
	var large []outboxtable.Row
	err := read(ctx, ids, readRows, func(row outboxtable.Row) error {
		found.rows++
		found.lastID = row.ID
		if !r.ids.claim(row.ID) {
			return nil
		}
		found.fresh++
		if !isCanary(row) {
			found.writes++
		}
		if row.IsLarge() {
			row.Value = nil
			large = append(large, row)
			return nil
		}
		b.add(row, r.Name)
		if !b.full() {
			return nil
		}
		err := r.publish(&b)
		b = b.next()
		return err
	})
	if err != nil {
		return found, fmt.Errorf("read %s: %w", r.Name, err)
	}
	if !b.empty() {
		if err := r.publish(&b); err != nil {
			return found, err
		}
	}
	// Large rows take long, so they come after the others, and after the query has ended.
	for _, row := range large {
		if err := r.publishLarge(ctx, row); err != nil {
			return found, err
		}
	}
	return found, nil
}

func isCanary(row outboxtable.Row) bool {
	return bytes.HasPrefix(row.Value, []byte(keyspace.OwnPrefix))
}

// publish sends a batch, and arranges for its rows to leave the table once both topics have it.
func (r *relay) publish(b *batch) error {
	if r.OnRead != nil {
		r.OnRead()
	}
	receipt := b.receipt
	b.OnSafe = func() {
		r.deletes.push(receipt.rows)
		r.parkLater(receipt.bad)
	}
	return r.send(b.Batch)
}
