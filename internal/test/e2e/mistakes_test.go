package e2e

import (
	"bytes"
	"strings"
	"testing"

	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/internal/test/rig"
	"github.com/unstale/unstale/internal/test/servers"
)

// splitHorizon returns one address that leads each client to the Redis of its password,
// as one host name does in two regions.
func splitHorizon(t *testing.T, byPassword map[string]*servers.RedisServer) string {
	proxy := servers.NewProxy(t, "")
	proxy.RouteBy(func(login []byte) string {
		for password, server := range byPassword {
			if bytes.Contains(login, []byte(password)) {
				return server.Addr()
			}
		}
		return "" // no address, so the proxy hangs up
	})
	return proxy.Addr()
}

func TestConsumerOfAnotherRedisIsRefused(t *testing.T) {
	t.Parallel()
	newRedis := func(t *testing.T) *servers.RedisServer {
		return servers.NewRedis(t, servers.RedisOptions{})
	}
	for name, urls := range map[string]func(*testing.T, *servers.RedisServer) (member, newcomer string){
		"another server": func(t *testing.T, own *servers.RedisServer) (string, string) {
			return own.URL(), newRedis(t).URL()
		},
		"another database number": func(_ *testing.T, own *servers.RedisServer) (string, string) {
			return own.URL(), "redis://" + own.Addr() + "/1"
		},
		"the same host name": func(t *testing.T, own *servers.RedisServer) (string, string) {
			addr := splitHorizon(t, map[string]*servers.RedisServer{"east": own, "west": newRedis(t)})
			return "redis://default:east@" + addr, "redis://default:west@" + addr
		},
		"a copy that was split off": func(t *testing.T, own *servers.RedisServer) (string, string) {
			clone := servers.NewRedisReplica(t, own, servers.RedisOptions{})
			servers.Must(t, clone.Do("replicaof", "no", "one").Err())
			return own.URL(), clone.URL()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := newRedis(t)
			p := newPipeline(t, rig.Options{RedisURL: own.URL()})
			var other string
			p.RedisURL, other = urls(t, own)
			_, member := p.StartBoth()
			stream := rig.Numbered("stream:", 3000)
			p.Warm(stream...)
			stopWriting := p.keepWriting(stream)

			newcomer := p.Start("consume", "--redis-url", other)
			p.Await("the newcomer ends", func() bool {
				if strings.Contains(newcomer.Log(), "consuming") {
					t.Fatal("the newcomer was given partitions")
				}
				return !newcomer.Running()
			})
			p.AwaitExit(newcomer, 1)
			p.RequireMention(newcomer.Log(), "another Redis deployment", "a group of its own")
			p.AwaitGone(stopWriting()...)
			p.requireNoGapAfter("a newcomer was refused")
			member.AwaitReady()
		})
	}
}

func TestConsumerOfSameRedisUnderAnotherNameIsAccepted(t *testing.T) {
	t.Parallel()
	server := servers.NewRedis(t, servers.RedisOptions{})
	p := newPipeline(t, rig.Options{RedisURL: server.URL()})
	p.StartBoth()
	p.RedisURL = "redis://" + servers.NewProxy(t, server.Addr()).Addr()
	newcomer := p.StartConsumer()
	newcomer.Await("it has partitions", func() bool { return newcomer.Stats().Partitions > 0 })
	p.requireNoGapAfter("a member joined")
}

