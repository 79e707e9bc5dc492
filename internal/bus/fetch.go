package bus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/unstale/unstale/retry"
)

const (
	fetchBytes = 512 << 10
	// fetchWait adds no latency: a broker answers as soon as it has a record.
	fetchWait = 2 * time.Second
)

// ErrOutOfRange is the error for an offset that a partition no longer has, or does not have yet.
const ErrOutOfRange = kafka.OffsetOutOfRange

// Fetch waits briefly for the records at and after offset, and returns them
// with the offset to fetch next.
func (b *Bus) Fetch(ctx context.Context, p Partition, offset int64) ([]Record, int64, error) {
	res, err := b.fetch(ctx, p, offset, fetchBytes)
	if err != nil {
		return nil, offset, err
	}
	batches := []kafka.RecordReader{res.Records}
	if stream, ok := res.Records.(*protocol.RecordStream); ok {
		batches = stream.Records
	}
	var records []Record
	next := offset
	for _, batch := range batches {
		if marker, ok := batch.(*protocol.ControlBatch); ok {
			next = max(next, marker.Offset()+1) // the end of a producer's transaction
			continue
		}
		for {
			r, err := batch.ReadRecord()
			if errors.Is(err, io.EOF) {
				break
			}
			var record Record
			if err == nil {
				record, err = recordOf(r)
			}
			if err != nil {
				return nil, offset, fmt.Errorf("read %s: %w", p, err)
			}
			if record.Offset >= next { // a batch arrives whole, with the records before offset
				records, next = append(records, record), record.Offset+1
			}
		}
	}
	return records, next, nil
}

// AwaitEnd waits briefly for the partition to grow past end, and returns its end.
func (b *Bus) AwaitEnd(ctx context.Context, p Partition, end int64) (int64, error) {
	res, err := b.fetch(ctx, p, end, 1)
	if errors.Is(err, ErrOutOfRange) {
		_, end, err = b.Bounds(ctx, p)
		return end, err
	}
	if err != nil {
		return 0, err
	}
	return res.HighWatermark, nil
}

func (b *Bus) fetch(ctx context.Context, p Partition, offset, maxBytes int64) (*kafka.FetchResponse, error) {
	res, err := b.client.Fetch(ctx, &kafka.FetchRequest{
		Topic: p.Topic, Partition: p.ID, Offset: offset, MinBytes: 1, MaxBytes: maxBytes, MaxWait: fetchWait,
	})
	if err == nil {
		err = res.Error
	} else if errors.Is(err, protocol.ErrNoTopic) {
		err = b.explain(ctx, err)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", p, err)
	}
	return res, nil
}

func recordOf(r *kafka.Record) (Record, error) {
	record := Record{Offset: r.Offset, Time: r.Time}
	for _, h := range r.Headers {
		switch h.Key {
		case headerWritten:
			if micros, err := strconv.ParseInt(string(h.Value), 10, 64); err == nil {
				record.Written = time.UnixMicro(micros)
			}
		case headerReplayed:
			record.Replayed = string(h.Value)
		}
	}
	if r.Value == nil {
		return record, nil
	}
	var err error
	record.Value, err = kafka.ReadAll(r.Value)
	return record, errors.Join(err, r.Value.Close())
}

// Scan calls visit with the records of x, a fetch at a time, each made [Patiently].
func (b *Bus) Scan(ctx context.Context, log *slog.Logger, x Extent, visit func([]Record) error) error {
	for p, from, to := x.Partition, x.Start, x.End; from < to; {
		var records []Record
		err := Patiently(ctx, log, "read "+p.Topic, func(ctx context.Context) (err error) {
			if records, from, err = b.Fetch(ctx, p, from); errors.Is(err, ErrOutOfRange) {
				return retry.Permanent(err)
			}
			return err
		})
		if err != nil {
			return err
		}
		for len(records) > 0 && records[len(records)-1].Offset >= to {
			records = records[:len(records)-1]
		}
		if err := visit(records); err != nil {
			return err
		}
	}
	return nil
}

// patience outlasts the election of a new partition leader.
const patience = 20 * time.Second

// Patiently retries op, for callers that must end with an answer rather than wait for ever.
func Patiently(ctx context.Context, log *slog.Logger, what string, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	return retry.New(log, what).Do(ctx, func() error { return Refused(op(ctx)) })
}

// Send writes records to topic, [Patiently].
func (b *Bus) Send(ctx context.Context, log *slog.Logger, topic string, records []Record) error {
	return Patiently(ctx, log, "publish to "+topic, func(ctx context.Context) (err error) {
		records, err = b.Produce(ctx, topic, records)
		return err
	})
}
