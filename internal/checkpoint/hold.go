package checkpoint

import "strings"

// Hold is the kind of thing that a partition waits for, and the words with which a consumer begins Blocked for it.
type Hold string

// The kinds.
const (
	NoHold        Hold = ""
	HeldByGate    Hold = "the replica gate: "
	HeldByReplica Hold = "waiting for the replica "
	HeldByKafka   Hold = "cannot read Kafka: "
	HeldByParking Hold = "parked records are not taken by the topic "
	HeldByPurge   Hold = "a prefix purge is under way"
	HeldByRepair  Hold = "deleting again what Redis lost, up to offset "
	// HeldByRedis has no words of its own: Blocked is Redis's error.
	HeldByRedis Hold = "Redis"
)

// Paused comes before the rest of Blocked if the consumer has stopped reading. Otherwise it goes on past Offset.
const Paused = "paused, as the retry set is full: "

// Saying is the text for Blocked.
func (h Hold) Saying(detail string) string { return string(h) + detail }

// Hold sorts Blocked.
func (c Checkpoint) Hold() (hold Hold, paused bool) {
	text, paused := strings.CutPrefix(c.Blocked, Paused)
	if text == "" {
		return NoHold, paused
	}
	for _, hold := range []Hold{HeldByGate, HeldByReplica, HeldByKafka, HeldByParking, HeldByPurge, HeldByRepair} {
		if strings.HasPrefix(text, string(hold)) {
			return hold, paused
		}
	}
	return HeldByRedis, paused
}
