package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/queue"
	"github.com/unstale/unstale/internal/redis/keyspace"
	"github.com/unstale/unstale/internal/sink/deleter"
	"github.com/unstale/unstale/internal/test/rig"
	"github.com/unstale/unstale/internal/test/servers"
)

// sendFirstDelete puts an event on the deletes topic alone, so that no second delete makes up for the first.
func (p *pipeline) sendFirstDelete(e event.Event) {
	p.T.Helper()
	p.Must(p.Queue.Send(p.T.Context(), p.Queue.Deletes, queue.Record{}.Holding(e)))
}

func (p *pipeline) awaitFirstDeletes() {
	p.T.Helper()
	p.Await("the first deletes are committed", func() bool { return p.Backlog(p.Queue.Deletes) == 0 })
}

// scanSteps counts the SCAN commands that a server has run.
func (p *pipeline) scanSteps(server *servers.RedisServer) (steps int) {
	p.T.Helper()
	stats, err := server.Do("INFO", "commandstats").Text()
	p.Must(err)
	if _, calls, found := strings.Cut(stats, "cmdstat_scan:calls="); found {
		_, err = fmt.Sscanf(calls, "%d", &steps)
		p.Must(err)
	}
	return steps
}

// fillWith stores keys that only make a scan longer: by one step for each thousand.
func (p *pipeline) fillWith(server *servers.RedisServer, prefix string, keys int) {
	p.T.Helper()
	const script = "for i = 1, tonumber(ARGV[1]) do redis.call('set', KEYS[1] .. i, '') end return 0"
	p.Must(server.Do("EVAL", script, 1, prefix, keys).Err())
}

func TestMovedKeysGoThoughTheirMasterForgetsTheMove(t *testing.T) {
	t.Parallel()
	cluster := servers.NewCluster(t, servers.ClusterOptions{Replicas: true})
	slotless, err := cluster.AddMaster(servers.RedisOptions{})
	servers.Must(t, err)
	source, promoted := cluster.Servers[0], cluster.Servers[3]
	p := newPipeline(t, rig.Options{RedisURL: cluster.URL(), NoMySQL: true})
	p.StartConsumer().AwaitReady()

	const firstSlot = 100
	var keys, under []string
	var moves []*servers.SlotMove
	for i, importer := range []*servers.RedisServer{cluster.Servers[1], slotless} {
		slot := firstSlot + i
		tag := keyspace.Tag(slot)
		keys = append(keys, rig.Numbered("user:"+tag, 50)...)
		under = append(under, rig.Numbered("list:"+tag, 50)...)
		p.untouched = append(p.untouched, rig.Numbered("kept:"+tag, 50)...)
		p.Warm(slices.Concat(keys[i*50:], under[i*50:], rig.Numbered("kept:"+tag, 50))...)
		move, err := cluster.BeginMove(slot, importer)
		p.Must(err)
		_, err = move.MoveKeys(75)
		p.Must(err)
		moves = append(moves, move)
	}
	p.Must(promoted.CatchUp(source))
	p.Must(source.Kill())
	p.Must(cluster.Failover(promoted))
	// A replica of Redis never knew of the moves. One of Valkey does, and must be made to forget.
	for i := range moves {
		p.Must(promoted.Do("CLUSTER", "SETSLOT", firstSlot+i, "STABLE").Err())
	}

	p.sendFirstDelete(event.Event{Keys: keys})
	p.awaitFirstDeletes()
	p.Must(moves[0].Undo(promoted))
	p.RequireGone(keys[:50]...)
	p.sendFirstDelete(event.Event{Prefixes: []string{"list:"}})
	p.awaitFirstDeletes()
	p.Must(moves[1].Undo(promoted))
	p.RequireGone(slices.Concat(keys, under)...)
	p.RequireParked(nil)
}

func TestAFailoverAfterTheMarksHaveMovedIsRepairedWithoutAGap(t *testing.T) {
	t.Parallel()
	cluster := servers.NewCluster(t, servers.ClusterOptions{Replicas: true})
	source, importer, promoted := cluster.Servers[0], cluster.Servers[1], cluster.Servers[3]
	p := newPipeline(t, rig.Options{RedisURL: cluster.URL(), NoMySQL: true})
	c := p.StartConsumer()
	p.publishAndDrain("expired")
	p.expireRecords()
	p.publishAndDrain("kept in Kafka")
	p.AwaitMarks(source)
	c.Stop()

	const slotOfMarks = 0
	move, err := cluster.BeginMove(slotOfMarks, importer)
	p.Must(err)
	_, err = move.MoveKeys(100)
	p.Must(err)
	p.Must(promoted.CatchUp(source))
	p.Must(source.Kill())
	p.Must(cluster.Failover(promoted))

	c = p.StartConsumer()
	c.Await("it repairs", func() bool { return c.Stats().Repairs > 0 })
	p.publishAndDrain("later")
	p.RequireParked(nil)
}

