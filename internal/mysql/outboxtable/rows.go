package outboxtable

import (
	"context"
	"errors"
	"time"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/internal/base/spans"
)

// MaxReadBytes is the most of a value that a [ReadFunc] returns: one byte more than unstale's own writers make.
const MaxReadBytes = event.MaxValueBytes + 1

// Row is a row of the table.
type Row struct {
	ID      uint64
	Created int64 // microseconds since 1970
	Kind    string
	Value   []byte // valid until the next row
}

// IsLarge reports whether Value may be only the start of the value. A [ReadLargeFunc] reads all of it.
func (r Row) IsLarge() bool { return len(r.Value) >= MaxReadBytes }

// Run names rows with consecutive ids that were created at the same time.
// The time is part of the name because MySQL reuses ids after a crash.
type Run struct {
	spans.Span
	Created int64
}

// ReadFunc visits the first limit committed rows whose ids are in the ranges, in order of id. It takes no locks.
type ReadFunc func(ctx context.Context, ids []spans.Span, limit int, visit func(Row) error) error

// ReadLargeFunc calls use with the whole value of a row, unless the row is gone.
type ReadLargeFunc func(ctx context.Context, row Row, use func(Large) error) error

// AwaitFunc waits, for limit at most, until the server has a commit that it lacked at the end of the last call.
// That may be a commit on any table. The first call does not wait, and reports one.
// After an error other than [ErrCannotAwait], a later call may succeed.
type AwaitFunc func(ctx context.Context, limit time.Duration) (committed bool, err error)

// ErrCannotAwait is the error of an [AwaitFunc] on a server that cannot tell of commits.
var ErrCannotAwait = errors.New("the server cannot tell of commits")

// Access is what a relay may do with the table.
// Poll is called from one goroutine, the others from any.
type Access struct {
	Poll      ReadFunc
	Sweep     ReadFunc
	ReadLarge ReadLargeFunc
	// NextID is above every id that has been given out, also to rows that are deleted. It is 0 if that is unknown.
	NextID func(ctx context.Context) (uint64, error)
	// Delete removes exactly the named rows.
	Delete func(ctx context.Context, rows []Run) error
}
