package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/unstale/unstale/retry"
)

// TopicOptions shape the topics that [Bus.Migrate] creates. Zero values are the defaults.
type TopicOptions struct {
	Partitions int           // of the deletes and delayed topics; 4
	Replicas   int           // 3, or every broker of a smaller cluster
	Retention  time.Duration // of the deletes and delayed topics; 7 days
}

// Plan is how the three topics are created on a cluster of so many brokers.
func (t Topics) Plan(o TopicOptions, brokers int) []kafka.TopicConfig {
	replicas := cmp.Or(o.Replicas, min(3, brokers))
	plan := make([]kafka.TopicConfig, 0, 3)
	for _, topic := range t.All() {
		partitions, retention := cmp.Or(o.Partitions, 4), cmp.Or(o.Retention, 7*24*time.Hour).Milliseconds()
		if topic == t.Failed {
			partitions, retention = 1, -1
		}
		plan = append(plan, kafka.TopicConfig{Topic: topic, NumPartitions: partitions, ReplicationFactor: replicas, ConfigEntries: []kafka.ConfigEntry{
			{ConfigName: "cleanup.policy", ConfigValue: "delete"},
			{ConfigName: "max.message.bytes", ConfigValue: "1048588"},            // Kafka's default, in case the broker's is lower
			{ConfigName: "message.timestamp.type", ConfigValue: "LogAppendTime"}, // so that a producer's wrong clock is no error
			{ConfigName: "min.insync.replicas", ConfigValue: strconv.Itoa(min(replicas, inSync(brokers)))},
			{ConfigName: "retention.bytes", ConfigValue: "-1"},
			{ConfigName: "retention.ms", ConfigValue: strconv.FormatInt(retention, 10)},
			{ConfigName: "unclean.leader.election.enable", ConfigValue: "false"},
		}})
	}
	return plan
}

// inSync is how many copies an acknowledged record must have. Two brokers
// cannot promise two and also survive the loss of one.
func inSync(brokers int) int {
	if brokers >= 3 {
		return 2
	}
	return 1
}

// Migrate creates the missing topics and corrects settings that could lose a
// record. It returns a line for each change.
func (b *Bus) Migrate(ctx context.Context, o TopicOptions) (changes []string, err error) {
	cluster, err := b.Describe(ctx)
	if err != nil {
		return nil, err
	}
	if o.Replicas > cluster.Brokers || o.Replicas != 0 && o.Replicas < min(2, cluster.Brokers) {
		return nil, retry.Permanent(fmt.Errorf("a replication factor of %d does not suit a cluster of %d brokers: choose %d to %d",
			o.Replicas, cluster.Brokers, min(2, cluster.Brokers), cluster.Brokers))
	}
	for _, topic := range b.Plan(o, cluster.Brokers) {
		if cluster.Need(topic.Topic) == nil {
			continue
		}
		res, err := b.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
		if err == nil {
			err = res.Errors[topic.Topic]
		}
		if err == nil {
			changes = append(changes, fmt.Sprintf("created topic %s (partitions: %d, replicas: %d)", topic.Topic, topic.NumPartitions, topic.ReplicationFactor))
		} else if !errors.Is(err, kafka.TopicAlreadyExists) {
			return changes, fmt.Errorf("create topic %s: %w", topic.Topic, err)
		}
	}
	_, faults, err := b.inspect(ctx)
	if errors.Is(err, ErrNoTopic) {
		return changes, errors.New("the new topics have not reached every broker yet")
	}
	if err != nil {
		return changes, err
	}
	for _, f := range faults {
		if f.setting == "" {
			return changes, retry.Permanent(f)
		}
		if err := b.Configure(ctx, f.topic, f.setting, f.want); err != nil {
			return changes, err
		}
		changes = append(changes, fmt.Sprintf("set %s=%s on topic %s", f.setting, f.want, f.topic))
	}
	return changes, nil
}

