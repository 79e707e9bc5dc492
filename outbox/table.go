package outbox

import (
	"slices"
	"strings"
)

// A table is what the database, not the model's tags, says of one.
type table struct {
	name    string             // as statements spell it
	columns map[string]*column // by lower-case name
	unique  []index            // the primary key first
	key     index              // identifies a row
	auto    *column            // numbered by the database; may be nil
	// replaces is whether a constraint of an SQLite table settles conflicts itself.
	replaces bool
}

type column struct {
	name     string // quoted
	kind     string // MySQL's type, such as varchar
	size     string // such as (10,2), or empty
	initial  string // the default or the generating expression, if any
	notNull  bool
	computed bool // a generated column
}

type index struct {
	name  string // quoted; empty where no hint is needed
	parts []part
}

// A part of an index is a column or an expression.
type part struct {
	text   string
	column *column // nil for an expression
	prefix int     // if not 0, only so many characters count
}

func (i index) texts() []string {
	texts := make([]string, len(i.parts))
	for n, p := range i.parts {
		texts[n] = p.text
	}
	return texts
}

// plain reports whether the index is of whole columns that statements fill.
func (i index) plain() bool {
	return !slices.ContainsFunc(i.parts, func(p part) bool { return p.column == nil || p.column.computed || p.prefix > 0 })
}

// describe reads the table's definition afresh.
func (w *write) describe(s *statement) error {
	t := &table{name: s.target(), columns: map[string]*column{}}
	read := w.describeMySQL
	if w.dialect == sqlite {
		read = w.describeSQLite
	}
	if err := read(t, s); err != nil {
		return err
	}
	if t.key.parts == nil {
		i := slices.IndexFunc(t.unique, func(i index) bool {
			return !slices.ContainsFunc(i.parts, func(p part) bool { return p.column == nil || !p.column.notNull })
		})
		if i < 0 {
			return unknown("%s has no primary key; add one", t.name)
		}
		t.key = t.unique[i]
	}
	w.table = t
	if w.dialect == mysql { // SQLite is a call away, and has no other way to notice a new index
		w.tables.Store(t.name, t)
	}
	return nil
}

// literal is an expression that spells value, of the column's type, as an SQL
// literal. The server does the spelling, so no driver setting can alter it.
func (d dialect) literal(c *column, value snippet) snippet {
	if d == sqlite {
		return value.within("quote(", ")")
	}
	switch c.kind {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return value.within("CONCAT(CAST(", " AS DECIMAL(20)))") // adding 0 to text would round it to a double
	case "decimal", "bit", "year":
		return c.cast(value).within("CONCAT((", ")+0)")
	case "float", "double":
		return value.within("CONCAT((", ")+0e0)")
	case "date", "datetime", "timestamp", "time":
		return c.cast(value).within("CONCAT('''',", ",'''')")
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return c.cast(value).within("CONCAT('X''',HEX(CONCAT(", ")),'''')")
	}
	return value.within("CONCAT('_utf8mb4 X''',HEX(CONVERT(", " USING utf8mb4)),'''')")
}

// cast rounds or pads a value as storing it would.
func (c *column) cast(value snippet) snippet {
	switch c.kind {
	case "date", "datetime", "timestamp", "time", "decimal", "binary":
		return value.within("CAST(", " AS "+strings.Replace(c.kind, "timestamp", "datetime", 1)+c.size+")")
	}
	return value
}

// id is an expression for a row's identity: the literals of its key. Columns
// that are in assigned take the values there.
func (w *write) id(assigned map[*column]snippet) snippet {
	var literals []snippet
	for _, p := range w.table.key.parts {
		value, ok := assigned[p.column]
		if !ok {
			value = raw(p.column.name)
		}
		literals = append(literals, w.literal(p.column, value))
	}
	switch {
	case len(literals) == 1:
		return literals[0]
	case w.dialect == sqlite:
		return join("||','||", literals).within("'('||", "||')'")
	}
	return join(",',',", literals).within("CONCAT('(',", ",')')")
}
