package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"gorm.io/gorm"
)

// The defaults of a [Plugin].
const (
	DefaultMaxRows            = 500_000
	DefaultAfterCommitTimeout = 250 * time.Millisecond
)

// The reasons, besides [ErrNoTransaction], for which the [Plugin] refuses a write.
var (
	ErrTooManyRows = errors.New("outbox: too many rows in one statement")
	ErrUnknownRows = errors.New("outbox: cannot tell which rows the statement writes")
)

// Keyed is a model whose rows are cached. The receiver, a value or a pointer,
// holds the columns of one stored row: no hook has run and no association is loaded.
type Keyed interface {
	CacheKeys() []string
}

// Plugin makes every GORM write of a [Keyed] model record the keys of the rows
// as they were and as they are, in the write's own transaction. It works on
// MySQL and, for tests, on SQLite. It does not see Exec, a write that names no
// model, or what triggers and foreign keys do to other rows.
//
// A write never commits without its keys: if they cannot be recorded once the
// rows have changed, the whole transaction is rolled back.
type Plugin struct {
	// MaxRows is the most rows that one statement may write. A larger one fails
	// with [ErrTooManyRows] before it writes. The default is [DefaultMaxRows].
	MaxRows int

	// AfterCommit, if set, is called once after the outermost commit with the keys
	// that the plugin and [Add] recorded, up to 4 MiB of them, so that a writer
	// reads its own write. An error or a panic is logged and does not fail the
	// commit: the relay delivers every key in any case.
	AfterCommit func(ctx context.Context, keys ...string) error

	// AfterCommitTimeout is the longest that a commit waits for AfterCommit.
	// The default is [DefaultAfterCommitTimeout].
	AfterCommitTimeout time.Duration

	// Logger hears of AfterCommit's failures. The default is [slog.Default].
	Logger *slog.Logger
}

// Name implements [gorm.Plugin].
func (Plugin) Name() string { return "unstale:outbox" }

// Initialize implements [gorm.Plugin]. It sends nothing to the database.
func (p Plugin) Initialize(db *gorm.DB) error {
	d := dialect(db.Name())
	switch {
	case d != mysql && d != sqlite:
		return fmt.Errorf("outbox: the plugin works on mysql and sqlite, not on %s", d)
	case p.MaxRows < 0:
		return errors.New("outbox: Plugin.MaxRows is negative")
	case p.AfterCommitTimeout < 0:
		return errors.New("outbox: Plugin.AfterCommitTimeout is negative")
	}
	p.AfterCommitTimeout = cmp.Or(p.AfterCommitTimeout, DefaultAfterCommitTimeout)

	r := &recorder{dialect: d, maxRows: cmp.Or(p.MaxRows, DefaultMaxRows)}
	err := errors.Join(
		around(db.Callback().Create(), "gorm:create", r.watch),
		around(db.Callback().Update(), "gorm:update", r.watch),
		around(db.Callback().Delete(), "gorm:delete", r.watch),
	)
	if err != nil || p.AfterCommit == nil {
		return err
	}
	return p.watchCommits(db)
}

// chain is one of GORM's lists of callbacks.
type chain interface {
	Get(name string) func(*gorm.DB)
	Replace(name string, callback func(*gorm.DB)) error
}

// around wraps one of GORM's callbacks, so that no other can come in between.
func around(c chain, name string, wrapper func(db *gorm.DB, next func(*gorm.DB))) error {
	next := c.Get(name)
	if next == nil {
		return fmt.Errorf("outbox: GORM's callback %s has been removed", name)
	}
	return c.Replace(name, func(db *gorm.DB) { wrapper(db, next) })
}

// A recorder is the plugin's state for one database.
type recorder struct {
	dialect
	maxRows int
	models  sync.Map // reflect.Type to whether it is Keyed
	tables  sync.Map // name to *table
}

func (r *recorder) keyed(model reflect.Type) bool {
	keyed, ok := r.models.Load(model)
	if !ok {
		keyed = reflect.PointerTo(model).Implements(reflect.TypeFor[Keyed]())
		r.models.Store(model, keyed)
	}
	return keyed.(bool)
}
