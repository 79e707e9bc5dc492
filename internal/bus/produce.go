package bus

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/unstale/unstale/event"
)

// The headers of unstale's own records. Both are optional.
const (
	headerWritten = "unstale-written"
	headerGroup   = "unstale-group"
)

// recordOverhead is more than Kafka and the headers add to a value.
const recordOverhead = 128

// Record is one Kafka record.
type Record struct {
	Value []byte
	// Written is when the oldest change behind the record was made, if known.
	Written time.Time
	// Group, if set, is the only consumer group that the record is for.
	Group string

	// Offset and Time are set on fetched records. Time is when Kafka received the
	// record, unless the topic keeps its producers' times.
	Offset int64
	Time   time.Time
}

// Holding returns copies of r that together hold e.
func (r Record) Holding(e event.Event) (records []Record) {
	for r.Value = range e.Encode() {
		records = append(records, r)
	}
	return records
}

// Produce writes records to topic, and returns those that all in-sync replicas
// have not acknowledged. Deletes commute, so any partition will do.
func (b *Bus) Produce(ctx context.Context, topic string, records []Record) ([]Record, error) {
	for len(records) > 0 {
		// Kafka's size limit applies to a request's whole batch.
		n, size := 1, len(records[0].Value)
		for ; n < len(records); n++ {
			if size += len(records[n].Value) + recordOverhead; size > event.MaxValueBytes {
				break
			}
		}
		if err := b.produce(ctx, topic, records[:n]); err != nil {
			return records, fmt.Errorf("publish to %s: %w", topic, b.explain(ctx, topic, err))
		}
		records = records[n:]
	}
	return nil, nil
}

func (b *Bus) produce(ctx context.Context, topic string, records []Record) error {
	partition, err := b.nextPartition(ctx, topic)
	if err != nil {
		return err
	}
	// Built for each attempt: a request that is sent again writes nothing and reports success.
	batch := make([]kafka.Record, len(records))
	for i, r := range records {
		batch[i].Value = kafka.NewBytes(r.Value)
		if !r.Written.IsZero() {
			batch[i].Headers = append(batch[i].Headers, kafka.Header{Key: headerWritten, Value: strconv.AppendInt(nil, r.Written.UnixMicro(), 10)})
		}
		if r.Group != "" {
			batch[i].Headers = append(batch[i].Headers, kafka.Header{Key: headerGroup, Value: []byte(r.Group)})
		}
	}
	res, err := b.client.Produce(ctx, &kafka.ProduceRequest{
		Topic: topic, Partition: partition, RequiredAcks: kafka.RequireAll, Records: kafka.NewRecordReader(batch...),
	})
	if err != nil {
		return err
	}
	return res.Error
}

// nextPartition takes the partitions that have a leader in turn.
func (b *Bus) nextPartition(ctx context.Context, topic string) (int, error) {
	meta, err := b.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}}) // from the transport's cache
	if err != nil {
		return 0, err
	}
	for _, t := range meta.Topics {
		if t.Error != nil {
			return 0, t.Error
		}
		for range t.Partitions {
			if p := t.Partitions[int(b.turns[topic].Add(1))%len(t.Partitions)]; p.Leader.Host != "" {
				return p.ID, nil
			}
		}
	}
	return 0, kafka.LeaderNotAvailable
}
