package status

import (
	"context"
	"time"

	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/database"
	"github.com/unstale/unstale/internal/leader"
	"github.com/unstale/unstale/internal/rowlog"
	"github.com/unstale/unstale/internal/rules"
)

// LookAtBinlog compares the readers' checkpoint with the binlog's end.
func LookAtBinlog(ctx context.Context, dsn string, specs []rules.Spec, b *bus.Bus) Stage {
	return lookAtDatabase("binlog", dsn, func(db *database.DB, stage *Stage) error {
		var led, differs bool
		var id string
		var route database.Route
		head, err := ask(ctx, func(ctx context.Context) (head rowlog.Position, err error) {
			if id, err = db.KnownID(ctx); err == nil {
				led, err = db.Lease(database.BinlogLease).Taken(ctx)
			}
			if err == nil {
				route, err = db.Route(ctx, database.BinlogLease)
			}
			if err == nil {
				head, err = rowlog.Head(ctx, db)
			}
			if err == nil && led {
				differs, err = leader.OtherRules(ctx, db, database.BinlogLease, rules.Digest(specs))
			}
			return head, database.Refused(err)
		})
		if err != nil {
			return err
		}
		if alarm := Misrouted("binlog reader", led, route, b); alarm != "" {
			stage.note(Alarm, alarm)
			return nil
		}
		checkpoint := rowlog.Checkpoint{Bus: b, Group: leader.Group(b, database.BinlogLease, id)}
		first, err := ask(ctx, func(ctx context.Context) (*rowlog.Position, error) {
			at, err := checkpoint.Load(ctx)
			return at, bus.Refused(err)
		})
		if err != nil {
			stage.note(Unreachable, err.Error())
			return nil
		}
		moved := func(ctx context.Context) bool {
			now, _ := checkpoint.Load(ctx) // an outage is no progress
			return now != nil && (first == nil || !first.Includes(*now))
		}
		if first == nil {
			if !led || watch(ctx, moved) == Stuck {
				stage.note(Alarm, "there are rules but no checkpoint, so no change is being invalidated: start `unstale run` or `unstale binlog`")
			}
		} else if n, exact := first.Behind(head); n > 0 {
			age := max(time.Since(first.Time), 0)
			stage.waits(n, age)
			if stage.AtLeast = !exact; age >= stuckAfter {
				stage.State = watch(ctx, moved)
			}
		}
		switch {
		case !led && stage.State != Draining:
			stage.note(OK, "no binlog reader leads: none is running, or none can reach Kafka")
		case stage.State == Stuck:
			stage.note(OK, "a binlog reader leads, but cannot publish, or is held by a very large or a prepared XA transaction; see its log")
		}
		if differs {
			stage.note(Alarm, "the leading binlog reader has other rules than these: restart it with them")
		}
		return nil
	})
}
