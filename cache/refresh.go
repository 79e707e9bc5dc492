package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
)

// refreshBatch is the most keys that Refresh loads at a time.
const refreshBatch = 500

// claimScript gives the entry with the head ARGV[1] the new head and time ARGV[2].
// It then looks fresh to everyone else for as long as the load may take.
var claimScript = redis.NewScript(`
if redis.pcall('GETRANGE', KEYS[1], 0, 9) ~= ARGV[1] then return 0 end
redis.call('SETRANGE', KEYS[1], 0, ARGV[2])
return 1`)

// refreshBehind reloads stale values in the background, unless this process or another already does.
func (l *Loader[K, V]) refreshBehind(stale []*item[K, V]) {
	var items []*item[K, V]
	for _, it := range stale {
		if _, busy := l.refreshing.LoadOrStore(it.key, true); !busy {
			items = append(items, &item[K, V]{arg: it.arg, key: it.key, tags: it.tags, reached: true, head: it.head, found: it.found})
		}
	}
	if len(items) == 0 {
		return
	}
	go func() {
		defer func() {
			for _, it := range items {
				l.refreshing.Delete(it.key)
			}
			if err := recovered(recover()); err != nil {
				l.Client.cfg.Logger.Error("cache: a refresh failed", "error", err)
			}
		}()
		_ = l.reload(context.Background(), items) // the old value is served, and Stats count the failure
	}()
}

// reload replaces the values that items were read with. One that changes meanwhile is left alone.
func (l *Loader[K, V]) reload(ctx context.Context, items []*item[K, V]) error {
	l.stampTags(ctx, items)
	until := time.Now().Add(l.Client.cfg.LoadTimeout).UnixMilli()
	claims, invocations := make([][]byte, len(items)), make([]invocation, len(items))
	for i, it := range items {
		claim := it.found
		if claim.payload = nil; claim.at != 0 {
			claim.at = max(claim.at, until)
		}
		claims[i] = claim.encode()
		invocations[i] = invocation{claimScript, []string{it.key}, []any{it.head, claims[i]}}
	}
	results, err := l.Client.redis.run(ctx, invocations)
	var claimed []*item[K, V]
	for i, result := range results {
		if n, failure := result.Int(); failure != nil {
			err = failure
		} else if n == won && items[i].stamped {
			items[i].mine, claimed = headOf(claims[i]), append(claimed, items[i])
		}
	}
	if err != nil {
		l.counts.redisErrors.Add(1)
	}
	l.counts.refreshes.Add(uint64(len(claimed)))
	l.load(claimed)
	if i := slices.IndexFunc(claimed, failed); i >= 0 {
		err = errors.Join(err, claimed[i].err)
	}
	l.fill(ctx, slices.DeleteFunc(claimed, failed)) // those keep their old values
	return err
}

func failed[K comparable, V any](it *item[K, V]) bool {
	return it.err != nil && !errors.Is(it.err, ErrNotFound)
}

// Refresh loads and stores the values for args. Those that are cached are served
// meanwhile. Call it to warm a cache, or on a timer to keep hot keys from expiring.
// It loads at most perSecond keys a second; 0 is no limit. It stops at the first failure.
func (l *Loader[K, V]) Refresh(ctx context.Context, args []K, perSecond int) error {
	if err := l.ready(); err != nil {
		return err
	}
	if perSecond < 0 {
		return fmt.Errorf("cache: Refresh: the rate %d is negative", perSecond)
	}
	step, limit := refreshBatch, rate.Inf
	if perSecond > 0 {
		step, limit = min(max(perSecond/10, 1), refreshBatch), rate.Limit(perSecond)
	}
	if l.LoadMany == nil {
		step = min(step, loadsPerCall) // or leases would wait for their turn
	}
	limiter := rate.NewLimiter(limit, step)
	for chunk := range slices.Chunk(args, step) {
		if err := limiter.WaitN(ctx, len(chunk)); err != nil {
			return err
		}
		if err := l.refresh(context.WithoutCancel(ctx), chunk); err != nil {
			return err
		}
	}
	return nil
}

func (l *Loader[K, V]) refresh(ctx context.Context, args []K) error {
	var items, cached, missing []*item[K, V]
	for _, arg := range args {
		if it, err := l.newItem(arg); err == nil {
			items = append(items, it)
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	l.read(ctx, items)
	for _, it := range items {
		switch {
		case !it.reached:
			return errors.New("cache: Refresh: Redis does not answer, or is bypassed")
		case it.done:
			cached = append(cached, it)
		default:
			missing = append(missing, it)
		}
	}
	l.resolve(missing, false)
	if i := slices.IndexFunc(missing, failed); i >= 0 {
		return missing[i].err
	}
	err := l.reload(ctx, cached)
	if i := slices.IndexFunc(items, func(it *item[K, V]) bool { return it.unstored }); i >= 0 && err == nil {
		err = fmt.Errorf("cache: Refresh: Redis did not store %q; it may be full", items[i].key)
	}
	return err
}
