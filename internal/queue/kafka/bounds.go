package kafka

import (
	"context"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/unstale/unstale/internal/queue"
)

// Bounds implements [queue.Catalog].
func (c *Client) Bounds(ctx context.Context, p queue.Partition) (start, end int64, err error) {
	res, err := c.listOffsets(ctx, p, kafka.FirstOffsetOf(p.ID), kafka.LastOffsetOf(p.ID))
	if err != nil {
		return 0, 0, err
	}
	if res.FirstOffset < 0 || res.LastOffset < 0 {
		return 0, 0, failure("list the offsets of "+p.String(), kafka.OffsetNotAvailable)
	}
	return res.FirstOffset, res.LastOffset, nil
}

// OffsetAt implements [queue.Catalog].
func (c *Client) OffsetAt(ctx context.Context, p queue.Partition, t time.Time) (int64, bool, error) {
	res, err := c.listOffsets(ctx, p, kafka.OffsetRequest{Partition: p.ID, Timestamp: max(t.UnixMilli(), 0)})
	if err != nil {
		return 0, false, err
	}
	// The answer is the map's only key. It is -1 after the last record.
	for offset := range res.Offsets {
		return offset, offset >= 0, nil
	}
	return 0, false, nil
}

func (c *Client) listOffsets(ctx context.Context, p queue.Partition, asks ...kafka.OffsetRequest) (kafka.PartitionOffsets, error) {
	leader, _ := c.leaderOf(ctx, p) // without one, the request fails
	leave, err := c.leaders.join(ctx, leader)
	if err != nil {
		return kafka.PartitionOffsets{}, failure("list the offsets of "+p.String(), err)
	}
	defer leave()

	res, err := c.client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{p.Topic: asks}})
	if err == nil {
		err = res.Topics[p.Topic][0].Error
	}
	if err != nil {
		return kafka.PartitionOffsets{}, failure("list the offsets of "+p.String(), err)
	}
	return res.Topics[p.Topic][0], nil
}

// Retention implements [queue.Catalog]. A topic whose size is limited promises no time at all.
func (c *Client) Retention(ctx context.Context, topic string) (time.Duration, error) {
	settings, err := c.Settings(ctx, topic)
	if err != nil || settings["retention.bytes"] != "-1" {
		return 0, err
	}
	millis, _ := strconv.ParseInt(settings["retention.ms"], 10, 64) // Kafka accepts only numbers
	if millis < 0 || millis > queue.Forever.Milliseconds() {
		return queue.Forever, nil
	}
	return time.Duration(millis) * time.Millisecond, nil
}

// leaderOf asks the transport's cache.
func (c *Client) leaderOf(ctx context.Context, p queue.Partition) (broker int, known bool) {
	meta, err := c.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{p.Topic}})
	if err != nil {
		return 0, false
	}
	for _, topic := range meta.Topics {
		for _, partition := range topic.Partitions {
			if partition.ID == p.ID {
				return partition.Leader.ID, partition.Leader.Host != ""
			}
		}
	}
	return 0, false
}
