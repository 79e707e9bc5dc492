package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/unstale/unstale/internal/bench"
	"github.com/unstale/unstale/internal/testservers"
	"github.com/unstale/unstale/outbox"
)

// startUnstale runs a relay and a consumer on default settings, but for env.
func startUnstale(env ...string) func(context.Context, *trial) error {
	return func(_ context.Context, t *trial) (err error) {
		t.env = slices.Concat([]string{
			"UNSTALE_MYSQL_DSN=" + t.dsn, "UNSTALE_KAFKA_BROKERS=" + strings.Join(t.lab.kafka.Brokers(), ","), "UNSTALE_REDIS_URL=" + t.redisURL,
			"UNSTALE_TOPIC_PREFIX=" + t.name, "UNSTALE_GROUP=" + t.name, "UNSTALE_HTTP_ADDR=127.0.0.1:0",
		}, env)
		t.Record, t.Settle = bench.Rows(outbox.Table), bench.Emptied(t.DB, outbox.Table)
		if err := t.command("migrate"); err != nil {
			return err
		}
		if t.reader, err = t.start("relay"); err == nil {
			t.consumer, err = t.start("consume")
		}
		return err
	}
}

func (t *trial) start(args ...string) (*testservers.Program, error) {
	return testservers.StartProgram(t.env, append([]string{t.lab.binary}, args...)...)
}

// command runs unstale to its end.
func (t *trial) command(args ...string) error {
	p, err := t.start(args...)
	if err == nil && p.Wait() != 0 {
		err = fmt.Errorf("unstale %s: %s", args[0], p.Log())
	}
	return err
}
