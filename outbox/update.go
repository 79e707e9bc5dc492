package outbox

import (
	"slices"
	"strconv"
)

// update locks the rows that an UPDATE or DELETE matches, and confines the
// statement to them. Otherwise it could also meet rows that were not read: one
// that was committed since under READ COMMITTED, one that NOW() has reached,
// another choice for LIMIT.
func (w *write) update(s *statement) (snippet, error) {
	returning := len(s.rest) - 1
	if w.dialect == sqlite { // on MySQL it can name a column
		returning = seek(s.rest, "RETURNING")
	}
	order := min(returning, seek(s.rest, "ORDER", "LIMIT"))
	where := min(order, seek(s.rest, "WHERE"))
	set := min(where, seek(s.rest, "SET"))
	if s.replace || has(s.rest[:set], ",", "JOIN", "STRAIGHT_JOIN", "USING") || has(s.rest[:where], "FROM") {
		return snippet{}, unknown("it joins tables or replaces rows; use a subquery in Where")
	}
	condition := snippet{space: " ", text: "1=1"}
	if where < order {
		condition = cat(s.rest[where+1 : order]...)
	}

	from := cat(raw(w.table.name), cat(s.rest[:set]...), w.lockSubqueries(condition).after(" WHERE ("), raw(")"), cat(s.rest[order:returning]...))
	if !has(s.rest[order:returning], "LIMIT") {
		from = from.within("", " LIMIT "+strconv.FormatUint(uint64(w.maxRows)+1, 10))
	}
	before := rowSet{}
	if err := w.read(before, "", w.nextID(s.rest[set:where]), from, exclusive, w.maxRows); err != nil {
		return snippet{}, err
	}
	ids := before.ids()
	confined := w.condition(w.byID(ids))
	if len(ids) > listLength {
		// Hide it from the range optimizer, which gives up on the whole condition when it runs out of memory.
		confined = confined.within("(", ")+0")
	}

	// Rows that are already where others are to move must not be taken for those.
	var destinations []snippet
	for _, r := range before {
		if _, known := before[r.next]; r.next != "" && !known {
			destinations = append(destinations, raw(r.next))
		}
	}
	if err := w.find(before, exclusive, w.byID(destinations)); err != nil {
		return snippet{}, err
	}

	w.finish = func() error { return w.updated(before, slices.Concat(ids, destinations), s.verb.is("DELETE")) }
	return cat(s.start(), cat(s.rest[:where]...), condition.after(" WHERE ("), raw(") AND "), confined, cat(s.rest[order:]...)), nil
}

// nextID is an expression for a row's identity after a SET clause, or NULL if that leaves it alone.
func (w *write) nextID(set []snippet) snippet {
	assigned := map[*column]snippet{}
	for _, assignment := range items(set[min(1, len(set)):]) {
		equals := seek(assignment, "=")
		if equals < 1 {
			continue
		}
		c := w.table.columns[assignment[equals-1].name()]
		if slices.ContainsFunc(w.table.key.parts, func(p part) bool { return p.column == c }) {
			assigned[c] = w.lockSubqueries(cat(assignment[equals+1:]...))
		}
	}
	if len(assigned) == 0 {
		return raw("NULL")
	}
	return w.id(assigned)
}

func (w *write) updated(before rowSet, ids []snippet, deletes bool) error {
	if w.affected == 0 {
		return nil
	}
	after := rowSet{}
	if !deletes || w.affected != int64(len(before)) {
		if err := w.find(after, shared, w.byID(ids)); err != nil {
			return err
		}
	}
	if !deletes && len(after) != len(before) {
		return unknown("it gave rows of %s primary keys that could not be foreseen; compute them in Go", w.table.name)
	}
	d := compare(before, after)
	w.collect(before, after, w.dialect == sqlite || deletes || d == difference{changed: w.affected})
	return nil
}
