package cached

import (
	"context"
	"sync"

	"github.com/unstale/unstale/internal/redis/cached/breaker"
)

// Held has the leases that a process holds, so that it can give them up when it ends. The zero Held is ready to use.
type Held struct {
	// taking is read-locked while leases are asked for, or a fill starts. So Close misses none that is on its way.
	taking sync.RWMutex
	closed bool

	mu     sync.Mutex
	leases map[heldLease]struct{}

	fills backgroundFills
}

type heldLease struct{ name, head string }

func (h *Held) add(key *Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.leases == nil {
		h.leases = map[heldLease]struct{}{}
	}
	h.leases[heldLease{key.Name, string(key.ownHead)}] = struct{}{}
}

func (h *Held) remove(key *Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.leases, heldLease{key.Name, string(key.ownHead)})
}

// startFill is [backgroundFills.start], but starts none after Close.
func (h *Held) startFill(loaded []Loaded) (done func(), started bool) {
	h.taking.RLock()
	defer h.taking.RUnlock()
	if h.closed {
		return nil, false
	}
	return h.fills.start(loaded)
}

// AwaitFills waits for the fills that [Store.FillSoon] has under way.
func (h *Held) AwaitFills() { h.fills.awaitAll() }

// Close waits for the fills that are under way, and gives up the other leases, in one attempt.
// No more are taken afterwards.
func (h *Held) Close(ctx context.Context, client *breaker.Client) error {
	h.taking.Lock()
	h.closed = true
	h.taking.Unlock()
	h.AwaitFills()

	h.mu.Lock()
	var evals []breaker.Eval
	for lease := range h.leases {
		fillWithNothing := []any{lease.head, "", noExpiry, ""}
		evals = append(evals, breaker.Eval{Script: fillScript, Keys: []string{lease.name}, Args: fillWithNothing})
	}
	clear(h.leases)
	h.mu.Unlock()
	return client.RunAll(ctx, evals)
}
