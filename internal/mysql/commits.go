package mysql

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/unstale/unstale/internal/mysql/outboxtable"
)

var errNoLeaseConn = errors.New("the lease has no connection")

// AwaitCommit is an [outboxtable.AwaitFunc]. It waits inside MySQL for the GTID that the server's
// next commit will get, which needs no grant. It uses the lease's connection, as that has nothing else to do.
//
// The end of ctx does not cut a wait short. That would close the connection, and give the lease up before the work has ended.
// So a stop may wait for limit, and for [quickTimeout] more if MySQL is frozen.
func (l *Lease) AwaitCommit(ctx context.Context, limit time.Duration) (committed bool, err error) {
	if err := l.takeTurn(ctx, limit); err != nil {
		return false, err
	}
	defer l.turn.Release(1)
	if l.conn == nil {
		return false, errNoLeaseConn
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit+quickTimeout)
	defer cancel()
	return l.awaitCommit(ctx, limit)
}

// takeTurn gives up after limit, as a renewal that has to connect may take seconds.
func (l *Lease) takeTurn(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return l.turn.Acquire(ctx, 1)
}

func (l *Lease) awaitCommit(ctx context.Context, limit time.Duration) (committed bool, err error) {
	// MySQL reads the variables after the wait. If it did so before, the next wait would only end early.
	// It does not wait for an empty set.
	const query = "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, ?), @@gtid_mode = 'ON' AND @@log_bin," +
		" @@server_uuid, @@global.gtid_executed"
	awaited := l.nextGTID
	if awaited == "" {
		// The waits do no work, and must not fill the slow query log.
		if _, err := l.conn.ExecContext(ctx, "SET long_query_time = GREATEST(@@long_query_time, 1)"); err != nil {
			return false, l.db.explainWait(err)
		}
	}
	var timedOut, numbersCommits bool
	var server, executed string
	err = l.conn.QueryRowContext(ctx, query, awaited, limit.Seconds()).Scan(&timedOut, &numbersCommits, &server, &executed)
	if err != nil {
		return false, l.db.explainWait(err)
	}
	if !numbersCommits {
		return false, fmt.Errorf("%w: it gives them no GTIDs", outboxtable.ErrCannotAwait)
	}
	l.nextGTID = nextGTID(server, executed)
	return !timedOut || l.nextGTID != awaited, nil
}

// explainWait takes a refusal to mean that the server cannot wait: it may be MariaDB, or have GTIDs turned off.
// A wait that was only cut short is no refusal.
func (db *DB) explainWait(err error) error {
	switch Number(err) {
	case 0, errInterrupted, errTookTooLong, errShutdown, errSilentTooLong:
		return db.explain(err)
	}
	return fmt.Errorf("%w: %w", outboxtable.ErrCannotAwait, err)
}

// nextGTID returns the server's lowest GTID that is not in the set. MySQL gives that to the next commit.
func nextGTID(server, executed string) string {
	var last uint64
	for entry := range strings.SplitSeq(executed, ",") {
		intervals, isOwn := strings.CutPrefix(strings.TrimSpace(entry), server+":")
		first, _, _ := strings.Cut(intervals, ":") // those with a tag come after those with none
		start, end, isRange := strings.Cut(first, "-")
		if !isOwn || start != "1" {
			continue
		}
		last = 1
		if isRange {
			last, _ = strconv.ParseUint(end, 10, 64) // the server wrote it
		}
	}
	return server + ":" + strconv.FormatUint(last+1, 10)
}
