package e2e

import (
	"context"
	wire "encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/ledger"
	"github.com/unstale/unstale/internal/testservers"
	"github.com/unstale/unstale/retry"
)

// passKeys sends new keys all the way through, so that whatever was published before them is done too.
func (p *pipeline) passKeys() {
	p.t.Helper()
	keys := numbered(testservers.Name(p.t)+":", 20)
	p.warm(keys...)
	p.invalidate(keys...)
	p.awaitGone(keys...)
	p.awaitDrained()
}

// keepWriting invalidates one key after another until stop, which returns those that were committed.
func (p *pipeline) keepWriting(keys []string) (stop func() []string) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	written := 0
	wg.Go(func() {
		for more := true; more && written < len(keys); more = retry.Sleep(ctx, 20*time.Millisecond) {
			if _, err := p.db.Exec(insertKeys(keys[written : written+1])); err == nil {
				written++
			}
		}
	})
	stop = func() []string {
		cancel()
		wg.Wait()
		return keys[:written]
	}
	p.t.Cleanup(func() { stop() })
	return stop
}

func purgingOnGap(prefixes ...string) func(*consumer.Config) {
	return func(c *consumer.Config) { c.PurgeOnGap = prefixes }
}

func (p *pipeline) openGaps() []ledger.Entry {
	p.t.Helper()
	return slices.DeleteFunc(p.parked(), func(e ledger.Entry) bool { return e.Cause != ledger.Gap })
}

func (p *pipeline) requireNoGapAfter(what string) {
	p.t.Helper()
	p.passKeys()
	if gaps := p.openGaps(); len(gaps) > 0 {
		p.t.Fatalf("a false alarm after %s: %s", what, gaps[0].Error)
	}
}

func (p *pipeline) requireGap(reason string) {
	p.t.Helper()
	var gaps []ledger.Entry
	p.await("a gap is raised", func() bool {
		gaps = p.openGaps()
		return len(gaps) > 0
	})
	if !strings.Contains(gaps[0].Error, reason) {
		p.t.Fatalf("the gap's reason is %q, want %q in it", gaps[0].Error, reason)
	}
}

// bounds lists the partitions of the deletes and delayed topics.
func (p *pipeline) bounds() (all []bus.Extent) {
	p.t.Helper()
	for _, topic := range []string{p.bus.Deletes, p.bus.Delayed} {
		p.retry("read the bounds of "+topic, func(ctx context.Context) error {
			_, extents, err := p.bus.Extents(ctx, topic)
			all = append(all, extents...)
			return err
		})
	}
	return all
}

// awaitMarks waits until each master has a mark at the end of every partition.
func (p *pipeline) awaitMarks(masters ...*testservers.RedisServer) {
	p.t.Helper()
	extents := p.bounds()
	for _, master := range masters {
		p.await("the marks reach the end", func() bool {
			keys, _ := master.Do("keys", "unstale:mark:*"+p.group).StringSlice()
			return slices.ContainsFunc(keys, func(key string) bool {
				return !slices.ContainsFunc(extents, func(x bus.Extent) bool {
					mark, _ := master.Do("hget", key, x.Partition.String()).Text()
					return !strings.HasSuffix(mark, fmt.Sprint(" ", x.End))
				})
			})
		})
	}
}

// expireRecords moves each partition's start to its end, as retention does. It needs a cluster of one broker.
func (p *pipeline) expireRecords() {
	p.t.Helper()
	for _, x := range p.bounds() {
		req := &kmsg.DeleteRecordsRequest{TimeoutMillis: 10_000, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: x.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(x.ID), Offset: x.End}}},
		}}
		p.retry("expire records", func(ctx context.Context) error {
			conn, err := net.Dial("tcp", p.kafka.Brokers[0])
			if err != nil {
				return err
			}
			defer conn.Close()
			var size uint32
			if _, err = conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)); err == nil {
				err = wire.Read(conn, wire.BigEndian, &size)
			}
			if err == nil {
				_, err = io.CopyN(io.Discard, conn, int64(size))
			}
			if err != nil {
				return err
			}
			if start, _, err := p.bus.Bounds(ctx, x.Partition); err != nil || start >= x.End {
				return err
			}
			return fmt.Errorf("%s still has records", x.Partition)
		})
	}
}

// administer retries a request for which the product has no use.
func (p *pipeline) administer(what string, op func(context.Context, *kafka.Client) error) {
	p.t.Helper()
	p.retry(what, func(ctx context.Context) error {
		transport := &kafka.Transport{}
		defer transport.CloseIdleConnections()
		return op(ctx, &kafka.Client{Addr: kafka.TCP(p.kafka.Brokers...), Transport: transport, Timeout: 10 * time.Second})
	})
}

func (p *pipeline) dropTopics(topics ...string) {
	p.t.Helper()
	p.administer("delete topics", func(ctx context.Context, client *kafka.Client) error {
		_, err := client.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: topics})
		return err
	})
	p.await("the topics are gone", func() bool {
		cluster, err := p.bus.Describe(context.Background())
		return err == nil && !slices.ContainsFunc(topics, func(topic string) bool { return cluster.Need(topic) == nil })
	})
}

// forgetOffsets does to a stopped group what offsets.retention.minutes does.
func (p *pipeline) forgetOffsets() {
	p.t.Helper()
	p.administer("delete the group", func(ctx context.Context, client *kafka.Client) error {
		res, err := client.DeleteGroups(ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{p.group}})
		if err != nil {
			return err
		}
		return res.Errors[p.group]
	})
}

func (p *pipeline) requireMention(text string, wants ...string) {
	p.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			p.t.Fatalf("%q is missing from:\n%s", want, text)
		}
	}
}
