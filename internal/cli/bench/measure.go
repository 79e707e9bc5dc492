package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/queue"
	"github.com/unstale/unstale/internal/queue/kafka"
	"github.com/unstale/unstale/internal/redis"
	"github.com/unstale/unstale/internal/source/relay"
	"github.com/unstale/unstale/outbox"
	"github.com/unstale/unstale/retry"
)

const (
	// standstill is how long a wait may see no progress.
	standstill = 20 * time.Second
	readyPoll  = 10 * time.Millisecond
)

// Servers are a user's own, and the settings to measure.
type Servers struct {
	Database     mysql.Server
	Consumer     consumer.Config // its group and topics are replaced
	Topics       kafka.TopicOptions
	PollInterval time.Duration
}

// trial is one run of unstale's own relay and consumer.
type trial struct {
	on Servers
	// name begins the name of each table, topic, group and key.
	name     string
	log      *slog.Logger
	consumer *consumer.Consumer
	redis    redis.Deployment
	queue    *ownQueue
	// relayDB and writersDB are pools of the same database.
	relayDB, writersDB *mysql.DB
	// leftOver says what could not be removed.
	leftOver []error
}

// Measure runs the plan on a relay and a consumer in this process.
// Its tables, topics, group and keys all have a new name. It removes them again, also after an error.
func Measure(ctx context.Context, on Servers, plan Plan, step func(name string)) (Result, error) {
	t, err := newTrial(on)
	if err != nil {
		return Result{}, err
	}
	defer t.close()
	result, err := t.run(ctx, plan, step)
	return result, errors.Join(err, errors.Join(t.leftOver...))
}

func newTrial(on Servers) (*trial, error) {
	const randomLetters = 6
	t := &trial{on: on, name: "unstale_bench_" + strings.ToLower(rand.Text()[:randomLetters]), log: on.Consumer.Logger}
	var err error
	t.queue, err = newOwnQueue(on, t.name)
	if err != nil {
		return nil, err
	}
	cfg := t.consumerConfig()
	t.consumer, err = consumer.New(cfg)
	if err == nil {
		t.redis, err = redis.Parse(cfg.RedisURL, cfg.RedisTLS)
	}
	if err != nil {
		t.queue.Close()
		return nil, err
	}
	t.relayDB = on.Database.Open()
	t.writersDB = on.Database.Open()
	return t, nil
}

// consumerConfig takes only the servers from the user's settings.
func (t *trial) consumerConfig() consumer.Config {
	users := t.on.Consumer
	return consumer.Config{
		RedisURL: users.RedisURL,
		RedisTLS: users.RedisTLS,
		Kafka:    t.queue.config,
		Group:    t.name,
		Logger:   t.log,
	}
}

func (t *trial) close() {
	t.writersDB.Close()
	t.relayDB.Close()
	t.queue.Close()
}

func (t *trial) outboxTable() string { return t.name + "_outbox" }

// run creates all that the trial needs, measures, and removes it again.
// Each removal is deferred before its creation, which may fail halfway.
func (t *trial) run(ctx context.Context, plan Plan, step func(name string)) (Result, error) {
	if err := t.queue.reach(ctx); err != nil {
		return Result{}, err
	}
	rig, err := NewRig(ctx, t.writersDB.Pool(), t.redis, t.name)
	if err != nil {
		return Result{}, err
	}
	stopNotice := context.AfterFunc(ctx, func() { t.log.Info("interrupted; removing all that is named " + t.name) })
	defer stopNotice()
	defer t.remove(ctx, "the table and keys", rig.Close)
	defer t.remove(ctx, "the marks", func(ctx context.Context) error { return rig.clients.Unmark(ctx, rig.layout, t.name) })

	defer t.remove(ctx, "the outbox table", func(ctx context.Context) error {
		_, err := rig.DB.ExecContext(ctx, "DROP TABLE IF EXISTS "+t.outboxTable())
		return err
	})
	if _, err := rig.DB.ExecContext(ctx, strings.Replace(outbox.Schema, outbox.Table, t.outboxTable(), 1)); err != nil {
		return Result{}, err
	}

	defer t.remove(ctx, "the topics and group", t.queue.remove)
	err = retry.New(t.log, "create topics").Within(ctx, queue.Patience, t.queue.create)
	if err != nil {
		return Result{}, err
	}
	return t.measure(ctx, rig, plan, step)
}

// remove runs even after ctx has ended.
func (t *trial) remove(ctx context.Context, what string, op func(context.Context) error) {
	err := retry.New(t.log, "remove "+what).Within(context.WithoutCancel(ctx), queue.Patience, op)
	if err != nil {
		t.leftOver = append(t.leftOver, fmt.Errorf("remove %s of %s: %w", what, t.name, err))
	}
}

// measure runs the relay and the consumer for as long as the plan takes.
func (t *trial) measure(ctx context.Context, rig *Rig, plan Plan, step func(name string)) (result Result, err error) {
	lease := t.relayDB.Lease(t.name) // nobody else wants it, but a relay waits for commits on its connection
	defer lease.Release()
	if _, err := lease.Acquire(ctx, 0); err != nil {
		return Result{}, err
	}
	rows := t.relayDB.Outbox(t.outboxTable())
	system := freezable(&rows)
	system.Record = Rows(t.outboxTable())
	system.Settle = Emptied(rig.DB, t.outboxTable())
	relayConfig := relay.Config{
		Table:        rows,
		Name:         t.outboxTable(),
		Queue:        t.queue.Queue,
		PollInterval: t.on.PollInterval,
		Log:          t.log,
		Stats:        new(relay.Stats),
		AwaitCommit:  lease.AwaitCommit,
	}

	ctx, stop := context.WithCancel(ctx)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return t.consumer.Run(ctx) })
	g.Go(func() error { return lease.Keep(ctx) })
	g.Go(func() error { return relay.Serve(ctx, relayConfig) })
	g.Go(func() (err error) {
		defer stop()
		if err := t.awaitConsumer(ctx); err != nil {
			return err
		}
		result, err = rig.Run(ctx, system, plan, step)
		return err
	})
	err = g.Wait()
	return result, err
}

// awaitConsumer also returns nil when ctx ends, which the first workload then reports.
func (t *trial) awaitConsumer(ctx context.Context) error {
	start := time.Now()
	for !t.consumer.Stats().Ready && retry.Sleep(ctx, readyPoll) {
		if time.Since(start) > standstill {
			return fmt.Errorf("the consumer did not start within %v: %s", standstill, t.consumer.Stats().Blocked)
		}
	}
	return nil
}
