package ledger

import (
	"context"
	"log/slog"

	"github.com/unstale/unstale/internal/bus"
)

// Read visits the entries in extents of the failed topic, settled or not. It decodes only the records that wanted picks.
func Read(ctx context.Context, log *slog.Logger, b *bus.Bus, extents []bus.Extent, wanted func(value []byte) bool, visit func(Entry)) error {
	for _, x := range extents {
		err := b.Scan(ctx, log, x, func(records []bus.Record) error {
			for _, r := range records {
				if _, settles := settlementOf(r); !settles && wanted(r.Value) {
					visit(entryOf(x.Partition, r))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Search is [Read] for the whole snapshot. It also tells how each entry was settled, which is empty for an open one.
func (s *Snapshot) Search(ctx context.Context, wanted func(value []byte) bool, visit func(e Entry, settled string)) error {
	return Read(ctx, s.log, s.bus, s.extents, wanted, func(e Entry) {
		settled := ""
		for way, places := range s.ways {
			if places[e.Partition].Has(uint64(e.Offset)) && settled != Replayed { // a replay holds, even if another operator discarded it
				settled = way
			}
		}
		visit(e, settled)
	})
}
