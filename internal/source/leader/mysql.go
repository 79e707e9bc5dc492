package leader

import (
	"context"
	"errors"
	"time"

	"github.com/unstale/unstale/internal/mysql"
)

// StateReader reads a database's state table, as [mysql.DB] does.
type StateReader interface {
	State(ctx context.Context, name string) (string, error)
}

// database is where a leader tells the standbys about itself.
type database interface {
	StateReader
	SetState(ctx context.Context, name, value string) error
	SwapState(ctx context.Context, name, old, value string) (swapped bool, err error)
	String() string
}

// primary is what the witness asks of a [mysql.DB].
type primary interface {
	ID(ctx context.Context) (string, error)
	Sight(ctx context.Context, earlier mysql.Sighting, also ...mysql.Named) (now mysql.Sighting, lost string, err error)
}

// lease is a [mysql.Lease].
type lease interface {
	Acquire(ctx context.Context, waitSeconds int) (held bool, err error)
	Keep(ctx context.Context) error
	AwaitCommit(ctx context.Context, limit time.Duration) (committed bool, err error)
}

// connections are all that one term uses of MySQL.
type connections struct {
	db    database
	lease lease
	// primary notices when the address leads to another server.
	primary primary
	// forWork becomes the DB of the [Term].
	forWork *mysql.DB
	// lockGaps keeps the database's other processes from reporting a loss at the same moment, as far as it can.
	lockGaps func(context.Context) (unlock func())
	// close also gives up the lease.
	close func()
}

func (r *Role) connect() connections {
	db := r.Server.OpenLean()
	forLease := r.Server.Open() // on a full server, the work would wait in vain for its turn on that connection
	lease := forLease.Lease(r.Name)
	lease.OnBreak = func(cause error) { r.Log.Warn("lost the lease's connection; taking the lease again", "error", cause) }
	return connections{
		db:       db,
		lease:    lease,
		primary:  &followedPrimary{DB: db},
		forWork:  db,
		lockGaps: r.lockGaps,
		close: func() {
			lease.Release()
			forLease.Close()
			db.Close()
		},
	}
}

// followedPrimary follows a name or a proxy to the next primary, even if the last one stays up.
type followedPrimary struct {
	*mysql.DB
	followed time.Time
}

// Sight takes a new connection every few seconds, and when those of the work are all busy.
// If neither is to be had, its error is that of [mysql.IsFull].
func (p *followedPrimary) Sight(
	ctx context.Context, earlier mysql.Sighting, also ...mysql.Named,
) (now mysql.Sighting, lost string, err error) {
	if time.Since(p.followed) < mysql.FollowEvery {
		now, lost, err = p.DB.Sight(ctx, earlier, also...)
		if !errors.Is(err, context.DeadlineExceeded) {
			return now, lost, err
		}
	}

	p.followed = time.Now()
	fresh := p.Open()
	defer fresh.Close()
	now, lost, refusal := fresh.Sight(ctx, earlier, also...)
	if !mysql.IsFull(refusal) {
		return now, lost, refusal
	}

	now, lost, err = p.DB.Sight(ctx, earlier, also...)
	if errors.Is(err, context.DeadlineExceeded) {
		return now, "", refusal
	}
	return now, lost, err
}

func (r *Role) lockGaps(ctx context.Context) (unlock func()) {
	const waitSeconds = 2
	db := r.Server.Open()
	lock := db.Lease("gap")
	_, _ = lock.Acquire(ctx, waitSeconds) // without it, one loss may have two gaps
	return func() {
		lock.Release()
		db.Close()
	}
}
