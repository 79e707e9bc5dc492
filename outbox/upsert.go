package outbox

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// errStranger means that a statement met a row that had not been read, and was undone.
var errStranger = errors.New("outbox: an unread row is in the way")

// tripwire is so near the top of BIGINT UNSIGNED that adding 100 is an error.
// Not even IGNORE swallows it, and its message quotes the number.
const tripwire = "18446744073709551557"

// peekTimeout ends a wait for a connection, or behind an ALTER TABLE that itself waits for this transaction.
const peekTimeout = 250 * time.Millisecond

// updates reports whether ON DUPLICATE KEY UPDATE assigns more than columns to themselves.
func (in *insertion) updates() bool {
	assignments := items(in.tail[min(seek(in.tail, "UPDATE")+1, len(in.tail)):])
	return slices.ContainsFunc(assignments, func(a []snippet) bool { return len(a) != 3 || a[0].text != a[2].text })
}

// overwrite sends an upsert or a REPLACE, and lets it touch only rows that were
// locked and read. If it meets another, it is undone, and sent again once that
// row has been read.
//
// Locking all the tuples' keys beforehand would not do. Under READ COMMITTED
// that does not stop a rival's insert, and under REPEATABLE READ it locks gaps,
// so that any two writers of new rows deadlock.
func (in *insertion) overwrite(tuples []tuple) (sql.Result, error) {
	seen, known := in.peek(tuples), rowSet{}
	locks := []lookup{in.byID(seen.ids())}
	if len(tuples) == 1 && len(seen) == 1 && in.searched.plain() {
		locks = in.lookups(tuples, in.searched) // the index before the row, as other writers lock them
	}
	if err := in.find(known, exclusive, locks...); err != nil {
		return nil, err
	}
	try := in.tryUpsert
	if in.replace {
		// Its count is only sound if every known row is still in the way.
		maps.DeleteFunc(known, func(id string, r row) bool { return r.digest != seen[id].digest })
		try = in.tryReplace
	}
	for enough := len(tuples); ; enough = -1 {
		result, err := try(tuples, known)
		if !errors.Is(err, errStranger) {
			return result, err
		}
		blind := len(known) == 0
		switch progress, err := in.learn(known, tuples, enough); {
		case err != nil:
			return nil, err
		case blind && len(tuples) == 1 && len(known) == 1:
			if result, err := in.aim(tuples, known); !errors.Is(err, errStranger) {
				return result, err
			}
		case progress:
		case len(tuples) > 1:
			return in.halves(tuples)
		default:
			return nil, unknown("it collides with a row of %s that has none of its unique values; set them in Go, not in a trigger", in.table.name)
		}
	}
}

// aim repeats an upsert of one tuple with the primary key of the row that it met.
// The first attempt locked the gap where its own row would have gone, and so may a
// rival's have: to insert there again could deadlock.
func (in *insertion) aim(tuples []tuple, known rowSet) (sql.Result, error) {
	key := in.table.key.parts
	bare := strings.NewReplacer(" ", "", "`", "", `"`, "").Replace
	if in.replace || len(key) > 1 || !in.table.key.plain() || !in.searched.plain() ||
		strings.Contains(bare(strings.ToLower(cat(in.tail...).text)), bare(strings.ToLower("values("+key[0].text+")"))) {
		return nil, errStranger
	}
	collides := "" // a trigger may have changed the values by which the row was found
	for _, name := range in.searched.texts() {
		collides += " AND " + in.table.name + "." + name + "<=>VALUES(" + name + ")"
	}
	aimed := in.with(tuples, key[0].column, known.ids())
	return aimed.upsert(aimed.tuples, known, collides)
}

