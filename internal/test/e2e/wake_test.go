package e2e

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/mysql/outboxtable"
	"github.com/unstale/unstale/internal/test/rig"
	"github.com/unstale/unstale/internal/test/servers"
	"github.com/unstale/unstale/producer"
	"github.com/unstale/unstale/retry"
)

func TestACommitWakesTheRelayUntilGTIDsAreTurnedOff(t *testing.T) {
	t.Parallel()
	server := servers.NewMySQL(t, servers.MySQLOptions{}) // another test's commit would end a wait
	r := rig.New(t, rig.Options{DSN: server.DSN()})
	parsed, err := mysql.Parse(server.DSN())
	r.Must(err)
	db := parsed.Open()
	defer db.Close()
	lease := db.Lease(mysql.RelayLease)
	defer lease.Release()
	requireLease := func() {
		t.Helper()
		if held, err := lease.Acquire(t.Context(), 1); !held {
			t.Fatalf("the lease is not held: %v", err)
		}
	}
	requireLease()
	requireWait := func(when string, limit time.Duration, want bool) {
		t.Helper()
		if committed, err := lease.AwaitCommit(t.Context(), limit); committed != want || err != nil {
			t.Fatalf("%s: a commit is reported: %v, %v", when, committed, err)
		}
	}
	const insert = "INSERT INTO unstale_outbox (cache_key) VALUES ('k')"
	const long, short = 9 * time.Second, 10 * time.Millisecond

	requireWait("at first", long, true)
	requireWait("with no commit", short, false)
	r.Exec(insert)
	requireWait("after a commit between two waits", long, true)

	// duringWait runs a statement once the wait has begun. If that fails, the wait's outcome fails the test.
	duringWait := func(statementFor func(connection string) string) {
		const waiting = "SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT WAIT_FOR%' AND time >= 1"
		var connection string
		for connection == "" && retry.Sleep(t.Context(), short) {
			_ = r.DB.QueryRow(waiting).Scan(&connection)
		}
		_, _ = r.DB.Exec(statementFor(connection))
	}
	go duringWait(func(string) string { return insert })
	requireWait("with a commit during the wait", long, true)
	requireWait("after that commit", short, false)

	// Neither kill is a reason to give up waiting for good.
	for _, kill := range []string{"KILL QUERY ", "KILL CONNECTION "} {
		go duringWait(func(connection string) string { return kill + connection })
		if _, err := lease.AwaitCommit(t.Context(), long); err == nil || errors.Is(err, outboxtable.ErrCannotAwait) {
			t.Fatalf("after %s: %v", kill, err)
		}
		_, _ = lease.Acquire(t.Context(), 0) // this finds out whether the connection is gone
		requireLease()
		requireWait("after "+kill, short, kill == "KILL CONNECTION ") // a connection's first wait reports one
	}

	stopping, stop := context.WithCancel(t.Context())
	go duringWait(func(string) string {
		stop()
		return insert
	})
	if committed, err := lease.AwaitCommit(stopping, long); !committed || err != nil {
		t.Fatalf("a stop cut the wait short, and with it the lease: %v", err)
	}

	// A stop comes while a renewal waits for its turn. The wait has lasted a second by then.
	stopping, stop = context.WithCancel(t.Context())
	kept := make(chan error)
	go func() { kept <- lease.Keep(stopping) }()
	go duringWait(func(string) string {
		stop()
		return insert
	})
	requireWait("while the lease is kept", long, true)
	if err := <-kept; err != nil {
		t.Fatalf("a stop is an error: %v", err)
	}

	for _, mode := range []string{"ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"} {
		r.Exec("SET GLOBAL gtid_mode = " + mode)
		if _, err := lease.AwaitCommit(t.Context(), short); !errors.Is(err, outboxtable.ErrCannotAwait) {
			t.Errorf("with gtid_mode=%s: %v", mode, err)
		}
	}
}

func TestAnIdleRelayKeepsTwoConnectionsAndWaitsOnThatOfItsLease(t *testing.T) {
	t.Parallel()
	server := servers.NewMySQL(t, servers.MySQLOptions{})
	r := rig.New(t, rig.Options{DSN: server.DSN()})
	r.Exec("CREATE USER relay")
	r.Exec("GRANT ALL ON " + servers.MySQLDatabase + ".* TO relay")
	relay := r.StartRelay(func(cfg *producer.Config) { cfg.DSN = strings.Replace(cfg.DSN, "root", "relay", 1) })

	const query = `SELECT COUNT(*), IFNULL(MAX(IF(processlist_state LIKE 'Waiting for GTID%' AND lock_status = 'GRANTED', processlist_id, 0)), 0)
		FROM performance_schema.threads
		LEFT JOIN performance_schema.metadata_locks ON owner_thread_id = thread_id AND object_type = 'USER LEVEL LOCK'
		WHERE processlist_user = 'relay'`
	// awaitIdle returns the id of the lease's connection, once that is another than the one before.
	awaitIdle := func(before int) (waiting int) {
		r.Await("the relay has two connections, and waits on that of its lease", func() bool {
			var connections int
			r.Must(r.DB.QueryRow(query).Scan(&connections, &waiting))
			return connections == 2 && waiting != 0 && waiting != before
		})
		return waiting
	}

	first := awaitIdle(0)
	r.Exec("KILL " + strconv.Itoa(first))
	r.Invalidate("k")
	r.Await("the row is relayed", func() bool { return r.OutboxRows() == 0 })
	awaitIdle(first)
	if log := relay.Log(); strings.Count(log, "lost the lease's connection") != 1 {
		t.Errorf("the log does not tell of the kill once:\n%s", log)
	}
}
