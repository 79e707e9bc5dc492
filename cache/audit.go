package cache

import (
	"bytes"
	"context"
	"math/rand/v2"
	"reflect"
	"time"
)

const (
	// auditGrace gives an invalidation that is on its way, and its second delete, time to arrive.
	auditGrace = 3 * time.Second
	// maxAudits is how many of a loader's audits run at once. Samples beyond it are skipped.
	maxAudits = 8
)

func (l *Loader[K, V]) maybeAudit(arg K) {
	if l.AuditRate == 0 || rand.Float64() >= l.AuditRate {
		return
	}
	if l.auditing.Add(1) > maxAudits {
		l.auditing.Add(-1)
		return
	}
	go func() {
		defer func() {
			l.auditing.Add(-1)
			if err := recovered(recover()); err != nil {
				l.Client.cfg.Logger.Error("cache: an audit failed", "error", err)
			}
		}()
		l.audit(context.Background(), arg)
	}()
}

// audit counts a mismatch only if the same entry differs from the database both before and after the grace.
func (l *Loader[K, V]) audit(ctx context.Context, arg K) {
	first, differs := l.compare(ctx, arg)
	if first != nil {
		defer l.counts.audits.Add(1)
	}
	if !differs {
		return
	}
	time.Sleep(auditGrace)
	if second, differs := l.compare(ctx, arg); differs && bytes.Equal(first.head, second.head) {
		l.counts.mismatches.Add(1)
		l.Client.cfg.Logger.Warn("cache: a value is stale, so some write does not invalidate it; deleting it", "key", first.key)
		_ = l.Client.Delete(ctx, first.key) // or else a later audit does
	}
}

// compare returns the cached item, unless it or the row could not be read.
func (l *Loader[K, V]) compare(ctx context.Context, arg K) (cached *item[K, V], differs bool) {
	cached, err := l.newItem(arg)
	if err != nil {
		return nil, false
	}
	row := &item[K, V]{arg: arg, key: cached.key}
	if l.read(ctx, []*item[K, V]{cached}); !cached.done {
		return nil, false
	}
	if l.load([]*item[K, V]{row}); failed(row) {
		return nil, false
	}
	return cached, (row.err == nil) != (cached.err == nil) || !bytes.Equal(row.encoded, cached.encoded) && !reflect.DeepEqual(row.value, cached.value)
}
