package binlog

import (
	"context"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/unstale/unstale/internal/source/binlog/catalog"
	"github.com/unstale/unstale/internal/source/binlog/position"
	"github.com/unstale/unstale/internal/source/binlog/rows"
	"github.com/unstale/unstale/internal/source/binlog/schema"
)

// pieceBytes is how much of a large transaction is handed on at a time.
const pieceBytes = 32 << 10

// decoder groups one stream's events into transactions, and puts their invalidations into a feed.
type decoder struct {
	Source
	ctx     context.Context
	feed    *feed
	out     *output
	rows    *rows.Decoder
	catalog *catalog.Catalog
	unzip   *zstd.Decoder // nil until it is needed

	progress
	ahead *lookahead
	// oldTimestamps is for [statement.Session].
	oldTimestamps bool

	// open is true while tx is being read. After that, tx is the last transaction.
	open bool
	tx   position.Transaction
	xa   preparedXA
	// progressed is true once a whole transaction has been read.
	progressed bool
}

// newDecoder reads the tables' definitions, so that it knows them before any DDL that follows.
func newDecoder(ctx context.Context, s Source, f *feed) (d *decoder, err error) {
	d = &decoder{Source: s, ctx: ctx, feed: f, xa: preparedAt(f.at)}
	d.ahead = &lookahead{source: s, kind: f.at.Kind, read: d.readAhead, found: map[schema.Name][]position.Place{}}
	d.catalog, err = catalog.Open(ctx, s.DB, d.ahead, s.Rules)
	d.catalog.SetVacated(f.at.Vacated)
	d.out = newOutput(s)
	d.out.ruled = d.catalog.Ruled
	d.rows = rows.NewDecoder(ctx, rows.Config{
		DB:      s.DB,
		Rules:   s.Rules,
		Catalog: d.catalog,
		Flavor:  f.at.Kind,
		Output:  d.out,
	})
	return d, err
}

// run reads from a position until ctx ends or something fails.
func (d *decoder) run(from Position) error {
	variables, err := loadVariables(d.ctx, d.DB)
	if err != nil {
		return err
	}
	d.oldTimestamps = variables["explicit_defaults_for_timestamp"] == "OFF"
	if variables["binlog_row_metadata"] != "FULL" {
		// The first row would ask for this. But the server ends a stream that has waited for a minute.
		head, err := Head(d.ctx, d.DB)
		if err == nil && !from.Includes(head) {
			err = d.ahead.scan(d.ctx, from, d.catalog.Opened())
		}
		if err != nil {
			return err
		}
	}
	return d.stream(d.ctx, from, d.handle)
}

func (d *decoder) close() {
	if d.unzip != nil {
		d.unzip.Close()
	}
}

// handle takes the next event from the stream.
func (d *decoder) handle(e *replication.BinlogEvent) error {
	h := e.Header
	if isHeartbeat(h.EventType) {
		return d.between(func() { d.feed.at.Time = time.Now() })
	}
	d.ahead.reader = d.here
	d.advance(e)
	switch body := e.Event.(type) {
	case *replication.FormatDescriptionEvent:
		d.rows.SetFormat(e)
	case *replication.GenericEvent:
		wasOpen := d.open
		err := d.event(h, body.Data)
		if wasOpen || err != nil {
			return err // only its commit moves the position past a transaction
		}
	}
	return d.between(func() { d.feed.at.Place = d.here })
}

// between moves the feed's position, unless a transaction is open.
func (d *decoder) between(move func()) error {
	if d.open {
		return nil
	}
	return d.feed.put(d.ctx, &d.out.batch, move)
}

// event takes an event from the stream, or from inside a compressed transaction.
func (d *decoder) event(h *replication.EventHeader, body []byte) error {
	t := h.EventType
	switch t {
	case replication.TABLE_MAP_EVENT:
		return d.rows.MapTable(body)
	case replication.XID_EVENT:
		return d.commit()
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT:
		return d.query(t, body)
	case replication.XA_PREPARE_LOG_EVENT:
		onePhase := body[0] != 0
		return d.prepareXA(onePhase)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return d.decompress(body)
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		d.out.LoseAll("LOAD DATA was logged as a statement, not as rows")
		return nil
	case replication.INCIDENT_EVENT:
		d.out.LoseAll("the server says that it could not log some changes")
		return d.commit()
	}
	if position.BeginsTransaction(t) {
		return d.begin(h, body)
	}
	if layout, ok := rows.LayoutOf(t); ok {
		if err := d.rows.Rows(layout, body); err != nil {
			return err
		}
		return d.putPiece()
	}
	if !changesNothing(h) {
		d.out.LoseAll(fmt.Sprintf("the binlog has an event of unknown type %d", t))
	}
	return nil
}

func changesNothing(h *replication.EventHeader) bool {
	switch h.EventType {
	case replication.ROWS_QUERY_EVENT, replication.PREVIOUS_GTIDS_EVENT,
		replication.STOP_EVENT, replication.IGNORABLE_EVENT,
		replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
		replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
		replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
		replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT,
		replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
		return true
	}
	return h.Flags&replication.LOG_EVENT_IGNORABLE_F != 0
}

// begin opens a transaction. It first ends the last, if no event did.
func (d *decoder) begin(h *replication.EventHeader, body []byte) error {
	if err := d.commit(); err != nil {
		return err
	}
	if err := d.catalog.Retry(d.ctx); err != nil {
		return err
	}
	d.rows.LimitTables()
	tx, err := position.ReadTransaction(h, body, d.here.File)
	if err != nil {
		return err
	}
	// MariaDB logs whole seconds. For a fresh transaction, the time of its arrival is closer.
	if h.EventType == replication.MARIADB_GTID_EVENT && time.Since(tx.Time) < 2*time.Second {
		tx.Time = time.Now()
	}
	d.open = true
	d.tx = tx
	d.xa.inside = tx.PreparedXA
	return nil
}

// putPiece hands on what a large transaction has yielded so far.
// That is safe because the server logs a transaction only when it commits, unless it is an XA one.
func (d *decoder) putPiece() error {
	if d.out.batch.bytes < pieceBytes {
		return nil
	}
	if d.xa.inside {
		d.limitPrepared()
		return nil
	}
	d.out.batch.written = d.tx.Time
	return d.feed.put(d.ctx, &d.out.batch, func() { d.feed.last = d.tx })
}

// commit hands on the rest of the open transaction, and moves the position past it.
func (d *decoder) commit() error {
	d.out.endTransaction()
	if !d.open {
		return nil
	}
	d.open = false
	d.progressed = true
	d.out.batch.written = d.tx.Time
	return d.feed.put(d.ctx, &d.out.batch, func() {
		d.feed.at.Pass(d.tx, d.here)
		if !d.wrapped {
			d.feed.at.Stamp = d.tx.Stamp(d.serverName)
		}
		d.feed.at.Prepared = d.xa.ids
		d.feed.at.Vacated = d.catalog.Vacated()
		d.feed.last = d.tx
		d.feed.beforeXA = d.xa.beforeOldest()
	})
}
