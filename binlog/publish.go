package binlog

import (
	"context"
	"time"

	"github.com/unstale/unstale/internal/rowlog"
	"github.com/unstale/unstale/internal/twice"
)

const saveInterval = 250 * time.Millisecond

// publish reads from a position until ctx ends, the stream fails, or Kafka takes nothing.
// A batch's checkpoint is safe once both topics have it and all before it.
func (t term) publish(ctx context.Context, from rowlog.Position) error {
	t.safe.Store(&from)
	t.role.Log.Info("leading: reading the binlog", "to", t.Bus.Deletes)
	t.leading.Store(true)
	defer t.leading.Store(false)
	return twice.Publisher[receipt]{
		Bus: t.Bus, Log: t.role.Log, Stats: &t.published, Safe: t.note,
		Read:   func(ctx context.Context, send twice.Send[receipt]) error { return t.read(ctx, from, send) },
		Settle: func(ctx context.Context, last <-chan struct{}) error { return t.keepSaving(ctx, &from, last) },
	}.Run(ctx)
}

type receipt struct {
	checkpoint *rowlog.Position
	gap        string
}

func (t term) read(ctx context.Context, from rowlog.Position, send twice.Send[receipt]) error {
	feed := t.source(t.DB).Follow(ctx, from)
	defer feed.Close()
	for {
		b, err := feed.Next(ctx)
		if err == nil {
			err = send(twice.Batch[receipt]{Event: b.Event, Bytes: b.Bytes, Written: b.Written, Receipt: receipt{b.Checkpoint, b.Gap}})
		}
		if err != nil {
			return err
		}
		if !b.Empty() {
			t.Witness()
		}
	}
}

func (t term) note(r receipt) {
	if r.gap != "" {
		t.raised(r.gap)
	}
	if r.checkpoint != nil {
		t.safe.Store(r.checkpoint)
	}
}

// keepSaving stores each new safe position. The server's heartbeats renew its time, so Kafka does not expire an idle one.
func (t term) keepSaving(ctx context.Context, saved *rowlog.Position, published <-chan struct{}) error {
	for last := false; !last; {
		select {
		case <-published:
			last = true
		case <-time.After(saveInterval):
		}
		if safe := t.safe.Load(); safe != saved && ctx.Err() == nil {
			if err := t.save(ctx, *safe); err != nil {
				return err
			}
			saved = safe
		}
	}
	return nil
}
