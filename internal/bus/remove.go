package bus

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
)

// Remove deletes a group that has no members, and the three topics. What is already gone is no error.
func (b *Bus) Remove(ctx context.Context, group string) error {
	groups, err := b.client.DeleteGroups(ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{group}})
	if err == nil && !errors.Is(groups.Errors[group], kafka.GroupIdNotFound) {
		err = groups.Errors[group]
	}
	topics, failure := b.client.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: b.All()})
	if failure != nil {
		return failure
	}
	for _, failure := range topics.Errors {
		if !errors.Is(failure, kafka.UnknownTopicOrPartition) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
