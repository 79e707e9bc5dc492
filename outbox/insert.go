package outbox

import (
	"database/sql"
	"fmt"
	"maps"
	"slices"
)

// insertMySQL sends an INSERT or REPLACE, and collects its keys.
func (w *write) insertMySQL(s *statement) (result sql.Result, err error) {
	in, err := w.parseInsertion(s)
	if err != nil {
		return nil, err
	}
	if err := in.settleKeys(); err != nil {
		return nil, err
	}
	if in.replace || in.updates() {
		result, err = in.overwrite(in.tuples)
	} else {
		result, err = in.add()
	}
	if err == nil {
		w.finish = func() error { return nil }
	}
	return result, err
}

// add sends a statement that leaves existing rows as they are.
func (in *insertion) add() (sql.Result, error) {
	result, err := in.send(in.text(in.tuples, in.tail...))
	if err != nil || in.affected == 0 {
		return result, err
	}
	after, err := in.reread(in.tuples, nil, result)
	if err == nil && int64(len(after)) < in.affected {
		err = in.search(after, in.tuples)
	}
	in.collect(nil, after, true)
	return result, err
}

// reread returns the known rows and the new ones, after a write.
func (in *insertion) reread(tuples []tuple, known rowSet, result sql.Result) (rowSet, error) {
	after := rowSet{}
	if err := in.find(after, shared, in.expected(tuples, known)...); err != nil {
		return nil, err
	}
	id, err := result.LastInsertId()
	if err != nil {
		return nil, err
	}
	// If it generated no id, MySQL reports that of a row that it updated.
	first := uint64(id)
	if _, updated := known[fmt.Sprint(first)]; first == 0 || updated && in.table.key.parts[0].column == in.table.auto {
		return after, nil
	}

	// A statement's ids are one step apart, unless a larger one that it gives comes in between.
	var (
		ids           []snippet
		numbered      []tuple
		larger, jumps bool
	)
	for _, t := range tuples {
		switch {
		case in.generated(t):
			jumps, numbered = jumps || larger, append(numbered, t)
			ids = append(ids, raw(fmt.Sprintf("%d+%d*@@auto_increment_increment", first, len(ids))))
		case len(ids) > 0:
			v, _ := in.given(t, in.table.auto).value()
			given, ok := v.(int64)
			larger = larger || !ok || given >= id
		}
	}
	if len(ids) == 0 {
		return after, nil
	}
	if in.firstID == 0 {
		in.firstID = id
	}
	l := lookup{left: []string{in.table.auto.name}, values: ids}
	if in.table.key.parts[0].column == in.table.auto {
		l.index = in.table.key.name
	}
	if jumps {
		return after, in.where(after, l.index, raw(fmt.Sprintf("%s>=%d", l.left[0], first)), ownOnly)
	}
	if len(in.table.key.parts) > 1 {
		// A search by part of a key locks the gap after it, where the next writer's rows go.
		whole, own := in.with(numbered, in.table.auto, ids), rowSet{}
		if err := in.find(own, ownOnly, whole.lookups(whole.tuples, in.table.key)...); err != nil || len(own) == len(ids) {
			maps.Copy(after, own)
			return after, err
		}
	}
	return after, in.find(after, ownOnly, l)
}

// expected asks for the known rows, and for those whose keys the tuples give.
func (in *insertion) expected(tuples []tuple, known rowSet) []lookup {
	byID := in.byID(known.ids())
	lookups := in.lookups(slices.DeleteFunc(slices.Clone(tuples), in.generated), in.table.key)
	if len(lookups) > 0 && slices.Equal(lookups[0].left, byID.left) {
		lookups[0].values = append(lookups[0].values, byID.values...)
		return lookups
	}
	return append(lookups, byID)
}

// conflicts adds the rows that share a unique key with any of the tuples. It
// skips the remaining indexes once it has enough rows, unless that is negative.
func (in *insertion) conflicts(into rowSet, tuples []tuple, lock string, enough int) error {
	for _, i := range in.table.unique {
		in.searched = i
		if err := in.find(into, lock, in.lookups(tuples, i)...); err != nil || enough >= 0 && len(into) >= enough {
			return err
		}
	}
	return nil
}

// search adds, by their other unique keys, rows that were not at their primary
// keys. It fails unless each tuple has a row; some may share one.
func (in *insertion) search(after rowSet, tuples []tuple) error {
	if err := in.conflicts(after, tuples, shared, -1); err != nil || len(after) >= len(tuples) {
		return err
	}
	for t := range slices.Chunk(tuples, 1) {
		found := rowSet{}
		if err := in.conflicts(found, t, shared, 1); err != nil {
			return err
		}
		if len(found) == 0 && (!in.generated(t[0]) || in.firstID == 0) {
			return in.lost()
		}
	}
	return nil
}

func (in *insertion) lost() error {
	return unknown("a row of %s is not stored under the keys that it was given; set them in Go, not in a trigger or an expression", in.table.name)
}

// insertSQLite needs no care for other writers, and finds new rows above the highest rowid.
func (w *write) insertSQLite(s *statement) (snippet, error) {
	in, err := w.parseInsertion(s)
	if err != nil {
		return snippet{}, err
	}
	before, fresh := rowSet{}, raw("1=0")
	replaces := in.replace || w.table.replaces
	if replaces || has(in.head, "IGNORE") || has(in.tail, "CONFLICT") {
		err = in.conflicts(before, in.tuples, unlocked, -1)
	} else { // with RETURNING, a duplicate key fails out of sight, and its row must not look new
		err = in.find(before, unlocked, in.expected(in.tuples, nil)...)
	}
	if err != nil {
		return snippet{}, err
	}
	if auto := w.table.auto; auto != nil {
		var highest int64
		query := raw("SELECT coalesce(max(" + auto.name + "),0) FROM " + w.table.name)
		if err := w.each(query, func(rows *sql.Rows) error { return rows.Scan(&highest) }); err != nil {
			return snippet{}, err
		}
		fresh = raw(fmt.Sprintf("%s>%d", auto.name, highest))
	} else if len(in.lookups(in.tuples, w.table.key)) == 0 {
		return snippet{}, in.lost()
	}
	w.finish = func() error {
		after := rowSet{}
		if err := w.find(after, unlocked, in.expected(in.tuples, before)...); err != nil {
			return err
		}
		if err := w.where(after, "", fresh, unlocked); err != nil {
			return err
		}
		if d := compare(before, after); d.gone > d.added && !replaces {
			return in.lost()
		}
		w.collect(before, after, true)
		return nil
	}
	return cat(s.start(), cat(s.rest...)), nil
}
