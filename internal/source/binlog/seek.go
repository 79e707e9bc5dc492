package binlog

import (
	"context"
	"errors"
	"slices"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/unstale/unstale/internal/source/binlog/position"
	"github.com/unstale/unstale/internal/source/binlog/wire"
)

// seek returns the position before the first transaction that committed at or after a time, or head if there is none.
func (s Source) seek(ctx context.Context, since time.Time, head Position) (Position, error) {
	if since.After(head.Time) {
		return head, nil
	}
	if head.Kind == position.MariaDB {
		since = since.Truncate(time.Second) // as it logs its commits
	}
	start, err := s.fileAt(ctx, since, head)
	if err != nil {
		return head, err
	}
	finder := seeker{at: start, since: since}
	if err := s.stream(ctx, start, finder.handle); !errors.Is(err, errEnough) {
		return head, err
	}
	if finder.ended {
		return head, nil
	}
	at := finder.at
	if at.Kind == position.MariaDB {
		rows, err := s.DB.Texts(ctx, "SELECT BINLOG_GTID_POS(?, ?)", at.Place.File, at.Place.Offset)
		if err != nil {
			return head, err
		}
		at.GTIDs, err = gomysql.ParseGTIDSet(at.Kind, rows[0][0])
		return at, err
	}
	return at, nil
}

// fileAt returns the start of the newest file that was begun before a time, or else of the oldest. It has no GTIDs.
func (s Source) fileAt(ctx context.Context, since time.Time, head Position) (Position, error) {
	files, err := s.DB.Texts(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return head, err
	}
	start := Position{Kind: head.Kind, Server: head.Server}
	for _, file := range slices.Backward(files) {
		start.Place = position.Place{File: file[0], Offset: wire.FirstOffset}
		err := s.stream(ctx, start, func(e *replication.BinlogEvent) error {
			if e.Header.EventType != replication.FORMAT_DESCRIPTION_EVENT {
				return nil
			}
			start.Time = time.Unix(int64(e.Header.Timestamp), 0)
			return errEnough
		})
		if !errors.Is(err, errEnough) {
			return head, err
		}
		if start.Time.Add(time.Second).Before(since) { // the file's time has whole seconds
			return start, nil
		}
	}
	s.Log.Warn("the server has no older binlog", "from", start.Time.UTC())
	return start, nil
}

// seeker moves at from the start of a file up to the first transaction since a time. It keeps only MySQL's GTIDs.
type seeker struct {
	at    Position
	since time.Time
	// ended is true if the binlog has no such transaction.
	ended bool
}

func (k *seeker) handle(e *replication.BinlogEvent) error {
	h := e.Header
	if isHeartbeat(h.EventType) {
		k.ended = true
		return errEnough
	}
	switch body := e.Event.(type) {
	case *replication.RotateEvent:
		k.at.Place.File = string(body.NextLogName)
	case *replication.GenericEvent:
		if h.EventType == replication.PREVIOUS_GTIDS_EVENT && k.at.Kind == position.MySQL {
			return k.takeGTIDs(body.Data)
		}
		if position.BeginsTransaction(h.EventType) {
			return k.pass(h, body.Data)
		}
	}
	return nil
}

func (k *seeker) takeGTIDs(body []byte) (err error) {
	var previous replication.PreviousGTIDsEvent
	if err := previous.Decode(body); err != nil {
		return err
	}
	k.at.GTIDs, err = gomysql.ParseGTIDSet(k.at.Kind, previous.GTIDSets)
	return err
}

func (k *seeker) pass(h *replication.EventHeader, body []byte) error {
	tx, err := position.ReadTransaction(h, body, k.at.Place.File)
	if err != nil {
		return err
	}
	k.at.Place.Offset = uint64(h.LogPos - h.EventSize)
	if !tx.Time.Before(k.since) {
		return errEnough
	}
	k.at.Pass(tx, k.at.Place)
	return nil
}