// peek guesses, without locks, which rows are in the way. A wrong guess, or none,
// costs a second attempt, and two of those can deadlock under REPEATABLE READ.
//
// A plain read starts a transaction's snapshot, so in one that the application
// began, it is made on another connection, if the pool has one to spare.
func (in *insertion) peek(tuples []tuple) rowSet {
	w, aside, seen := *in.write, *in, rowSet{}
	aside.write = &w
	if !in.implicit() {
		db, err := sqlDB(in.tx)
		if err != nil {
			return nil
		}
		if stats := db.Stats(); stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections {
			return nil
		}
		ctx, cancel := context.WithTimeout(in.ctx, peekTimeout)
		defer cancel()
		w.reader, w.ctx = db, ctx
	}
	_ = aside.conflicts(seen, tuples, unlocked, len(tuples)) // a lasting fault comes back from the write
	in.searched = aside.searched
	return seen
}

// learn locks more of the rows in the tuples' way, and reports whether it found any.
func (in *insertion) learn(known rowSet, tuples []tuple, enough int) (bool, error) {
	had := len(known)
	if err := in.conflicts(known, tuples, exclusive, enough); err != nil || len(known) > had {
		return true, err
	}
	if !in.redescribed { // the table may have a new index
		in.redescribed = true
		if err := in.describe(in.statement); err != nil {
			return false, err
		}
	}
	err := in.conflicts(known, tuples, exclusive, -1)
	return len(known) > had, err
}

func (in *insertion) tryUpsert(tuples []tuple, known rowSet) (sql.Result, error) {
	if len(tuples) == 1 || len(known) == 0 {
		return in.upsert(tuples, known, "")
	}
	return in.atomically("unstale_upsert", func() (sql.Result, error) {
		result, err := in.upsert(tuples, known, "")
		if errors.Is(err, ErrUnknownRows) {
			return nil, errStranger // a later tuple may have overwritten an earlier one's keys
		}
		return result, err
	})
}

// upsert lets the statement update only known rows that meet a further condition, if any.
func (in *insertion) upsert(tuples []tuple, known rowSet, also string) (sql.Result, error) {
	l := in.byID(known.ids())
	for i, name := range l.left {
		l.left[i] = in.table.name + "." + name
	}
	// The column keeps the sum from being a constant, which MySQL could compute with no conflict.
	column, at := l.left[0], seek(in.tail, "UPDATE")+1
	guard := in.condition(l).within(" "+column+"=IF("+tripwire+"+100*("+column+"<=>"+column+" AND NOT(", also+")),"+column+","+column+"),")
	result, err := in.send(in.text(tuples, cat(in.tail[:at]...), guard, cat(in.tail[at:]...)))
	if err != nil && strings.Contains(err.Error(), "("+tripwire+" +") {
		return nil, errStranger
	}
	if err != nil || in.affected == 0 {
		return result, err
	}
	after, err := in.reread(tuples, known, result)
	if err != nil {
		return nil, err
	}
	// MySQL counts an inserted row once and an updated one twice.
	d := compare(known, after)
	exact := d.gone == 0 && d.added+2*d.changed == in.affected
	if !exact && (d.gone > 0 || len(after) < len(tuples)) {
		if err := in.search(after, tuples); err != nil {
			return nil, err
		}
		if len(after) < len(known) {
			return nil, in.lost()
		}
	}
	in.collect(known, after, exact)
	return result, nil
}

// tryReplace has no place for a guard, so it checks MySQL's count of the rows inserted and deleted.
func (in *insertion) tryReplace(tuples []tuple, known rowSet) (sql.Result, error) {
	return in.atomically("unstale_replace", func() (sql.Result, error) {
		result, err := in.send(in.text(tuples, in.tail...))
		if err != nil {
			return nil, err
		}
		after, err := in.reread(tuples, known, result)
		if err != nil {
			return nil, err
		}
		if len(after) < len(tuples) && len(tuples) > 1 {
			return nil, errStranger
		}
		// A row that is replaced by its like may or may not count.
		d := compare(known, after)
		deleted := in.affected - int64(len(tuples))
		if deleted > d.gone+d.changed && (len(tuples) > 1 || deleted > int64(len(known))) {
			return nil, errStranger
		}
		if len(after) == 0 {
			err = in.search(after, tuples)
		}
		in.collect(known, after, false)
		return result, err
	})
}
