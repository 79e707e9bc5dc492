package web

import (
	"github.com/unstale/unstale/binlog"
	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/producer"
)

// This file lists the metrics. A test keeps docs/metrics.md in step with it.

func relaySeries(l labels) []series[producer.Stats] {
	type stats = producer.Stats
	return []series[stats]{
		metric("relay_ready", l, "1 while the relay leads or stands by, and nothing is failing.",
			func(s stats) float64 { return oneIf(s.Ready) }),
		metric("relay_leading", l, "1 while this relay leads.",
			func(s stats) float64 { return oneIf(s.Leading) }),
		metric("relay_rows_total", l, "Outbox rows published and deleted.",
			func(s stats) float64 { return float64(s.Rows) }),
		metric("relay_keys_total", l, "Keys and prefixes published.",
			func(s stats) float64 { return float64(s.Keys) }),
		metric("relay_parked_total", l, "Bad rows parked.",
			func(s stats) float64 { return float64(s.Parked) }),
		metric("relay_retries_total", l, "Failed publishes.",
			func(s stats) float64 { return float64(s.Retries) }),
		metric("relay_gaps_total", l, "Gaps raised for lost commits, an older copy of the folder, or a bad row too large to park.",
			func(s stats) float64 { return float64(s.Gaps) }),
	}
}

func binlogSeries(l labels) []series[binlog.Stats] {
	type stats = binlog.Stats
	return []series[stats]{
		metric("binlog_ready", l, "1 while the reader leads or stands by, and nothing is failing.",
			func(s stats) float64 { return oneIf(s.Ready) }),
		metric("binlog_leading", l, "1 while this reader leads.",
			func(s stats) float64 { return oneIf(s.Leading) }),
		metric("binlog_keys_total", l, "Keys and prefixes published.",
			func(s stats) float64 { return float64(s.Keys) }),
		metric("binlog_retries_total", l, "Failed publishes.",
			func(s stats) float64 { return float64(s.Retries) }),
		metric("binlog_gaps_total", l, "Times that rows may have changed unseen.",
			func(s stats) float64 { return float64(s.Gaps) }),
		metric("binlog_lag_seconds", l, "Age of the point up to which the queue has everything; 0 on a standby.",
			func(s stats) float64 { return s.Lag.Seconds() }),
	}
}

func ruleSeries(l labels) []series[binlog.RuleStats] {
	type stats = binlog.RuleStats
	return []series[stats]{
		metric("binlog_rule_rows_total", l, "Changed rows of the rule's tables.",
			func(s stats) float64 { return float64(s.Rows) }),
		metric("binlog_rule_keys_total", l, "Keys, prefixes and fields that the rule made of them.",
			func(s stats) float64 { return float64(s.Keys) }),
		metric("binlog_rule_losses_total", l, "Transactions that changed the rule's rows unseen, and became a purge or a gap.",
			func(s stats) float64 { return float64(s.Losses) }),
		metric("binlog_rule_alarm", l, "1 while the rule is dead, blind, unfit or purging on every write.",
			func(s stats) float64 { return oneIf(s.Alarm != "") }),
	}
}

func outboxSeries(l labels) []series[mysql.Backlog] {
	type stats = mysql.Backlog
	return []series[stats]{
		metric("outbox_rows", l, "Rows in the outbox table, counted up to 100,000.",
			func(s stats) float64 { return float64(s.Rows) }),
		metric("outbox_oldest_seconds", l, "Age of the oldest outbox row.",
			func(s stats) float64 { return s.Age.Seconds() }),
	}
}

func consumerSeries() []series[consumer.Stats] {
	type stats = consumer.Stats
	const deletes = "Keys deleted."
	const firstDeletes = "First deletes, by whether Redis had the key."
	const backlog = "Records of this consumer's partitions, from the oldest unfinished one on."
	return []series[stats]{
		metric("consumer_ready", nil, "1 while it is in its group and every Redis master answers.",
			func(s stats) float64 { return oneIf(s.Ready) }),
		metric("consumer_partitions", nil, "Partitions that this consumer owns.",
			func(s stats) float64 { return float64(s.Partitions) }),
		metric("consumer_deletes_total", labels{"pass": "first"}, deletes,
			func(s stats) float64 { return float64(s.FirstDeletes) }),
		metric("consumer_deletes_total", labels{"pass": "second"}, deletes,
			func(s stats) float64 { return float64(s.SecondDeletes) }),
		metric("consumer_first_deletes_total", labels{"found": "true"}, firstDeletes,
			func(s stats) float64 { return float64(s.Found) }),
		metric("consumer_first_deletes_total", labels{"found": "false"}, firstDeletes,
			func(s stats) float64 { return float64(s.Missing) }),
		metric("consumer_misses_in_a_row", nil, "First deletes that found no key, since the last that found one.",
			func(s stats) float64 { return float64(s.Misses) }),
		metric("consumer_purges_total", nil, "Prefixes purged.",
			func(s stats) float64 { return float64(s.Purges) }),
		metric("consumer_retries_total", nil, "Failed attempts on Redis.",
			func(s stats) float64 { return float64(s.Retries) }),
		metric("consumer_parked_total", nil, "Records that this consumer parked.",
			func(s stats) float64 { return float64(s.Parked) }),
		metric("consumer_repairs_total", nil, "Re-reads of a partition after Redis lost deletes.",
			func(s stats) float64 { return float64(s.Repairs) }),
		metric("consumer_gaps_total", nil, "Times that invalidations may have been lost.",
			func(s stats) float64 { return float64(s.Gaps) }),
		metric("consumer_backlog_records", labels{"topic": "deletes"}, backlog,
			func(s stats) float64 { return float64(s.DeletesBacklog) }),
		metric("consumer_backlog_records", labels{"topic": "delayed"}, backlog,
			func(s stats) float64 { return float64(s.DelayedBacklog) }),
		metric("consumer_oldest_waiting_seconds", nil, "Age of the oldest first delete that is fetched and unfinished.",
			func(s stats) float64 { return s.OldestWaiting.Seconds() }),
		metric("consumer_retry_set_bytes", nil, "Size of what is fetched and unfinished.",
			func(s stats) float64 { return float64(s.RetrySetBytes) }),
		metric("consumer_paused", nil, "1 while the retry set is full.",
			func(s stats) float64 { return oneIf(s.Paused) }),
		metric("consumer_open_parked_records", nil, "The group's parked records that wait for a replay.",
			func(s stats) float64 { return float64(s.OpenParked) }),
		metric("consumer_open_gaps", nil, "The group's gaps that wait for an acknowledgement.",
			func(s stats) float64 { return float64(s.OpenGaps) }),
		metric("consumer_gate_wait_seconds", nil, "How long the oldest second delete has waited for the replicas.",
			func(s stats) float64 { return s.GateWait.Seconds() }),
		metric("consumer_replicas_down", nil, "Replicas whose heartbeat cannot be read or trusted.",
			func(s stats) float64 { return float64(s.ReplicasDown) }),
	}
}

func oneIf(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
