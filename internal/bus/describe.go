package bus

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoTopic is the error for one of the three topics being absent.
var ErrNoTopic = errors.New("run `unstale migrate` to create it, or check the topic settings")

const describeTimeout = 3 * time.Second

// Cluster is what a broker says of itself and of the deployment's topics.
type Cluster struct {
	ID      string
	Brokers int
	Topics  map[string]Topic // without those that do not exist
}

// Topic describes one topic.
type Topic struct {
	// ID tells a topic from an earlier one of the same name.
	ID         string
	Partitions []Partition
	// Replicas is the least number of copies that any partition has.
	Replicas int
}

// Need returns an error unless all the topics exist.
func (c Cluster) Need(topics ...string) error {
	for _, topic := range topics {
		if _, ok := c.Topics[topic]; !ok {
			return fmt.Errorf("the Kafka topic %s does not exist: %w", topic, ErrNoTopic)
		}
	}
	return nil
}

// Describe asks a broker, never a cache.
func (b *Bus) Describe(ctx context.Context) (Cluster, error) {
	req, res := kmsg.MetadataRequest{Version: 10}, kmsg.MetadataResponse{}
	for _, topic := range b.All() {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	if err := b.roundTrip(ctx, describeTimeout, &exchange{&req, &res}); err != nil {
		return Cluster{}, fmt.Errorf("reach Kafka at %s: %w", b.client.Addr, err)
	}
	return clusterOf(&res)
}

func clusterOf(res *kmsg.MetadataResponse) (Cluster, error) {
	c := Cluster{Brokers: len(res.Brokers), Topics: map[string]Topic{}}
	if res.ClusterID != nil {
		c.ID = *res.ClusterID
	}
	for _, t := range res.Topics {
		if t.Topic == nil || kafka.Error(t.ErrorCode) == kafka.UnknownTopicOrPartition {
			continue
		}
		if t.ErrorCode != 0 {
			return c, fmt.Errorf("describe the Kafka topic %s: %w", *t.Topic, kafka.Error(t.ErrorCode))
		}
		topic := Topic{ID: base64.RawURLEncoding.EncodeToString(t.TopicID[:])}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, Partition{*t.Topic, i})
			if i == 0 || len(p.Replicas) < topic.Replicas {
				topic.Replicas = len(p.Replicas)
			}
		}
		c.Topics[*t.Topic] = topic
	}
	return c, nil
}
