package e2e

import (
	"testing"
	"time"

	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/checkpoint"
	"github.com/unstale/unstale/internal/testservers"
)

// awaitCheckpoint waits until the group has committed, on the first partition of a topic, something that holds.
func (p *pipeline) awaitCheckpoint(what, topic string, holds func(checkpoint.Checkpoint) bool) {
	p.await(what, func() bool {
		first := bus.Partition{Topic: topic}
		commits, err := p.bus.Committed(p.t.Context(), p.group, []bus.Partition{first})
		return err == nil && holds(checkpoint.Of(commits[first]))
	})
}

func TestConsumerOfOtherTopicsIsRefused(t *testing.T) {
	t.Parallel()
	p, staging := newPipeline(t, setup{}), newPipeline(t, setup{})
	p.startBoth()
	p.requireMention(staging.run(1, "consume", "--group", p.group).Log(), "other topics", p.bus.Deletes, "a group of its own")
	p.passKeys()
}

func TestDeletesSentToTheWrongDatabaseNumberAreMadeAgain(t *testing.T) {
	t.Parallel()
	server := testservers.NewRedis(t, testservers.RedisOptions{})
	p := newPipeline(t, setup{redisURL: server.URL()})
	_, right := p.startBoth()
	p.awaitMarks(server)
	right.stop()

	wrong := p.startConsumer(func(cfg *consumer.Config) { cfg.RedisURL = "redis://" + server.Addr() + "/1" })
	p.warm("stale")
	p.invalidate("stale")
	wrong.await("both deletes have gone astray", func() bool { return wrong.Stats().SecondDeletes > 0 })
	wrong.stop()
	p.requireCached("stale")

	p.startConsumer()
	p.awaitGone("stale")
}

func TestRelayThatTakesOverWithOtherTopicsRaisesAGap(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, setup{})
	first, _ := p.startBoth()
	first.stop()
	staging := newPipeline(t, setup{dsn: p.dsn})
	staging.startRelay().awaitLeading()
	p.requireGap(staging.bus.Deletes)
	p.run(0, "ack")
	p.requireMention(p.run(1, "status").Output(), "alarm", staging.bus.Deletes)
}

func TestLosingParkedRecordsRaisesAGap(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, setup{})
	p.startBoth()
	p.send(p.bus.Deletes, "not JSON")
	p.awaitCheckpoint("the commit tells of the parked record", p.bus.Deletes, func(at checkpoint.Checkpoint) bool { return at.OpenOn != "" })
	p.dropTopics(p.bus.Failed)
	p.run(0, "migrate")
	p.requireGap("while it held parked records")
}

func TestWaitingOutALongDelayShowsAsProgress(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, setup{})
	p.startConsumer(func(cfg *consumer.Config) { cfg.SecondDeleteDelay = time.Hour })
	p.produce(p.bus.Delayed, 0, 0, record("user:1"))
	var first uint64
	p.awaitCheckpoint("the commit moves while its offset does not", p.bus.Delayed, func(at checkpoint.Checkpoint) bool {
		if first == 0 {
			first = at.Progress
		}
		return at.Offset == 0 && at.Progress != first
	})
}

func TestReplayKeepsToTheRunningConsumersGuard(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, setup{})
	_, guarded := p.startBoth(func(cfg *consumer.Config) { cfg.AllowPrefixes = []string{"shop:"} })
	p.warm("cart:1")
	p.invalidate("cart:1")
	p.await("both deletes are parked", func() bool { return len(p.parked()) == 2 })
	p.requireMention(p.run(1, "replay").Output(), "not-allowed", "shop:")
	p.requireCached("cart:1")

	guarded.stop()
	p.startConsumer().awaitReady()
	p.run(0, "replay")
	p.requireGone("cart:1")
}
