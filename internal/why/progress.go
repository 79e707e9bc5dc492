package why

import (
	"time"

	"github.com/unstale/unstale/internal/checkpoint"
)

// progress is what the group has done with a record, as far as the key goes.
type progress string

const (
	done progress = "done"
	// overtaken is as good as done: the key is gone, though the commit is held below the record.
	overtaken progress = "done, not committed"
	// unsure is a record above a held commit, with nothing to show whether the consumer has got to it.
	unsure   progress = "done or waiting"
	waiting  progress = "waiting"
	retrying progress = "retrying"
	gated    progress = "waiting for a replica"
	parked   progress = "parked"
	skipped  progress = "skipped"
)

// clockSlack allows for the difference between Kafka's clock and this one, and for Redis's coarse idle times.
const clockSlack = 3 * time.Second

// progressOf does not take a commit below the record to mean that it waits: a consumer reads
// on past a key that it cannot delete, and keeps a queue for each master and for purges.
func (q *inquiry) progressOf(h hit) progress {
	g := q.group
	at := g.at[h.Partition]
	hold, paused := at.Hold()
	switch {
	case h.parked != nil:
		return parked
	case g.skips(h.Partition):
		return skipped
	case g.passed(h):
		return done
	case hold == checkpoint.HeldByGate || hold == checkpoint.HeldByReplica:
		return gated
	case hold == checkpoint.NoHold || hold == checkpoint.HeldByKafka || h.By == ByMention || time.Until(g.due(h)) > clockSlack:
		return waiting
	case hold == checkpoint.HeldByRedis && !q.cache.troubleSpares(at.Blocked, q.key, h.By):
		return retrying
	case q.absent() && !q.cache.filtered(q.key):
		return overtaken
	case paused || h.By != ByKey || hold == checkpoint.HeldByParking || hold == checkpoint.HeldByRepair:
		return waiting // this record may be the very one that is held
	}
	return unsure
}

func (q *inquiry) absent() bool { return q.Redis != nil && !q.Redis.Present }
