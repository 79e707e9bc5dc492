package position

import (
	"hash/crc32"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// Transaction is what the event that begins one says.
type Transaction struct {
	// Time is when it committed. MariaDB logs whole seconds.
	Time time.Time
	// UntilCommit is true if it lasts until a commit, rather than for one statement.
	UntilCommit bool
	// PreparedXA is true if it is MariaDB's XA PREPARE. MariaDB logs no XA START.
	PreparedXA bool

	// inside is a place after its start.
	inside Place
	// start and sum are for its [Stamp].
	start, sum uint64
	// origin, tag and number are MySQL's GTID. The number is 0 without one.
	origin  [16]byte
	tag     gomysql.Tag
	number  int64
	mariaDB gomysql.MariadbGTID
}

// BeginsTransaction reports whether events of a type are for [ReadTransaction].
func BeginsTransaction(t replication.EventType) bool {
	switch t {
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT,
		replication.MARIADB_GTID_EVENT:
		return true
	}
	return false
}

// ReadTransaction decodes the event that begins a transaction in a file.
func ReadTransaction(h *replication.EventHeader, body []byte, file string) (Transaction, error) {
	t := Transaction{
		Time:   time.Unix(int64(h.Timestamp), 0),
		inside: Place{File: file, Offset: uint64(h.LogPos)},
		start:  uint64(h.LogPos - h.EventSize),
		sum:    uint64(h.Timestamp)<<32 | uint64(crc32.ChecksumIEEE(body)),
	}
	var err error
	if h.EventType == replication.MARIADB_GTID_EVENT {
		err = t.readMariaDB(h, body)
	} else {
		err = t.readMySQL(h, body)
	}
	return t, err
}

func (t *Transaction) readMySQL(h *replication.EventHeader, body []byte) error {
	var e replication.GtidTaggedLogEvent
	var err error
	if h.EventType == replication.GTID_TAGGED_LOG_EVENT {
		err = e.Decode(body)
	} else {
		err = e.GTIDEvent.Decode(body)
	}
	if err != nil {
		return err
	}
	copy(t.origin[:], e.SID)
	t.tag = e.Tag
	t.number = e.GNO
	if e.ImmediateCommitTimestamp != 0 {
		t.Time = e.ImmediateCommitTime()
	}
	return nil
}

func (t *Transaction) readMariaDB(h *replication.EventHeader, body []byte) error {
	const preparedXAFlag = 64
	var e replication.MariadbGTIDEvent
	if err := e.Decode(body); err != nil {
		return err
	}
	t.mariaDB = e.GTID
	t.mariaDB.ServerID = h.ServerID
	t.UntilCommit = !e.IsStandalone()
	t.PreparedXA = e.Flags&preparedXAFlag != 0
	return nil
}

// Pass moves p past a transaction that ends at a place.
func (p *Position) Pass(t Transaction, end Place) {
	t.addTo(p.GTIDs)
	p.Time = t.Time
	p.Place = end
}

func (t Transaction) addTo(gtids gomysql.GTIDSet) {
	switch set := gtids.(type) {
	case *gomysql.MysqlGTIDSet:
		t.addToMySQL(set)
	case *gomysql.MariadbGTIDSet:
		set.Sets[t.mariaDB.DomainID] = t.mariaDB.Clone()
	}
}

func (t Transaction) addToMySQL(set *gomysql.MysqlGTIDSet) {
	if t.number == 0 {
		return
	}
	// Nearly every number follows the last. go-mysql would sort and copy the intervals for each.
	intervals := (*set)[t.origin][t.tag]
	if last := len(intervals) - 1; last >= 0 && intervals[last].Stop == t.number {
		intervals[last].Stop++
		return
	}
	set.AddGTIDWithTag(t.origin, t.tag, t.number)
}