func TestAPurgeEndsWhileASlotIsOpenAndMovesLeaveNoMarks(t *testing.T) {
	t.Parallel()
	cluster := servers.NewCluster(t, servers.ClusterOptions{})
	source, target, bystander := cluster.Servers[0], cluster.Servers[1], cluster.Servers[2]
	p := newPipeline(t, rig.Options{RedisURL: cluster.URL(), NoMySQL: true})
	c := p.StartConsumer()
	c.AwaitReady()
	under := slices.Concat(rig.Numbered("list:"+keyspace.Tag(100), 100), rig.Numbered("list:"+keyspace.Tag(200), 100),
		rig.Numbered("list:", 100))
	p.Warm(under...)
	open, err := cluster.BeginMove(100, target)
	p.Must(err)
	_, err = open.MoveKeys(50)
	p.Must(err)

	// The source does not say which slots it has, so the purge is unfinished when one of them moves.
	p.Must(source.Do("ACL", "SETUSER", "default", "-cluster|nodes").Err())
	p.sendFirstDelete(event.Event{Prefixes: []string{"list:"}})
	p.Await("the others are scanned", func() bool { return p.scanSteps(bystander) > 0 && p.scanSteps(target) > 0 })
	move, err := cluster.BeginMove(200, target)
	p.Must(err)
	_, err = move.MoveKeys(1000)
	p.Must(err)
	p.Must(source.Do("ACL", "SETUSER", "default", "+@all").Err())
	p.Must(move.Finish())
	p.awaitFirstDeletes()
	p.RequireGone(under...)

	for slot, to := range []*servers.RedisServer{target, target, bystander} {
		p.Must(cluster.MoveSlot(slot, to))
		first := fmt.Sprintf("unstale:mark:%s:%s", keyspace.Tag(slot+1), p.Group)
		p.Await("the source has a new mark", func() bool { return len(p.Cached(first)) == 1 })
	}
	p.Await("each master has one mark", func() bool {
		return !slices.ContainsFunc(cluster.Servers, func(s *servers.RedisServer) bool {
			marks, _ := s.Do("KEYS", "unstale:mark:*:"+p.Group).StringSlice()
			return len(marks) != 1
		})
	})
	if steps := p.scanSteps(bystander); steps != 1 {
		t.Errorf("a master that no move touched was scanned %d times", steps)
	}
	p.RequireParked(nil)
}

func TestKeysGoOnWhilePrefixesWait(t *testing.T) {
	t.Parallel()
	cluster := servers.NewCluster(t, servers.ClusterOptions{})
	p := newPipeline(t, rig.Options{RedisURL: cluster.URL(), NoMySQL: true, Partitions: 1})
	c := p.StartConsumer()
	c.AwaitReady()
	const prefixBytes = 8 << 10
	prefixes := rig.Numbered(strings.Repeat("p", prefixBytes), deleter.MaxBytes*5/4/prefixBytes)
	var under []string
	for i := range prefixes {
		prefixes[i] += ":"
		if i%100 == 0 {
			under = append(under, prefixes[i]+"1")
		}
	}
	key := keyspace.Tag(16000) + "user"
	p.Warm(append(under, key)...)

	// No purge can end while one master does not say which slots it has.
	stuck := cluster.Servers[0]
	p.Must(stuck.Do("ACL", "SETUSER", "default", "-cluster|nodes").Err())
	for chunk := range slices.Chunk(prefixes, 100) {
		p.sendFirstDelete(event.Event{Prefixes: chunk})
	}
	p.sendFirstDelete(event.Event{Keys: []string{key}})
	p.AwaitGone(key)
	if s := c.Stats(); s.Paused || s.RetrySetBytes > deleter.MaxBytes || s.DeletesBacklog == 0 {
		t.Errorf("while the prefixes wait: %+v", s)
	}

	p.Must(stuck.Do("ACL", "SETUSER", "default", "+@all").Err())
	p.awaitFirstDeletes()
	p.RequireGone(under...)
	if purges := c.Stats().Purges; purges != uint64(len(prefixes)) {
		t.Errorf("%d purges of %d prefixes", purges, len(prefixes))
	}
	if warnings := strings.Count(c.Log(), "wait in Kafka"); warnings != 1 {
		t.Errorf("%d warnings, want one", warnings)
	}
}

func TestAPurgeGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	const steps = 200
	server := servers.NewRedis(t, servers.RedisOptions{SnapshotOnly: true})
	p := newPipeline(t, rig.Options{RedisURL: server.URL(), NoMySQL: true, Partitions: 1})
	for part := range 10 {
		p.fillWith(server, fmt.Sprint("filler:", part, ":"), steps*100)
	}
	first, second := rig.Numbered("list:", 100), rig.Numbered("page:", 100)
	p.Warm(slices.Concat(first, second)...)
	network := servers.NewProxy(t, server.Addr())
	p.RedisURL = "redis://" + network.Addr()
	c := p.StartConsumer()
	c.AwaitReady()

	network.Delay(10 * time.Millisecond)
	p.sendFirstDelete(event.Event{Prefixes: []string{"list:"}})
	p.Await("the scan is half done", func() bool { return p.scanSteps(server) >= steps/2 })
	c.Stop()
	network.Delay(0)
	before := p.scanSteps(server)
	p.StartConsumer()
	p.awaitFirstDeletes()
	p.RequireGone(first...)
	if again := p.scanSteps(server) - before; again > steps*3/4 {
		t.Errorf("after %d of %d steps and a restart, the scan took %d more", before, steps, again)
	}

	// What was kept holds for that record alone.
	p.Warm(first...)
	p.sendFirstDelete(event.Event{Prefixes: []string{"list:"}})
	p.awaitFirstDeletes()
	p.RequireGone(first...)
	p.RequireCached(second...)
}