func TestNewcomerThatSeesAFailoverFirstIsAccepted(t *testing.T) {
	t.Parallel()
	// The member has only some seconds to follow, which a busy machine may take from it.
	for range 5 {
		old := servers.NewRedis(t, servers.RedisOptions{})
		promoted := servers.NewRedisReplica(t, old, servers.RedisOptions{})
		name := servers.NewProxy(t, old.Addr())
		p := newPipeline(t, rig.Options{RedisURL: "redis://" + name.Addr()})
		member := p.StartConsumer()
		member.AwaitReady()
		p.Must(promoted.CatchUp(old))
		p.Must(promoted.Do("replicaof", "no", "one").Err())
		joins := strings.Count(member.Log(), "consuming")
		newcomer := p.Start("consume", "--redis-url", promoted.URL())
		member.Await("it has told the newcomer of the old master", func() bool {
			return strings.Count(member.Log(), "consuming") > joins
		})
		name.Retarget(promoted.Addr())
		name.Drop()
		p.Await("the newcomer is accepted or ends", func() bool {
			return strings.Contains(newcomer.Log(), "consuming") || !newcomer.Running()
		})
		if newcomer.Running() {
			return
		}
	}
	t.Error("it was refused each time")
}

func TestMemberWhoseAddressMovesToAnotherRedisIsRefused(t *testing.T) {
	t.Parallel()
	own := servers.NewRedis(t, servers.RedisOptions{})
	p := newPipeline(t, rig.Options{RedisURL: own.URL()})
	p.StartBoth()
	name := servers.NewProxy(t, own.Addr())
	moved := p.Start("consume", "--redis-url", "redis://"+name.Addr())
	p.Await("it has joined", func() bool { return strings.Contains(moved.Log(), "consuming") })
	p.AwaitMarks(own)
	stream := rig.Numbered("stream:", 3000)
	p.Warm(stream...)
	stopWriting := p.keepWriting(stream)

	name.Retarget(servers.NewRedis(t, servers.RedisOptions{}).Addr())
	name.Drop()
	p.AwaitExit(moved, 1)
	p.RequireMention(moved.Log(), "another Redis deployment")
	p.AwaitGone(stopWriting()...)
}

func TestRelayToOtherTopicsIsRefused(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, rig.Options{})
	other := newPipeline(t, rig.Options{DSN: p.DSN})
	p.StartBoth()
	p.RequireMention(other.Run(1, "relay").Log(), p.Queue.Deletes, other.Queue.Deletes, "same settings for Kafka")
	p.passKeys()
	if n := other.Backlog(other.Queue.Deletes); n > 0 {
		t.Errorf("%d records went to the newcomer's topic", n)
	}
}

func TestConsumerOfOtherTopicsIsRefused(t *testing.T) {
	t.Parallel()
	p, staging := newPipeline(t, rig.Options{}), newPipeline(t, rig.Options{})
	p.StartBoth()
	p.RequireMention(staging.Run(1, "consume", "--group", p.Group).Log(), "other topics", p.Queue.Deletes,
		"a group of its own")
	p.passKeys()
}

func TestDeletesSentToTheWrongDatabaseNumberAreMadeAgain(t *testing.T) {
	t.Parallel()
	server := servers.NewRedis(t, servers.RedisOptions{})
	p := newPipeline(t, rig.Options{RedisURL: server.URL()})
	_, right := p.StartBoth()
	p.AwaitMarks(server)
	right.Stop()

	wrong := p.StartConsumer(func(cfg *consumer.Config) { cfg.RedisURL = "redis://" + server.Addr() + "/1" })
	p.Warm("stale")
	p.Invalidate("stale")
	wrong.Await("both deletes have gone astray", func() bool { return wrong.Stats().SecondDeletes > 0 })
	wrong.Stop()
	p.RequireCached("stale")

	p.StartConsumer()
	p.AwaitGone("stale")
}

func TestRelayThatTakesOverWithOtherTopicsRaisesAGap(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, rig.Options{})
	first, _ := p.StartBoth()
	first.Stop()
	staging := newPipeline(t, rig.Options{DSN: p.DSN})
	staging.StartRelay().AwaitLeading()
	p.requireGap(staging.Queue.Deletes)
	p.Run(0, p.AckArgs()...)
	p.RequireMention(p.Run(1, "status").Output(), "alarm", staging.Queue.Deletes)
}
