package bus

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
)

// Bounds returns the offset of the oldest record of p, and the one after its newest.
func (b *Bus) Bounds(ctx context.Context, p Partition) (start, end int64, err error) {
	res, err := b.listOffsets(ctx, p, kafka.FirstOffsetOf(p.ID), kafka.LastOffsetOf(p.ID))
	if err == nil && (res.FirstOffset < 0 || res.LastOffset < 0) {
		err = fmt.Errorf("list the offsets of %s: %w", p, kafka.OffsetNotAvailable)
	}
	return res.FirstOffset, res.LastOffset, err
}

// Extent is the offsets of a partition from Start up to, but without, End.
type Extent struct {
	Partition
	Start, End int64
}

// Extents returns a topic's id and the bounds of all its partitions.
func (b *Bus) Extents(ctx context.Context, topic string) (id string, extents []Extent, err error) {
	cluster, err := b.Describe(ctx)
	if err == nil {
		err = cluster.Need(topic)
	}
	if err != nil {
		return "", nil, err
	}
	for _, p := range cluster.Topics[topic].Partitions {
		x := Extent{Partition: p}
		if x.Start, x.End, err = b.Bounds(ctx, p); err != nil {
			return "", nil, err
		}
		extents = append(extents, x)
	}
	return cluster.Topics[topic].ID, extents, nil
}

// OffsetAt returns the offset of the first record that p received at or after t, and false if there is none.
func (b *Bus) OffsetAt(ctx context.Context, p Partition, t time.Time) (int64, bool, error) {
	res, err := b.listOffsets(ctx, p, kafka.OffsetRequest{Partition: p.ID, Timestamp: max(t.UnixMilli(), 0)})
	for offset := range res.Offsets {
		return offset, offset >= 0, err
	}
	return 0, false, err
}

// Retention is how long a topic keeps each record at the least. It is zero if the topic's size is limited too.
func (b *Bus) Retention(ctx context.Context, topic string) (time.Duration, error) {
	settings, err := b.Settings(ctx, topic)
	if settings["retention.bytes"] != "-1" {
		return 0, err
	}
	millis, _ := strconv.ParseInt(settings["retention.ms"], 10, 64)
	if millis < 0 || millis > math.MaxInt64/int64(time.Millisecond) {
		return math.MaxInt64, nil
	}
	return time.Duration(millis) * time.Millisecond, nil
}

func (b *Bus) listOffsets(ctx context.Context, p Partition, asks ...kafka.OffsetRequest) (offsets kafka.PartitionOffsets, err error) {
	res, err := b.client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{p.Topic: asks}})
	if err == nil {
		offsets = res.Topics[p.Topic][0]
		err = offsets.Error
	}
	if err != nil {
		err = fmt.Errorf("list the offsets of %s: %w", p, err)
	}
	return offsets, err
}

// MaxMetadataBytes is what Kafka stores beside an offset. It must be ASCII.
const MaxMetadataBytes = 4096

// Commit is a group's stored place in a partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// Committed returns the group's commits, without the partitions that have none.
func (b *Bus) Committed(ctx context.Context, group string, partitions []Partition) (map[Partition]Commit, error) {
	req := kafka.OffsetFetchRequest{GroupID: group, Topics: map[string][]int{}}
	for _, p := range partitions {
		req.Topics[p.Topic] = append(req.Topics[p.Topic], p.ID)
	}
	commits := map[Partition]Commit{}
	res, err := b.client.OffsetFetch(ctx, &req)
	if err == nil {
		err = res.Error
		for topic, answers := range res.Topics {
			for _, a := range answers {
				if a.Error != nil {
					err = a.Error
				} else if a.CommittedOffset >= 0 {
					commits[Partition{topic, a.Partition}] = Commit{a.CommittedOffset, a.Metadata}
				}
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	return commits, nil
}

// Store commits for a group that has no members.
func (b *Bus) Store(ctx context.Context, group string, commits map[Partition]Commit) error {
	return b.commit(ctx, kafka.OffsetCommitRequest{GroupID: group, GenerationID: -1}, commits)
}

func (b *Bus) commit(ctx context.Context, req kafka.OffsetCommitRequest, commits map[Partition]Commit) error {
	req.Topics = map[string][]kafka.OffsetCommit{}
	for p, c := range commits {
		req.Topics[p.Topic] = append(req.Topics[p.Topic], kafka.OffsetCommit{Partition: p.ID, Offset: c.Offset, Metadata: c.Metadata})
	}
	res, err := b.client.OffsetCommit(ctx, &req)
	if err == nil {
		for _, answers := range res.Topics {
			for _, a := range answers {
				if !errors.Is(err, a.Error) && a.Error != nil {
					err = errors.Join(err, a.Error)
				}
			}
		}
	}
	if err != nil {
		return fmt.Errorf("commit the offsets of group %s: %w", req.GroupID, err)
	}
	return nil
}
