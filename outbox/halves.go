package outbox

import (
	"cmp"
	"database/sql"
	"errors"
	"slices"
)

// halves splits tuples that collide with each other, until each meets only rows that can be read first.
func (in *insertion) halves(tuples []tuple) (sql.Result, error) {
	both := func() (sql.Result, error) {
		var total outcome
		for half := range slices.Chunk(tuples, (len(tuples)+1)/2) {
			result, err := in.overwrite(half)
			if err != nil {
				return nil, err
			}
			id, _ := result.LastInsertId() // they were read once without an error
			affected, _ := result.RowsAffected()
			total = outcome{cmp.Or(in.firstID, id, total.id), total.affected + affected}
		}
		return total, nil
	}
	if len(tuples) < len(in.tuples) {
		return both()
	}
	return in.atomically("unstale_halves", both)
}

// atomically undoes what run wrote if it fails.
func (in *insertion) atomically(savepoint string, run func() (sql.Result, error)) (sql.Result, error) {
	if _, err := in.tx.ExecContext(in.ctx, "SAVEPOINT "+savepoint); err != nil {
		return nil, err
	}
	written, firstID := in.written, in.firstID
	result, err := run()
	if err == nil {
		return result, nil
	}
	if _, undo := in.tx.ExecContext(in.ctx, "ROLLBACK TO SAVEPOINT "+savepoint); undo == nil {
		in.written, in.firstID = written, firstID
	} else if errors.Is(err, errStranger) {
		err = undo
	}
	return nil, err
}

// An outcome is the result of several statements that stand for one.
type outcome struct{ id, affected int64 }

// LastInsertId implements [sql.Result].
func (o outcome) LastInsertId() (int64, error) { return o.id, nil }

// RowsAffected implements [sql.Result].
func (o outcome) RowsAffected() (int64, error) { return o.affected, nil }
