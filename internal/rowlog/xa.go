package rowlog

import (
	"slices"
)

// maxPreparedBytes bounds the keys that wait for an XA COMMIT.
const maxPreparedBytes = 16 << 20

// prepared holds the keys of XA transactions, whose rows are logged when they
// are prepared and become visible only when they are committed.
type prepared struct {
	// fresh is true if transactions may have been prepared before anybody read.
	fresh bool
	// inside is true from XA START on, and id is known from XA END on.
	inside bool
	id     string

	waiting []waitingXA // oldest first
	bytes   int
}

type waitingXA struct {
	id  string
	out Batch
	// before is set if there is anything to lose.
	before *Position
}

func (p *prepared) oldest() *Position {
	for _, w := range p.waiting {
		if w.before != nil {
			return w.before
		}
	}
	return nil
}

func (d *decoder) limitPrepared() {
	if d.xa.bytes+d.out.Bytes > maxPreparedBytes {
		d.out = Batch{}
		clear(d.lost)
		d.loseAll("prepared XA transactions changed too many rows to remember")
	}
}

func (d *decoder) prepare(alsoCommit bool) error {
	if !alsoCommit {
		d.limitPrepared()
		w := waitingXA{id: d.xa.id, out: d.out}
		if !w.out.Empty() {
			w.before = d.feed.at.clone() // only this goroutine writes it
		}
		d.xa.waiting, d.xa.bytes, d.out = append(d.xa.waiting, w), d.xa.bytes+w.out.Bytes, Batch{}
	}
	return d.commit()
}

// settle ends a prepared transaction. The checkpoint waits before each that has
// keys, so an unknown one has none, or had them published by an earlier stream.
func (d *decoder) settle(id string, commit bool) error {
	if i := slices.IndexFunc(d.xa.waiting, func(w waitingXA) bool { return w.id == id }); i >= 0 {
		if commit {
			d.out.Merge(d.xa.waiting[i].out)
		}
		d.xa.bytes -= d.xa.waiting[i].out.Bytes
		d.xa.waiting = slices.Delete(d.xa.waiting, i, i+1)
	} else if commit && d.xa.fresh {
		d.loseAll("an XA transaction that was prepared before reading began has committed")
	}
	return d.commit()
}
