package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"gorm.io/gorm"
)

const (
	// maxPendingBytes bounds what a transaction keeps for AfterCommit.
	maxPendingBytes = 4 << 20
	// entryBytes is what a key or a savepoint costs besides its text.
	entryBytes = 16
)

// A transaction keeps the keys that are recorded in it until it ends.
type transaction struct {
	gorm.Tx
	ctx    context.Context
	plugin *Plugin

	mu         sync.Mutex
	keys       []string
	bytes      int
	omitted    int
	savepoints map[string]mark
}

// A mark is how far a transaction had got at a savepoint.
type mark struct{ keys, bytes, omitted int }

// GetDBConn implements [gorm.GetDBConnector].
func (t *transaction) GetDBConn() (*sql.DB, error) { return sqlDB(t.Tx) }

func (t *transaction) keep(keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if size := len(key) + entryBytes; t.bytes+size <= maxPendingBytes {
			t.keys, t.bytes = append(t.keys, key), t.bytes+size
		} else {
			t.omitted++
		}
	}
}

// follow notes what a statement did to savepoints.
func (t *transaction) follow(d dialect, statement string) {
	if statement = statement[d.blank(statement):]; statement == "" {
		return
	}
	length, _ := d.term(statement)
	verb := raw(statement[:length])
	if !verb.is("SAVEPOINT", "ROLLBACK") {
		return
	}
	terms := d.terms(raw(statement))
	name := terms[max(seek(terms, ";")-1, 0)].name()
	t.mu.Lock()
	defer t.mu.Unlock()
	if verb.is("ROLLBACK") {
		m := t.savepoints[name] // one that was not kept drops every key, which the relay still delivers
		t.keys, t.bytes, t.omitted = t.keys[:min(m.keys, len(t.keys))], m.bytes, m.omitted
		return
	}
	if t.savepoints == nil {
		t.savepoints = map[string]mark{}
	}
	if delete(t.savepoints, name); len(t.savepoints) < maxPendingBytes/entryBytes/4 {
		t.savepoints[name] = mark{len(t.keys), t.bytes, t.omitted}
	}
}

// Commit implements [gorm.TxCommitter].
func (t *transaction) Commit() error {
	if err := t.Tx.Commit(); err != nil {
		return err
	}
	t.mu.Lock()
	keys, omitted := t.keys, t.omitted
	t.keys, t.savepoints = nil, nil
	t.mu.Unlock()
	if len(keys) == 0 {
		return nil
	}
	logger := cmp.Or(t.plugin.Logger, slog.Default())
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if err := t.plugin.call(t.ctx, keys); err != nil {
		logger.WarnContext(t.ctx, "AfterCommit failed; the relay will delete the keys", "keys", len(keys)+omitted, "error", err)
	} else if omitted > 0 {
		logger.InfoContext(t.ctx, "too many keys for AfterCommit; the relay will delete the rest", "keys", omitted)
	}
	return nil
}

// call runs AfterCommit apart, so that the timeout holds even if it ignores its context.
func (p *Plugin) call(ctx context.Context, keys []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.AfterCommitTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("panic: %v", cause)
			}
		}()
		done <- p.AfterCommit(ctx, keys...)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
