package binlog

import (
	"errors"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/unstale/unstale/internal/source/binlog/position"
)

func TestAFreshMariaDBTransactionIsSoughtByItsLoggedTime(t *testing.T) {
	logged := time.Now().Truncate(time.Second).Add(-time.Second)
	header := &replication.EventHeader{EventType: replication.MARIADB_GTID_EVENT, Timestamp: uint32(logged.Unix())}
	body := make([]byte, 8+4+1) // the number, the domain and flags
	for _, c := range []struct {
		since time.Time
		want  error
	}{
		{logged, errEnough},
		{logged.Add(time.Second), nil},
	} {
		finder := seeker{at: Position{Kind: position.MariaDB}, since: c.since}
		if err := finder.pass(header, body); !errors.Is(err, c.want) {
			t.Errorf("%v after it: got %v, want %v", c.since.Sub(logged), err, c.want)
		}
	}
}
