package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/unstale/unstale/internal/gormwrite/sqltext"
	"github.com/unstale/unstale/internal/gormwrite/table"
)

// The reasons for which a table's rows cannot be told apart. Each completes a sentence that begins with its name.
var (
	ErrView  = errors.New("is a view; write to its table")
	ErrNoKey = errors.New("has no primary key, and a column that cannot be compared; add a primary key")
)

// describeMySQL uses SHOW CREATE TABLE, which has defaults and expressions as SQL.
// Unlike information_schema, it does not start the transaction's snapshot.
func describeMySQL(ctx context.Context, db Querier, name sqltext.Name) (*table.Table, error) {
	var shownName, definition string
	err := EachRow(ctx, db, sqltext.Raw("SHOW CREATE TABLE "+name.String()), func(rows *sql.Rows) error {
		if err := rows.Scan(&shownName, &definition); err != nil { // a view's answer has four columns
			return fmt.Errorf("%s %w", name, ErrView)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t, hasKey := table.FromMySQL(name.Quoted(), definition)
	if !hasKey {
		return nil, fmt.Errorf("%s %w", name, ErrNoKey)
	}
	return t, nil
}

func describeSQLite(ctx context.Context, db Querier, name sqltext.Name) (*table.Table, error) {
	columns, declaration, err := sqliteColumns(ctx, db, sqliteNameOf(name))
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 {
		return nil, fmt.Errorf("no such table: %s", name)
	}
	parts, err := sqliteIndexParts(ctx, db, sqliteNameOf(name))
	if err != nil {
		return nil, err
	}
	t, hasKey := table.FromSQLite(name.Quoted(), declaration, columns, parts)
	if !hasKey {
		return nil, fmt.Errorf("%s %w", name, ErrNoKey)
	}
	return t, nil
}

// Tables returns the connection's database, and the tables of every database.
func (c *Catalog) Tables(ctx context.Context, db Querier) (home string, names []sqltext.Name, err error) {
	query := `SELECT COALESCE(DATABASE(), ''), t.TABLE_SCHEMA, t.TABLE_NAME
		FROM (SELECT 1) one LEFT JOIN information_schema.TABLES t ON t.TABLE_TYPE = 'BASE TABLE'`
	if c.Dialect == sqltext.SQLite {
		query = `SELECT 'main', 'main', t.name FROM (SELECT 1) LEFT JOIN sqlite_master t ON t.type = 'table'`
	}
	err = EachRow(ctx, db, sqltext.Raw(query), func(rows *sql.Rows) error {
		var database, name sql.NullString
		if err := rows.Scan(&home, &database, &name); err != nil {
			return err
		}
		if name.Valid {
			names = append(names, nameIn(home, database.String, name.String))
		}
		return nil
	})
	return home, names, err
}

// nameIn spells a table's name as GORM does on a connection to the database home.
func nameIn(home, database, table string) sqltext.Name {
	if database == home {
		database = ""
	}
	return sqltext.NameOf(database, table)
}

// An sqliteName is a table's name as SQLite's pragmas take it.
type sqliteName struct {
	table string
	// database is NULL unless the statement names one.
	database sql.NullString
	// catalog is that database's sqlite_master, as SQL.
	catalog string
}

func sqliteNameOf(n sqltext.Name) sqliteName {
	name := sqliteName{table: n[len(n)-1].Name(), catalog: "sqlite_master"}
	if len(n) > 1 {
		name.database = sql.NullString{String: n[0].Name(), Valid: true}
		name.catalog = n[0].Text + ".sqlite_master"
	}
	return name
}

func sqliteColumns(
	ctx context.Context, db Querier, name sqliteName,
) (columns []table.SQLiteColumn, declaration string, err error) {
	query := sqltext.Snippet{
		Text: `SELECT name, type, coalesce(dflt_value, ''), "notnull", pk, hidden,
		coalesce((SELECT upper(sql) FROM ` + name.catalog + ` WHERE type = 'table' AND lower(name) = ?), '')
		FROM pragma_table_xinfo(?, ?)`,
		Args: []any{name.table, name.table, name.database},
	}
	err = EachRow(ctx, db, query, func(rows *sql.Rows) error {
		var c table.SQLiteColumn
		err := rows.Scan(&c.Name, &c.Type, &c.Default, &c.NotNull, &c.KeyPosition, &c.Hidden, &declaration)
		if err != nil {
			return err
		}
		columns = append(columns, c)
		return nil
	})
	return columns, declaration, err
}

func sqliteIndexParts(ctx context.Context, db Querier, name sqliteName) ([]table.SQLiteIndexPart, error) {
	query := sqltext.Snippet{
		Text: `SELECT l.name, coalesce(x.name, ''), x.coll
		FROM pragma_index_list(?, ?) l, pragma_index_xinfo(l.name, ?) x
		WHERE l."unique" AND x.key ORDER BY l.origin <> 'pk', l.name, x.seqno`,
		Args: []any{name.table, name.database, name.database},
	}
	var parts []table.SQLiteIndexPart
	err := EachRow(ctx, db, query, func(rows *sql.Rows) error {
		var part table.SQLiteIndexPart
		if err := rows.Scan(&part.Index, &part.Column, &part.Collation); err != nil {
			return err
		}
		parts = append(parts, part)
		return nil
	})
	return parts, err
}
