package outbox

import (
	"database/sql"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// How the plugin's reads lock. A plain read would show the transaction's
// snapshot, or start it earlier than the application expects.
const (
	exclusive = " FOR UPDATE"
	shared    = " LOCK IN SHARE MODE"
	ownOnly   = " FOR UPDATE SKIP LOCKED" // never waits for a neighbour's new rows
	unlocked  = ""
)

// listLength keeps an IN list within the limits on placeholders and on the range optimizer's memory.
const listLength = 1000

// A rowSet holds rows by their identity, which is SQL: see [write.id].
type rowSet map[string]row

type row struct {
	keys   []string
	digest uint64 // of all columns
	next   string // the identity that an UPDATE is expected to give it
	read   int    // which of the write's reads found it
}

func (rows rowSet) ids() []snippet {
	ids := make([]snippet, 0, len(rows))
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		ids = append(ids, raw(id))
	}
	return ids
}

// A lookup asks for the rows in which some expressions have one of several values.
type lookup struct {
	index  string
	left   []string
	values []snippet
}

func (w *write) byID(ids []snippet) lookup {
	return lookup{w.table.key.name, w.table.key.texts(), ids}
}

func (d dialect) condition(l lookup) snippet {
	switch {
	case len(l.values) == 0:
		return raw("1=0")
	case len(l.left) == 0:
		return raw("1=1")
	case len(l.left) > 1 && d == sqlite:
		return join(",", l.values).within("("+strings.Join(l.left, ",")+") IN (VALUES ", ")")
	}
	return join(",", l.values).within("("+strings.Join(l.left, ",")+") IN (", ")")
}

// find adds the rows that lookups ask for.
func (w *write) find(into rowSet, lock string, lookups ...lookup) error {
	for _, l := range lookups {
		for values := range slices.Chunk(l.values, listLength) {
			if err := w.where(into, l.index, w.condition(lookup{left: l.left, values: values}), lock); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *write) where(into rowSet, index string, condition snippet, lock string) error {
	if w.dialect == mysql {
		condition = condition.inlined(true)
	}
	hint := ""
	if index != "" {
		hint = "/*+ INDEX(t " + index + ") */ " // or a small table is scanned, and all of it locked
	}
	return w.read(into, hint, raw("NULL"), condition.within(w.table.name+" t WHERE ", ""), lock, -1)
}

// read adds the rows of a query that goes on after FROM. It stops at more than
// limit rows, unless that is negative.
func (w *write) read(into rowSet, hint string, next, from snippet, lock string, limit int) error {
	if w.dialect == sqlite {
		lock = unlocked // it has one writer at a time
	}
	var (
		id, nextID sql.NullString
		digest     = fnv.New64a()
		targets    []any
	)
	w.reads++
	query := cat(raw("SELECT "+hint+"*,"), w.id(nil), raw(" AS unstale_id,"), next, raw(" AS unstale_next FROM "), from, raw(lock))
	return w.each(query, func(rows *sql.Rows) error {
		if len(into) == limit {
			return w.tooMany()
		}
		if targets == nil {
			columns, err := rows.Columns()
			if err != nil {
				return err
			}
			targets = append(slices.Repeat([]any{digester{digest}}, len(columns)-2), &id, &nextID)
		}
		digest.Reset()
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if !id.Valid {
			return unknown("a row of %s has an invalid date in its primary key", w.table.name)
		}
		if into[id.String].read == w.reads {
			return unknown("the primary key of %s has been altered; try again", w.table.name)
		}
		model := reflect.New(w.stmt.Schema.ModelType).Interface()
		if err := w.scanner.ScanRows(rows, model); err != nil {
			return fmt.Errorf("outbox: read a row of %s for its CacheKeys: %w", w.table.name, err)
		}
		// The model may hand out a buffer that it reuses.
		into[id.String] = row{slices.Clone(model.(Keyed).CacheKeys()), digest.Sum64(), nextID.String, w.reads}
		return nil
	})
}

// each visits the rows of a query. The server's errors come back bare, as the write's own would.
func (w *write) each(query snippet, visit func(*sql.Rows) error) error {
	if w.dialect == mysql {
		query = query.inlined(false)
	}
	rows, err := w.reader.QueryContext(w.ctx, query.text, query.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// A digester scans a column into a hash.
type digester struct{ hash io.Writer }

// Scan implements [sql.Scanner].
func (d digester) Scan(value any) (err error) {
	if bytes, ok := value.([]byte); ok {
		_, err = fmt.Fprintf(d.hash, "%d:%s", len(bytes), bytes)
	} else {
		_, err = fmt.Fprintf(d.hash, "%#v,", value)
	}
	return err
}

// A difference counts rows by what a write did to them.
type difference struct{ added, changed, gone int64 }

func compare(before, after rowSet) (d difference) {
	for id, old := range before {
		if now, ok := after[id]; !ok {
			d.gone++
		} else if now.digest != old.digest {
			d.changed++
		}
	}
	d.added = int64(len(after)-len(before)) + d.gone
	return d
}

// collect takes the keys of the rows. It leaves out those that look the same
// before and after only if exact: on MySQL, a FLOAT or an invisible column can
// change unseen, so the server's count must agree.
func (w *write) collect(before, after rowSet, exact bool) {
	for _, sides := range [][2]rowSet{{before, after}, {after, before}} {
		for id, r := range sides[0] {
			if other, ok := sides[1][id]; !ok || !exact || other.digest != r.digest {
				w.keys = append(w.keys, r.keys...)
			}
		}
	}
}
