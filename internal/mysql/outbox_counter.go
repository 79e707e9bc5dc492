package mysql

import (
	"context"
	"regexp"
	"strconv"
)

var counterOption = regexp.MustCompile(`AUTO_INCREMENT=(\d+)`)

// nextID returns a table's AUTO_INCREMENT counter, or 0 if the server does not show it.
// It does not ask information_schema, whose answer may be a day old.
func (db *DB) nextID(ctx context.Context, table string) (uint64, error) {
	var name, definition string
	err := db.pool.QueryRowContext(ctx, "SHOW CREATE TABLE "+table).Scan(&name, &definition)
	if err != nil && Number(err) == 0 { // a refusal only costs speed
		return 0, db.explain(err)
	}
	option := counterOption.FindStringSubmatch(definition)
	if option == nil {
		return 0, nil
	}
	return strconv.ParseUint(option[1], 10, 64)
}
