// Package leader lets one of several processes publish a database's
// invalidations while the others stand by, and follows the primary through a failover.
package leader

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/internal/queue"
	"github.com/unstale/unstale/retry"
)

// steadyTerm is the length of a term after which its failure counts as a new outage.
const steadyTerm = 5 * time.Second

// Role is a job that one process at a time does for a database.
type Role struct {
	// Name is the name of the lease.
	Name string
	// Holder and Work are for messages, as in "another relay leads" and "cannot relay".
	Holder, Work string

	Server  mysql.Server
	Address queue.Address
	Log     *slog.Logger
	// Rules is a digest of the rules by which it works, if it has any.
	Rules string
	// Check is retried at start-up until it passes or shows a wrong set-up.
	Check func(context.Context, *mysql.DB) error
	// Bookmark, if set, returns a text to store with a token, or nothing to keep the last. A [Loss] gives it back.
	Bookmark func() string
	// Lead works until its context ends or it fails.
	Lead func(context.Context, Term) error
	// StandBy, if set, is called each time that another process is found to lead.
	StandBy func()

	// Connected is true while it leads, or stands by for a leader with the same rules.
	Connected atomic.Bool
	// Gaps counts the times that invalidations may have been lost.
	Gaps atomic.Uint64
	// DB is the pool with which it leads or stands by. It is nil in between.
	DB atomic.Pointer[mysql.DB]
}

// Term is one spell of leading, on one primary.
type Term struct {
	DB    *mysql.DB
	Queue *queue.Queue
	// Group is the role's [Group].
	Group string
	// AwaitCommit is the lease's [mysql.Lease.AwaitCommit].
	AwaitCommit outboxtable.AwaitFunc
	// Witness is to be called when invalidations have been read. It does not wait.
	Witness func()
	// BeforeDelete must return nil before published rows are deleted.
	BeforeDelete func(context.Context) error
	// Loss is nil unless the database has just lost commits.
	Loss *Loss
}

// Group names the group in which a role remembers the database with that id.
// The group has no members. Only its commits are used.
func Group(q *queue.Queue, role, id string) string { return q.Deletes + "." + role + "." + id }

// Run stands by and leads until ctx ends. It waits out any outage, and returns an error only for a wrong set-up.
func (r *Role) Run(ctx context.Context) error { return r.run(ctx, r.connect) }

// run calls connect for each term.
func (r *Role) run(ctx context.Context, connect func() connections) error {
	q := r.Address.Open(r.Log)
	defer q.Close()
	if err := r.checkSetUp(ctx, q); err != nil && ctx.Err() == nil {
		r.reportRefusal(ctx, q, err)
		return err
	}

	witness := newWitness(r, q) // its memory outlasts each term
	backoff := retry.New(r.Log, r.Work)
	for ctx.Err() == nil {
		start := time.Now()
		c := candidate{
			role:        r,
			queue:       q,
			witness:     witness,
			connections: connect(),
		}
		err := c.run(ctx)
		if errors.Is(err, errOtherTopics) || errors.Is(err, ErrOtherQueue) {
			return err
		}
		if time.Since(start) > steadyTerm {
			backoff = retry.New(r.Log, r.Work)
		}
		if err != nil && ctx.Err() == nil {
			r.reportRefusal(ctx, q, err)
			retry.Sleep(ctx, backoff.Failed(err))
		}
	}
	return nil
}

// checkSetUp checks both servers at once, so that one's outage does not hide the other's fault.
func (r *Role) checkSetUp(ctx context.Context, q *queue.Queue) error {
	db := r.Server.Open()
	defer db.Close()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		return retry.New(r.Log, "reach MySQL").Do(ctx, func() error { return retry.StopOnSetup(r.Check(ctx, db)) })
	})
	g.Go(func() error {
		return retry.New(r.Log, "reach "+q.Name()).Do(ctx, func() error { return retry.StopOnSetup(q.Check(ctx)) })
	})
	return g.Wait()
}
