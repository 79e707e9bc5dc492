package leader

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/queue"
	"github.com/unstale/unstale/internal/test/memqueue"
	"github.com/unstale/unstale/retry"
)

// fakeMySQL is a primary, its state table and its lease. Each letter of its GTIDs is one commit.
type fakeMySQL struct {
	mu     sync.Mutex
	state  map[string]string
	writes int
	now    mysql.Sighting

	anotherLeads atomic.Bool
	gapLock      chan struct{}
}

func (f *fakeMySQL) lockGaps(context.Context) (unlock func()) {
	f.gapLock <- struct{}{}
	return func() { <-f.gapLock }
}

func (*fakeMySQL) String() string { return "db/shop" }

func (*fakeMySQL) ID(context.Context) (string, error) { return "id", nil }

func (f *fakeMySQL) State(_ context.Context, name string) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state[name], nil
}

func (f *fakeMySQL) SetState(_ context.Context, name, value string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state[name] = value
	f.writes++
	return nil
}

func (f *fakeMySQL) SwapState(_ context.Context, name, old, value string) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state[name] != old {
		return false, nil
	}
	f.state[name] = value
	f.writes++
	return true, nil
}

func (f *fakeMySQL) become(server, commits string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.now = mysql.Sighting{Server: server, GTIDs: commits}
}

func (f *fakeMySQL) Sight(_ context.Context, earlier mysql.Sighting, also ...mysql.Named) (mysql.Sighting, string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, value := range also {
		*value.Into = f.state[value.Name]
	}
	if !strings.HasPrefix(f.now.GTIDs, earlier.GTIDs) {
		return f.now, "commits were lost", nil
	}
	return f.now, "", nil
}

func (f *fakeMySQL) Acquire(ctx context.Context, waitSeconds int) (bool, error) {
	if f.anotherLeads.Load() {
		retry.Sleep(ctx, time.Duration(waitSeconds)*time.Second)
	}
	return !f.anotherLeads.Load(), ctx.Err()
}

func (f *fakeMySQL) Keep(ctx context.Context) error {
	for !f.anotherLeads.Load() {
		if !retry.Sleep(ctx, time.Second) {
			break
		}
	}
	return nil
}

func (*fakeMySQL) AwaitCommit(context.Context, time.Duration) (bool, error) {
	return false, errors.ErrUnsupported
}

var (
	ours      = Destination{Topics: memqueue.Topics, Cluster: memqueue.ClusterID}
	oldTopics = queue.Topics{Deletes: "old.deletes", Delayed: "old.delayed", Failed: "old.failed"}
	elsewhere = Destination{Topics: oldTopics, Cluster: memqueue.ClusterID}
)

// rig runs a role on stand-ins. It is for use under synctest.
type rig struct {
	t     *testing.T
	db    *fakeMySQL
	queue *memqueue.Backend
	role  *Role
	// errorLog may be read once the role has stopped.
	errorLog strings.Builder

	terms   atomic.Int32
	leading atomic.Pointer[Term]
}

func newRig(t *testing.T) *rig {
	server, err := mysql.Parse("app@unix(" + t.TempDir() + "/unused)/shop")
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, db: &fakeMySQL{state: map[string]string{}}, queue: memqueue.New(oldTopics.All()...)}
	r.db.gapLock = make(chan struct{}, 1)
	r.db.become("first", "ab")
	r.role = &Role{
		Name:    "relay",
		Holder:  "relay",
		Server:  server,
		Address: r.queue.Address(),
		Log:     slog.New(slog.NewTextHandler(&r.errorLog, &slog.HandlerOptions{Level: slog.LevelError})),
		Check:   func(context.Context, *mysql.DB) error { return nil },
		Lead:    r.lead,
	}
	return r
}

func (r *rig) lead(ctx context.Context, term Term) error {
	r.terms.Add(1)
	r.leading.Store(&term)
	defer r.leading.Store(nil)
	<-ctx.Done()
	return nil
}

// start runs the role as a new process would. Stop ends it, and returns its error.
func (r *rig) start() (stop func() error) {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() {
		done <- r.role.run(ctx, func() connections {
			return connections{db: r.db, lease: r.db, primary: r.db, lockGaps: r.db.lockGaps, close: func() {}}
		})
	}()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

// settle lets a minute pass on synctest's clock, which outlasts every wait of a role.
func settle() { time.Sleep(time.Minute) }

func (r *rig) expect(leading, connected bool) {
	r.t.Helper()
	isLeading := r.leading.Load() != nil
	if isLeading != leading || r.role.Connected.Load() != connected {
		r.t.Fatalf("leading %t, connected %t; want %t, %t", isLeading, r.role.Connected.Load(), leading, connected)
	}
}

// expectGaps counts records, as nothing but gaps is published here.
func (r *rig) expectGaps(topics queue.Topics, want int) {
	r.t.Helper()
	for _, topic := range []string{topics.Deletes, topics.Delayed} {
		events := r.queue.Events(topic)
		if len(events) != want || want > 0 && events[0].Gap == "" {
			r.t.Errorf("%s holds %+v, want %d gaps", topic, events, want)
		}
	}
}

func (r *rig) announce(d Destination) { _ = r.db.SetState(r.t.Context(), "relay:topics", d.encode()) }

func (r *rig) announced() Destination {
	d, _ := LoadDestination(r.t.Context(), r.db, "relay")
	return d
}

// withRig runs a subtest under synctest.
func withRig(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
	})
}
