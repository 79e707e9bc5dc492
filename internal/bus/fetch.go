package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sort"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/unstale/unstale/retry"
)

const (
	fetchBytes = 256 << 10
	// fetchWait adds no latency: a broker answers as soon as it has a record.
	fetchWait = 2 * time.Second
)

// ErrOutOfRange is the error for an offset that a partition no longer has, or does not have yet.
const ErrOutOfRange = kafka.OffsetOutOfRange

// Page is the result of a fetch.
type Page struct {
	Records []Record
	// Next is the offset to fetch next, and End the one after the partition's newest record.
	Next, End int64
}

// Fetch waits briefly for the records at and after offset.
func (b *Bus) Fetch(ctx context.Context, p Partition, offset int64) (Page, error) {
	res, err := b.fetch(ctx, p, offset, fetchBytes)
	if err != nil {
		return Page{Next: offset}, err
	}
	page := Page{Next: offset, End: res.HighWatermark}
	if err := page.addBatches(res.RecordBatches); err != nil {
		return Page{Next: offset}, fmt.Errorf("read %s: %w", p, err)
	}
	return page, nil
}

// AwaitEnd waits briefly for the partition to grow past end, and returns its end.
func (b *Bus) AwaitEnd(ctx context.Context, p Partition, end int64) (int64, error) {
	res, err := b.fetch(ctx, p, end, 1)
	if err != nil {
		return end, err
	}
	return res.HighWatermark, nil
}

func (b *Bus) fetch(ctx context.Context, p Partition, offset int64, maxBytes int32) (*kmsg.FetchResponseTopicPartition, error) {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = int32(p.ID), offset, maxBytes
	req, res := kmsg.NewFetchRequest(), kmsg.FetchResponse{}
	req.Version, req.MaxWaitMillis, req.MinBytes, req.MaxBytes = 11, int32(fetchWait.Milliseconds()), 1, maxBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	switch err := b.roundTrip(ctx, requestTimeout, toLeader{&exchange{&req, &res}, p}); {
	case err != nil:
		return nil, fmt.Errorf("fetch %s: %w", p, b.explain(ctx, p.Topic, err))
	case len(res.Topics) == 0 || len(res.Topics[0].Partitions) == 0:
		return nil, fmt.Errorf("fetch %s: %w", p, kafka.Error(res.ErrorCode))
	}
	answer := &res.Topics[0].Partitions[0]
	if answer.ErrorCode != 0 {
		return nil, fmt.Errorf("fetch %s: %w", p, kafka.Error(answer.ErrorCode))
	}
	return answer, nil
}

// Scan calls visit with the records of x, a fetch at a time, each made [Patiently].
func (b *Bus) Scan(ctx context.Context, log *slog.Logger, x Extent, visit func([]Record) error) error {
	for page := (Page{Next: x.Start}); page.Next < x.End; {
		err := Patiently(ctx, log, "read "+x.Topic, func(ctx context.Context) (err error) {
			if page, err = b.Fetch(ctx, x.Partition, page.Next); errors.Is(err, ErrOutOfRange) {
				return retry.Permanent(err)
			}
			return err
		})
		if err == nil {
			err = visit(page.Before(x.End).Records)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Before returns the page without what lies at or after offset.
func (page Page) Before(offset int64) Page {
	page.Records = page.Records[:sort.Search(len(page.Records), func(i int) bool { return page.Records[i].Offset >= offset })]
	page.Next = min(page.Next, offset)
	return page
}
