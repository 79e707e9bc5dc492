package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/unstale/unstale/internal/gormwrite/sqltext"
)

// Facts are what a write to a table sets off. They do not change once they have been read.
type Facts struct {
	// Home is the connection's database. Database and Table are the table's name, without quotes.
	Home, Database, Table string
	// ViewOf lists the tables that a view's definition names. It is empty for a table.
	ViewOf []sqltext.Name
	// IsHiddenView is true of a view whose definition the user may not see.
	IsHiddenView bool
	// HasUpdateTrigger is true if an update may set any column.
	// MySQL tells that only to a user with the TRIGGER right.
	HasUpdateTrigger bool
	// Links are the foreign keys that refer to the table, and change their own rows.
	Links []Link
}

// addedSince returns the facts with only the foreign keys and the trigger that older ones lack, or nil if there are none.
func (f *Facts) addedSince(old *Facts) *Facts {
	added := *f
	added.HasUpdateTrigger = f.HasUpdateTrigger && !old.HasUpdateTrigger
	added.Links = slices.DeleteFunc(slices.Clone(f.Links), func(link Link) bool {
		return slices.ContainsFunc(old.Links, func(other Link) bool { return reflect.DeepEqual(link, other) })
	})
	if !added.HasUpdateTrigger && len(added.Links) == 0 {
		return nil
	}
	return &added
}

// An Action is what a foreign key does to its rows when their parent changes.
type Action int

// The actions.
const (
	Nothing Action = iota
	Cascade
	// Reset is SET NULL or SET DEFAULT.
	Reset
)

// A Link is a foreign key.
type Link struct {
	Name  string
	Child sqltext.Name
	// Columns are the child's, and Parents those that they refer to. Both are in lower case.
	Columns, Parents   []string
	OnDelete, OnUpdate Action
}

// Each query gives a row for each column of each foreign key, or one row with NULL in their place.
const (
	mysqlFacts = `SELECT COALESCE(DATABASE(), ''),
		(SELECT VIEW_DEFINITION FROM information_schema.VIEWS
			WHERE TABLE_SCHEMA = COALESCE(?, DATABASE()) AND TABLE_NAME = ?),
		(SELECT COUNT(*) FROM information_schema.TRIGGERS
			WHERE EVENT_OBJECT_SCHEMA = COALESCE(?, DATABASE()) AND EVENT_OBJECT_TABLE = ?
			AND EVENT_MANIPULATION = 'UPDATE' AND ACTION_TIMING = 'BEFORE'),
		r.CONSTRAINT_SCHEMA, r.TABLE_NAME, r.CONSTRAINT_NAME, r.DELETE_RULE, r.UPDATE_RULE,
		k.COLUMN_NAME, k.REFERENCED_COLUMN_NAME
		FROM (SELECT 1) one
		LEFT JOIN information_schema.REFERENTIAL_CONSTRAINTS r
			ON r.UNIQUE_CONSTRAINT_SCHEMA = COALESCE(?, DATABASE()) AND r.REFERENCED_TABLE_NAME = ?
		LEFT JOIN information_schema.KEY_COLUMN_USAGE k
			ON k.TABLE_SCHEMA = r.CONSTRAINT_SCHEMA AND k.TABLE_NAME = r.TABLE_NAME
			AND k.CONSTRAINT_NAME = r.CONSTRAINT_NAME AND k.REFERENCED_COLUMN_NAME IS NOT NULL
		ORDER BY r.CONSTRAINT_SCHEMA, r.TABLE_NAME, r.CONSTRAINT_NAME, k.ORDINAL_POSITION`

	sqliteFacts = `SELECT 'main', NULL,
		(SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE),
		'main', l.child, l.id, l.on_delete, l.on_update, l."from",
		coalesce(l."to", (SELECT name FROM pragma_table_info(l."table") WHERE pk = l.seq + 1))
		FROM (SELECT 1) LEFT JOIN (
			SELECT m.name AS child, f.* FROM sqlite_master m, pragma_foreign_key_list(m.name) f
			WHERE m.type = 'table' AND f."table" = ? COLLATE NOCASE
		) l ORDER BY l.child, l.id, l.seq`
)

func readFacts(ctx context.Context, db Querier, dialect sqltext.Dialect, name sqltext.Name) (*Facts, error) {
	f := &Facts{Table: name.Table()}
	database := sql.NullString{String: name.Database(), Valid: name.Database() != ""}
	query := sqltext.Snippet{Text: mysqlFacts, Args: []any{database, f.Table, database, f.Table, database, f.Table}}
	if dialect == sqltext.SQLite {
		query = sqltext.Snippet{Text: sqliteFacts, Args: []any{f.Table, f.Table}}
	}
	var view sql.NullString
	var triggers int
	err := EachRow(ctx, db, query, func(rows *sql.Rows) error {
		var c linkColumn
		err := rows.Scan(&f.Home, &view, &triggers,
			&c.database, &c.child, &c.name, &c.onDelete, &c.onUpdate, &c.column, &c.parent)
		f.addLinkColumn(c)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("outbox: look up the foreign keys to %s: %w", name, err)
	}
	f.Database = cmp.Or(name.Database(), f.Home)
	f.HasUpdateTrigger = triggers > 0
	f.IsHiddenView = view.Valid && view.String == ""
	f.ViewOf = tablesOfView(view.String, f.Home)
	return f, nil
}

// A linkColumn is one column of a foreign key.
type linkColumn struct {
	database, child, name sql.NullString
	onDelete, onUpdate    sql.NullString
	column, parent        sql.NullString
}

func (f *Facts) addLinkColumn(c linkColumn) {
	link := Link{
		Name:     c.name.String,
		Child:    nameIn(f.Home, c.database.String, c.child.String),
		OnDelete: parseAction(c.onDelete.String),
		OnUpdate: parseAction(c.onUpdate.String),
	}
	if !c.column.Valid || link.OnDelete == Nothing && link.OnUpdate == Nothing {
		return
	}
	if len(f.Links) == 0 || f.Links[len(f.Links)-1].ID() != link.ID() {
		f.Links = append(f.Links, link)
	}
	last := &f.Links[len(f.Links)-1]
	last.Columns = append(last.Columns, strings.ToLower(c.column.String))
	last.Parents = append(last.Parents, strings.ToLower(c.parent.String))
}

// ID is the same for the same foreign key.
func (l Link) ID() string { return l.Child.String() + l.Name }

func parseAction(rule string) Action {
	switch rule {
	case "CASCADE":
		return Cascade
	case "SET NULL", "SET DEFAULT":
		return Reset
	default:
		return Nothing
	}
}

// tablesOfView finds the tables of a view's outer query. MySQL spells each with its database.
func tablesOfView(definition, home string) []sqltext.Name {
	tokens := sqltext.MySQL.Tokens(sqltext.Raw(definition))
	if !sqltext.Has(tokens, "FROM") {
		return nil
	}
	tokens = tokens[sqltext.Seek(tokens, "FROM")+1:]
	tokens = tokens[:sqltext.Seek(tokens, "WHERE", "ORDER")]
	var names []sqltext.Name
	for _, name := range sqltext.MySQL.Joined(tokens) {
		names = append(names, nameIn(home, name.Database(), name.Table()))
	}
	return names
}
