package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/unstale/unstale/internal/cli/bench"
	"github.com/unstale/unstale/retry"
)

// quiet finds what the relay costs at 20 transactions a second: its own CPU time, and what it adds to MySQL's.
func (l *lab) quiet(ctx context.Context) error {
	return l.unstale(ctx, func(ctx context.Context, t *trial) error {
		latency, with, err := t.costedLatency(ctx, quietRate, quietLength/2)
		if err != nil {
			return err
		}
		if err := errors.Join(t.Settle(ctx), t.Freeze()); err != nil {
			return err
		}
		t.Settle = func(context.Context) error { return nil }
		t.Patience = 0 // no key will go
		_, without, err := t.costedLatency(ctx, quietRate, quietLength/2)

		share := func(perKey time.Duration) float64 { return 100 * quietRate * perKey.Seconds() }
		report("20 tx/s", "p50 %.2f ms; the relay takes %.2f%% of a core, and adds %.2f%% to MySQL's %.2f%%",
			ms(latency.P50), share(with.reader), share(with.mysql-without.mysql), share(without.mysql))
		return err
	})
}

// firstWrite times single writes, each after more than a second with no commit, not even of the relay's own.
func (l *lab) firstWrite(ctx context.Context) error {
	const (
		writes = 11
		pause  = 2 * time.Second
		// At this rate, a round of no length has one write.
		oneWriteRate = 9
	)
	return l.unstale(ctx, func(ctx context.Context, t *trial) error {
		steady, err := t.Latency(ctx, t.System, quietRate, l.plan.Length)
		if err != nil {
			return err
		}
		var times, commits []time.Duration
		for range writes {
			retry.Sleep(ctx, pause)
			one, err := t.Latency(ctx, bench.System{Record: t.Record}, oneWriteRate, 0)
			if err != nil {
				return err
			}
			times = append(times, one.P50)
			commits = append(commits, one.Commit)
		}
		report("the first write after a quiet second", "p50 %.2f ms, COMMIT %.2f ms; at 20 tx/s, %.2f and %.2f ms",
			ms(bench.Percentile(times, 50)), ms(bench.Percentile(commits, 50)), ms(steady.P50), ms(steady.Commit))
		return nil
	})
}

// idleLength is how long an idle deployment is watched.
const idleLength = 10 * time.Second

// idleShards counts what one worker asks of MySQL for 25 databases that nobody writes to.
func (l *lab) idleShards(ctx context.Context) error {
	const shards = 25
	start := func(ctx context.Context, t *trial) error {
		config := "databases:\n  - dsn: " + t.dsn + "\n"
		for shard := 1; shard < shards; shard++ {
			if err := l.mysql.Exec(fmt.Sprintf("CREATE DATABASE %s_%d", t.name, shard)); err != nil {
				return err
			}
			config += fmt.Sprintf("  - dsn: %s_%d\n", t.dsn, shard)
		}
		setting, err := t.writeConfig(config)
		if err != nil {
			return err
		}
		return startUnstale("UNSTALE_MYSQL_DSN=", setting)(ctx, t)
	}
	return l.try(ctx, l.redis.URL(), start, func(ctx context.Context, t *trial) error {
		const (
			statements  = "SELECT variable_value FROM performance_schema.global_status WHERE variable_name = 'Questions'"
			connections = "SELECT COUNT(*) FROM information_schema.processlist WHERE db LIKE CONCAT(DATABASE(), '%') AND id <> CONNECTION_ID()"
		)
		t.DB.SetMaxIdleConns(1)
		var before, after, held int
		beforeErr := errors.Join(t.Settle(ctx), t.DB.QueryRowContext(ctx, statements).Scan(&before))
		retry.Sleep(ctx, idleLength)
		afterErr := t.DB.QueryRowContext(ctx, statements).Scan(&after)
		heldErr := t.DB.QueryRowContext(ctx, connections).Scan(&held)
		report("25 idle shards", "%.0f statements a second, %d connections", float64(after-before)/idleLength.Seconds(), held)
		return errors.Join(beforeErr, afterErr, heldErr)
	})
}

// idlePartitions counts the sockets of a consumer of 200 partitions in each topic, once those of its start have closed.
func (l *lab) idlePartitions(ctx context.Context) error {
	const socketsClose = 40 * time.Second
	return l.unstale(ctx, func(ctx context.Context, t *trial) error {
		retry.Sleep(ctx, socketsClose)
		sockets, err := socketsOf(t.consumer.PID())
		if err != nil {
			return err
		}
		latency, err := t.Latency(ctx, t.System, quietRate, idleLength)
		report("200 idle partitions", "%d sockets; then at 20 tx/s, p50 %.2f ms, p99 %.2f ms", sockets, ms(latency.P50), ms(latency.P99))
		return err
	}, "UNSTALE_PARTITIONS=200", "UNSTALE_CANARY_INTERVAL=20s")
}

func socketsOf(pid int) (sockets int, err error) {
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, file := range files {
		target, _ := os.Readlink(file) // it may have closed meanwhile
		if strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	return sockets, err
}
