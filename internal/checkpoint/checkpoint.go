// Package checkpoint is what a consumer stores beside each committed offset:
// what the offset is true of, and what keeps it from moving.
package checkpoint

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/unstale/unstale/internal/bus"
)

// MaxMasters is how many Redis masters fit in a commit's metadata.
const MaxMasters = 256

const maxBlockedBytes = 400

// Checkpoint says that every record of a partition below Offset is done.
type Checkpoint struct {
	Offset int64 `json:"-"`
	// Topic is the id of the topic that Offset counts in. It is empty if another program committed.
	Topic string `json:"topic"`
	// Masters are the Redis histories in which those deletes hold.
	Masters []string `json:"masters"`
	// Predates is the partition's end at the group's first start. A gap raised below it is not this group's.
	Predates int64 `json:"predates,omitzero"`
	// Unfed is true if the cache's Bloom filters may have missed some of those keys, and must be ended.
	Unfed bool `json:"unfed,omitzero"`
	// OpenOn is the id of the failed topic while the group has open entries on it. Only the first partition of the deletes topic has it.
	OpenOn string `json:"open_on,omitzero"`

	// The rest is for `unstale status`.

	// DelayMillis is the group's second delete delay, on the delayed topic.
	DelayMillis int64 `json:"delay_ms,omitzero"`
	// Blocked says what the partition waits for, if anything is amiss or slow.
	Blocked string `json:"blocked,omitzero"`
	// Alarm is true if Blocked is a fault that needs a person even while no work is due.
	Alarm bool `json:"alarm,omitzero"`
	// Progress changes while a long purge or delay, which holds Offset still, moves on.
	Progress uint64 `json:"progress,omitzero"`
}

// Lost says why the records after c cannot all be read from a partition that has these bounds now. It is empty if they can.
func (c Checkpoint) Lost(cluster bus.Cluster, now bus.Extent) string {
	switch {
	case c.Topic != "" && c.Topic != cluster.Topics[now.Topic].ID:
		return fmt.Sprintf("the topic %s was deleted and created again", now.Topic)
	case c.Offset < now.Start:
		return fmt.Sprintf("offsets %d to %d of %s expired before they were applied to this Redis", c.Offset, now.Start-1, now.Partition)
	case c.Offset > now.End:
		return fmt.Sprintf("%s ends at offset %d, but had reached %d: Kafka lost records", now.Partition, now.End, c.Offset)
	}
	return ""
}

// Commit encodes c. Kafka keeps only ASCII metadata whole.
func (c Checkpoint) Commit() bus.Commit {
	c.Blocked = strings.ReplaceAll(strconv.QuoteToASCII(c.Blocked), `\"`, "'")
	c.Blocked = c.Blocked[1:min(len(c.Blocked)-1, maxBlockedBytes)]
	metadata, _ := json.Marshal(c)                                  // ASCII strings and numbers always encode
	if excess := len(metadata) - bus.MaxMetadataBytes; excess > 0 { // JSON has doubled each backslash
		c.Blocked = c.Blocked[:max(len(c.Blocked)-excess, 0)]
		metadata, _ = json.Marshal(c)
	}
	return bus.Commit{Offset: c.Offset, Metadata: string(metadata)}
}

// Of decodes a commit. Metadata that is not unstale's, as after an offset reset by Kafka's tools, gives only the offset.
func Of(commit bus.Commit) Checkpoint {
	var c Checkpoint
	if json.Unmarshal([]byte(commit.Metadata), &c) != nil {
		c = Checkpoint{}
	}
	c.Offset = commit.Offset
	return c
}
