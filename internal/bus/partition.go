package bus

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go"
)

// ProduceTo writes one value for one group to a chosen partition, and returns its offset.
func (b *Bus) ProduceTo(ctx context.Context, p Partition, group string, value []byte) (int64, error) {
	res, err := b.client.Produce(ctx, &kafka.ProduceRequest{
		Topic: p.Topic, Partition: p.ID, RequiredAcks: kafka.RequireAll,
		Records: kafka.NewRecordReader(kafka.Record{Value: kafka.NewBytes(value), Headers: []kafka.Header{{Key: headerGroup, Value: []byte(group)}}}),
	})
	if err == nil {
		err = res.Error
	}
	if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", p, err)
	}
	return res.BaseOffset, nil
}
