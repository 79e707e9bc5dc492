package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/unstale/unstale/internal/cli/bench"
)

// binlogPart measures a system that reads the table outbox from the binlog.
type binlogPart struct {
	name string
	run  func(context.Context, *trial, *contender) error
}

// binlog runs unstale binlog and tuned Debezium on the same table. Each has one
// round unless -rounds is given, which keeps the whole under four minutes.
func binlog(ctx context.Context, o options, names []string) error {
	parts, err := choose([]binlogPart{
		{"standard", standardRows},
		{"busy", busyServer},
		{"wide", wideRows},
		{"huge", nil}, // it measures unstale alone
	}, func(p binlogPart) string { return p.name }, names)
	if err != nil {
		return err
	}
	rounds := o.plan.Rounds
	o.plan.Rounds = 1
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "rounds" {
			o.plan.Rounds = rounds
		}
	})
	l, err := startLab(o)
	if err != nil {
		return err
	}
	huge := parts[len(parts)-1].run == nil
	if huge {
		parts = parts[:len(parts)-1]
	}
	if len(parts) > 0 {
		if err := l.compareReaders(ctx, parts); err != nil {
			return err
		}
	}
	if huge {
		return l.try(ctx, l.redis.URL(), startBinlog, hugeTransactions)
	}
	return nil
}

func (l *lab) compareReaders(ctx context.Context, parts []binlogPart) error {
	if err := l.try(ctx, l.redis.URL(), startBinlog, warmKafka); err != nil {
		return err
	}
	contenders := []*contender{
		{name: bestPeer, label: "Debezium, tuned", start: startDebezium(true)},
		{name: ours, label: "unstale binlog", start: startBinlog},
	}
	for _, c := range contenders {
		measure := func(ctx context.Context, t *trial) error {
			for _, part := range parts {
				progress(c.name)(part.name)
				if err := part.run(ctx, t, c); err != nil {
					return err
				}
			}
			return nil
		}
		if err := l.try(ctx, l.redis.URL(), c.start, measure); err != nil {
			return err
		}
	}
	if parts[0].name != "standard" {
		return nil
	}
	return printPeers(contenders)
}

func startBinlog(ctx context.Context, t *trial) error {
	if err := t.createWatchedTable(ctx); err != nil {
		return err
	}
	const rules = `binlog: {rules: [{table: outbox, keys: ["{cache_key}"]}]}`
	setting, err := t.writeConfig(rules)
	if err != nil {
		return err
	}
	return t.startWorkers("binlog", setting)
}

// createWatchedTable has writers record their keys in the table that every reader of the binlog watches.
func (t *trial) createWatchedTable(ctx context.Context) error {
	const create = "CREATE TABLE outbox (id BIGINT AUTO_INCREMENT PRIMARY KEY, cache_key VARCHAR(255) NOT NULL)"
	t.Record = bench.Rows("outbox")
	_, err := t.DB.ExecContext(ctx, create)
	return err
}

// drainWarm gives a compiler a smaller round first.
func (t *trial) drainWarm(ctx context.Context, what string, n, perTransaction int) error {
	if _, err := t.Drain(ctx, t.System, n/4, perTransaction); err != nil {
		return err
	}
	return t.drain(ctx, what, t.lab.plan.Rounds, n, perTransaction)
}

// busyServer adds to each transaction's one ruled row a hundred in one of 100 other tables.
func busyServer(ctx context.Context, t *trial, c *contender) error {
	const tables = 100
	for i := range tables {
		const create = "CREATE TABLE other%d (id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT, note VARCHAR(80))"
		if _, err := t.DB.ExecContext(ctx, fmt.Sprintf(create, i)); err != nil {
			return err
		}
	}
	ruled := t.Record
	rows := strings.Repeat(",(1,'a row of a table that has no rule')", 100)[1:]
	defer func() { t.Record = ruled }()
	var turn atomic.Int64
	t.Record = func(ctx context.Context, tx *sql.Tx, keys []string) error {
		insert := fmt.Sprintf("INSERT INTO other%d (n, note) VALUES %s", turn.Add(1)%tables, rows)
		_, err := tx.ExecContext(ctx, insert)
		return errors.Join(err, ruled(ctx, tx, keys))
	}
	return t.drainWarm(ctx, c.label+": 1 row in 101 has a rule", 6000, 1)
}

// wideRows gives the table 60 more columns, about 1.3 KiB in all.
func wideRows(ctx context.Context, t *trial, c *contender) error {
	var columns []string
	for i := range 15 {
		columns = append(columns, fmt.Sprintf("ADD n%d BIGINT DEFAULT 123456789, "+
			"ADD d%[1]d DECIMAL(12,2) DEFAULT 1234.56, "+
			"ADD t%[1]d DATETIME DEFAULT '2020-01-02 03:04:05', "+
			"ADD s%[1]d VARCHAR(80) DEFAULT '%s'", i, strings.Repeat("x", 70)))
	}
	if _, err := t.DB.ExecContext(ctx, "ALTER TABLE outbox "+strings.Join(columns, ", ")); err != nil {
		return err
	}
	return t.drainWarm(ctx, c.label+": rows of 62 columns", 50_000, 1000)
}

// hugeTransactions shows whether the reader's memory depends on a transaction's size.
func hugeTransactions(ctx context.Context, t *trial) error {
	for _, rows := range []int{500_000, 5_000_000} {
		progress(ours)(fmt.Sprint("a transaction of ", rows, " rows"))
		prefix := t.Keys(1)[0] + ":"
		var sample []string
		for n := rows - 1; n >= 0; n -= rows / 1000 {
			sample = append(sample, fmt.Sprint(prefix, n))
		}
		if err := t.Warm(ctx, sample); err != nil {
			return err
		}
		const insert = "INSERT INTO outbox (cache_key) " +
			"WITH RECURSIVE d(n) AS (SELECT 0 UNION ALL SELECT n+1 FROM d WHERE n < 999) " +
			"SELECT CONCAT(?, a.n*1000000 + b.n*1000 + c.n) FROM d a, d b, d c WHERE a.n < ? AND b.n < ?"
		_, err := t.DB.ExecContext(ctx, insert, prefix, max(rows/1_000_000, 1), rows/1000)
		if err != nil {
			return err
		}
		_, lost, err := t.AwaitGone(ctx, sample)
		if err != nil {
			return err
		}
		mib, err := t.reader.PeakMiB()
		if err != nil {
			return err
		}
		report(fmt.Sprintf("unstale binlog: %d rows at once", rows),
			"the reader's peak is %.0f MiB; %d of %d sampled keys lost", mib, lost, len(sample))
	}
	return nil
}
