package verify

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/unstale/unstale/internal/test/rig/shell"
	"github.com/unstale/unstale/internal/test/servers"
)

// printed is what `migrate --print` gives.
func (s site) printed(args ...string) string {
	code, stdout, stderr := s.Run(append([]string{"migrate", "--print"}, args...)...)
	if code != 0 {
		s.T.Fatal(stderr)
	}
	return stdout
}

// allow runs a printed ACL SETUSER, in which only a selector has quotes.
func (s site) allow(line string) {
	plain, selector, _ := strings.Cut(strings.TrimSpace(line), ` "`)
	var words []any
	for word := range strings.FieldsSeq(plain) {
		words = append(words, word)
	}
	if selector != "" {
		words = append(words, strings.TrimSuffix(selector, `"`))
	}
	s.Must(s.redis.Do(s.T.Context(), append(words, ">secret")...).Err())
}

func TestManualListsThePrintedRights(t *testing.T) {
	s := site{Shell: shell.New(t)}
	manual, err := os.ReadFile("../../../docs/verify.md")
	s.Must(err)
	_, grant, _ := strings.Cut(s.printed("sql", "--verify", "--user", "verify"), "\n")
	s.RequireMention(string(manual), "```sql\n"+grant, "```text\n"+s.printed("redis", "--verify", "--user", "verify"))
}

func TestItWorksUnderThePrintedRightsWhichAllowNoWrite(t *testing.T) {
	t.Parallel()
	url := servers.Redis(t)
	admin := newSite(t, url)
	admin.fillShop()
	stale := admin.plant()

	name := servers.Name(t)
	admin.exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY 'secret'; GRANT REFERENCES ON * TO %[1]s", name))
	admin.allow(admin.printed("redis", "--verify", "--user", name))
	_, server, _ := strings.Cut(admin.dsn, "@")
	s := admin.with("UNSTALE_MYSQL_DSN="+name+":secret@"+server, "UNSTALE_REDIS_URL="+strings.Replace(url, "//", "//"+name+":secret@", 1))
	s.Expect(1, "verify", "no table that this user may read", "migrate --print sql --verify")

	admin.exec(admin.printed("sql", "--verify", "--user", name))
	s.verify().requireStale(t, stale...)
	s.Expect(1, "verify --settle=0 --fix --prefix shop:", "migrate --print redis --verify")
	s.verify().requireStale(t, stale...)

	admin.allow(admin.printed("redis", "--verify", "--fix", "--user", name, "--allow-prefixes", "shop:"))
	s.Expect(1, "verify --settle=0 --fix --prefix shop:", fmt.Sprintf("and deleted %d", len(stale)))
	if !s.verify().OK || !s.has("shop:session:11") {
		t.Error("after --fix, a stale key is left, or a session is gone")
	}
}

func TestReadsGoByAnIndexAndLeaveColdKeysCold(t *testing.T) {
	t.Parallel()
	mysql := servers.NewMySQL(t, servers.MySQLOptions{})
	s := siteOn(t, mysql.DSN(), servers.Redis(t))
	s.fillShop()
	s.exec(`SET SESSION cte_max_recursion_depth = 50000, SESSION sql_mode = '';
		INSERT INTO users (id, name, email, credit, admin, created_at)
		WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) SELECT i, i, i, 0, 0, NOW() FROM n;
		ANALYZE TABLE users`)
	ctx := t.Context()
	dump, err := s.redis.Dump(ctx, "shop:user:1").Result()
	s.Must(err)
	s.Must(s.redis.Do(ctx, "restore", "shop:user:1", 0, dump, "replace", "idletime", 3600).Err())
	scanned := func() (rows int) {
		var name string
		s.Must(s.db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Handler_read_rnd_next'").Scan(&name, &rows))
		return rows
	}

	before := scanned()
	if !s.verify().OK {
		t.Fatal("a fresh cache is not OK")
	}
	if rows := scanned() - before; rows > 20_000 {
		t.Errorf("MySQL scanned %d rows", rows)
	}
	if strings.Contains(s.redis.Info(ctx, "server").Val(), "redis_version:7.0.") {
		return // it has no CLIENT NO-TOUCH
	}
	if idle, err := s.redis.ObjectIdleTime(ctx, "shop:user:1").Result(); err != nil || idle.Hours() < 0.9 {
		t.Errorf("a key that was cold has been idle for %v: %v", idle, err)
	}
}

func TestAReplicaIsUsedOnlyWhileItKeepsUp(t *testing.T) {
	t.Parallel()
	primary := servers.NewMySQL(t, servers.MySQLOptions{})
	replica := servers.NewMySQLReplica(t, primary, servers.MySQLOptions{})
	s := siteOn(t, primary.DSN(), servers.Redis(t))
	s.fillShop()
	s.Must(replica.CatchUp(primary))
	onReplica := s.with("UNSTALE_MYSQL_DSN=" + replica.DSN())
	onReplica.Expect(0, "verify --settle=1m")

	s.Must(replica.PauseApplier())
	s.exec("UPDATE users SET name = 'new' WHERE id = 1")
	s.Must(s.cacheUser(t.Context(), 1))
	onReplica.Expect(1, "verify --settle=0", "is not replicating")
}