// Configure changes one setting of a topic.
func (b *Bus) Configure(ctx context.Context, topic, setting, value string) error {
	res, err := b.client.IncrementalAlterConfigs(ctx, &kafka.IncrementalAlterConfigsRequest{
		Resources: []kafka.IncrementalAlterConfigsRequestResource{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: topic,
			Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: setting, Value: value, ConfigOperation: kafka.ConfigOperationSet}},
		}},
	})
	if err == nil && len(res.Resources) > 0 {
		err = res.Resources[0].Error
	}
	if err != nil {
		return fmt.Errorf("set %s on topic %s: %w", setting, topic, err)
	}
	return nil
}

// Check returns a permanent error if a topic is missing, or could lose an
// acknowledged record on a cluster that could do better.
func (b *Bus) Check(ctx context.Context) (Cluster, error) {
	cluster, faults, err := b.inspect(ctx)
	if err == nil && len(faults) > 0 {
		for _, f := range faults {
			err = errors.Join(err, f)
		}
		return cluster, retry.Permanent(err)
	}
	return cluster, Refused(err)
}

// faultError is a topic setting that could lose a record. One that names no setting is beyond Migrate.
type faultError struct{ topic, why, setting, want string }

func (f faultError) Error() string {
	if f.setting == "" {
		return fmt.Sprintf("the Kafka topic %s %s", f.topic, f.why)
	}
	return fmt.Sprintf("the Kafka topic %s %s: set %s=%s, or run `unstale migrate`", f.topic, f.why, f.setting, f.want)
}

func (b *Bus) inspect(ctx context.Context) (Cluster, []faultError, error) {
	cluster, err := b.Describe(ctx)
	if err == nil {
		err = cluster.Need(b.All()...)
	}
	if err != nil {
		return cluster, nil, err
	}
	var faults []faultError
	for _, topic := range b.All() {
		settings, err := b.Settings(ctx, topic)
		if err != nil {
			return cluster, nil, err
		}
		fault := func(when bool, why, setting, want string) {
			if when {
				faults = append(faults, faultError{topic, why, setting, want})
			}
		}
		replicas := cluster.Topics[topic].Replicas
		minInSync, _ := strconv.Atoi(settings["min.insync.replicas"])
		fault(replicas < 2 && cluster.Brokers > 1, fmt.Sprintf("has a replication factor of 1 on a cluster of %d brokers, so one lost disk loses invalidations: "+
			"add replicas with kafka-reassign-partitions.sh", cluster.Brokers), "", "")
		fault(replicas > 1 && minInSync < inSync(cluster.Brokers), "acknowledges records that only one broker has", "min.insync.replicas", "2")
		fault(replicas > 1 && settings["unclean.leader.election.enable"] == "true", "may elect a leader that lacks acknowledged records", "unclean.leader.election.enable", "false")
		fault(strings.Contains(settings["cleanup.policy"], "compact"), "is compacted, which drops or refuses records", "cleanup.policy", "delete")
		if topic != b.Failed {
			continue
		}
		for _, limit := range []string{"retention.ms", "retention.bytes"} {
			fault(!strings.HasPrefix(cmp.Or(settings[limit], "-1"), "-"), "would drop parked records", limit, "-1")
		}
	}
	return cluster, faults, nil
}

// Settings returns a topic's configuration.
func (b *Bus) Settings(ctx context.Context, topic string) (map[string]string, error) {
	res, err := b.client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{{ResourceType: kafka.ResourceTypeTopic, ResourceName: topic}},
	})
	settings := map[string]string{}
	if err == nil && len(res.Resources) > 0 {
		err = res.Resources[0].Error
		for _, entry := range res.Resources[0].ConfigEntries {
			settings[entry.ConfigName] = entry.ConfigValue
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the settings of topic %s (DescribeConfigs): %w", topic, err)
	}
	return settings, nil
}
