package checkpoint

import "strings"

// Hold is the kind of thing that a partition waits for.
type Hold int

// The kinds.
const (
	NoHold Hold = iota
	HeldByRedis
	HeldByReplica
	HeldByKafka
	HeldByParking
	HeldByPurge
	HeldByRepair
)

// Hold sorts Blocked by the words with which a consumer begins it. Paused is true
// if the consumer has stopped reading as well; otherwise it goes on past Offset.
func (c Checkpoint) Hold() (hold Hold, paused bool) {
	text, paused := strings.CutPrefix(c.Blocked, "paused, as the retry set is full: ")
	for start, hold := range map[string]Hold{
		"the replica gate": HeldByReplica, "waiting for the replica": HeldByReplica,
		"fetch ": HeldByKafka, "read ": HeldByKafka, "list the offsets": HeldByKafka,
		"the topic ": HeldByParking, "a prefix purge": HeldByPurge, "deleting again": HeldByRepair,
	} {
		if strings.HasPrefix(text, start) {
			return hold, paused
		}
	}
	if text == "" {
		return NoHold, paused
	}
	return HeldByRedis, paused
}
