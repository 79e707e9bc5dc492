package mysql

import (
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/unstale/unstale/internal/base/tlserror"
	"github.com/unstale/unstale/setup"
)

// MySQL's error numbers.
const (
	errDatabaseDenied    = 1044
	errAccessDenied      = 1045
	errNoDatabase        = 1049
	errShutdown          = 1053
	errNoColumn          = 1054
	errTableDenied       = 1142
	errNoTable           = 1146
	errLockWait          = 1205
	errDeadlock          = 1213
	errInterrupted       = 1317 // by KILL QUERY
	errTooManyStatements = 1461 // more than max_prepared_stmt_count, which all of a server's clients share
	errStatementFormat   = 1665
	errTookTooLong       = 3024 // for max_execution_time
	errInsecure          = 3159
	errSilentTooLong     = 4031 // for wait_timeout
)

// Number is that of the MySQL error in err, or 0.
func Number(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

// explain names the database in err. The result is a [setup.Error] if err comes of a wrong set-up.
func (db *DB) explain(err error) error {
	if err == nil {
		return nil
	}
	named := fmt.Errorf("MySQL %s: %w", db, err)
	if fix := fixFor(err); fix != "" {
		return &setup.Error{Cause: named, Fix: fix}
	}
	if errors.Is(err, mysql.ErrInvalidConn) {
		return fmt.Errorf("%w: it broke, or the server was silent for too long", named)
	}
	return named
}

// fixFor says how to cure an error that comes of a wrong set-up, and is empty for any other.
func fixFor(err error) string {
	switch Number(err) {
	case errAccessDenied:
		return "check the user and password, and whether the account requires TLS or a client certificate"
	case errInsecure:
		return "turn on TLS for MySQL"
	case errStatementFormat:
		return "set binlog_format=ROW, or MIXED if there are no binlog rules"
	case errNoDatabase:
		return "create the database, or correct its name in the DSN"
	case errDatabaseDenied, errTableDenied:
		return "grant what `unstale migrate --print sql` lists; migrate itself also needs CREATE"
	case errNoTable:
		return "run `unstale migrate` to create it"
	case errNoColumn:
		return "the table is not the one that `unstale migrate` creates; rename it and migrate again"
	}
	if errors.Is(err, mysql.ErrNoTLS) {
		return "turn on TLS on the server"
	}
	return tlserror.Fix(err)
}

// isLockConflict reports whether a statement lost to another transaction, and may simply be run again.
func isLockConflict(err error) bool {
	number := Number(err)
	return number == errDeadlock || number == errLockWait
}
