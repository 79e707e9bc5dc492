package leader

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/queue"
)

// candidate is one attempt at a term, on one primary.
type candidate struct {
	role    *Role
	queue   *queue.Queue
	witness *witness
	// receipts is nil unless the role needs them.
	receipts *receipts
	connections
}

// run stands by, and then leads. It ends with the lease or at the first failure.
// The next candidate starts with new connections.
func (c *candidate) run(ctx context.Context) error {
	defer c.close()
	defer c.role.Connected.Store(false)
	c.role.DB.Store(c.forWork)
	defer c.role.DB.Store(nil)

	if err := c.witness.begin(ctx, c.connections); err != nil {
		return err
	}
	ours, err := c.standBy(ctx)
	if err != nil {
		return err
	}
	if err := c.claimHome(ctx, ours); err != nil {
		return err
	}
	if c.receipts, err = c.checkReceipts(ctx, ours.Cluster); err != nil {
		return err
	}
	if err := c.witness.recall(ctx); err != nil {
		return err
	}
	if err := c.announceDestination(ctx, ours); err != nil {
		return err
	}
	if err := c.announceRules(ctx); err != nil {
		return err
	}
	return c.lead(ctx)
}

// lead does the role's work until the lease is lost, the witness fails, or the work ends.
func (c *candidate) lead(ctx context.Context) error {
	term := Term{
		DB:           c.forWork,
		Queue:        c.queue,
		Group:        c.witness.group,
		AwaitCommit:  c.lease.AwaitCommit,
		Witness:      c.witness.prompt,
		BeforeDelete: c.receipts.issue,
		Loss:         c.witness.recentLoss(),
	}
	c.witness.loss = nil // it explains nothing that a later term finds
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer resign()
		return c.keepLease(ctx)
	})
	g.Go(func() error { return c.witness.watch(ctx) })
	g.Go(func() error {
		c.receipts.keepIssuing(ctx)
		return nil
	})
	g.Go(func() error {
		defer resign()
		return c.role.Lead(ctx, term)
	})
	return g.Wait()
}

// keepLease goes on trying if the lease's connection is lost while the server is full.
// The work still has its own, which it would not get back, and two leaders cost only duplicates.
func (c *candidate) keepLease(ctx context.Context) error {
	for {
		if err := c.lease.Keep(ctx); !mysql.IsFull(err) {
			return err
		}
	}
}
