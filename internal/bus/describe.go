package bus

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"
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

// Describe asks a broker, never a cache. Brokers learn of a new topic at
// different times, so it asks the others before it reports one as absent.
func (b *Bus) Describe(ctx context.Context) (Cluster, error) {
	first := b.metadata()
	if err := b.roundTrip(ctx, describeTimeout, first); err != nil {
		return Cluster{}, fmt.Errorf("reach Kafka at %s: %w", b.client.Addr, err)
	}
	res := first.res.(*kmsg.MetadataResponse)
	cluster, err := clusterOf(res)
	if err != nil || cluster.Need(b.All()...) == nil || cluster.Brokers < 2 {
		return cluster, err
	}
	views := make([]Cluster, len(res.Brokers))
	var wg sync.WaitGroup
	for i, broker := range res.Brokers {
		wg.Go(func() {
			if e := b.metadata(); b.roundTrip(ctx, describeTimeout, toBroker{e, broker.NodeID}) == nil {
				views[i], _ = clusterOf(e.res.(*kmsg.MetadataResponse)) // a view with an error lacks a topic
			}
		})
	}
	wg.Wait()
	if i := slices.IndexFunc(views, func(c Cluster) bool { return c.Need(b.All()...) == nil }); i >= 0 {
		return views[i], nil
	}
	return cluster, nil
}

func (b *Bus) metadata() *exchange {
	req := kmsg.MetadataRequest{Version: 10}
	for _, topic := range b.All() {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return &exchange{&req, &kmsg.MetadataResponse{}}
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
