package outbox

import (
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// describeMySQL uses SHOW CREATE TABLE, which has defaults and expressions as
// SQL and, unlike information_schema, does not start the transaction's snapshot.
func (w *write) describeMySQL(t *table, _ *statement) error {
	var name, definition string
	err := w.each(raw("SHOW CREATE TABLE "+t.name), func(rows *sql.Rows) error {
		if rows.Scan(&name, &definition) != nil {
			return unknown("%s is a view; write to its table", t.name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, line := range w.firstList(w.terms(raw(definition))) {
		switch {
		case line[0].is("PRIMARY"):
			t.addIndex("`PRIMARY`", w.firstList(line))
		case line[0].is("UNIQUE"):
			t.addIndex(line[2].text, w.firstList(line))
		case !line[0].is("KEY", "FULLTEXT", "SPATIAL", "CONSTRAINT"):
			t.addColumn(line)
		}
	}
	return nil
}

// firstList returns the items of the first group among terms.
func (d dialect) firstList(terms []snippet) [][]snippet {
	for _, term := range terms {
		if term.isGroup() {
			return items(d.terms(term.inside()))
		}
	}
	return nil
}

func (t *table) addColumn(line []snippet) {
	c := &column{name: line[0].text, kind: line[1].name()}
	t.columns[line[0].name()] = c
	line = append(line, snippet{}, snippet{})
	if line[2].isGroup() {
		c.size = line[2].text
	}
	for i := 2; line[i].text != ""; i++ {
		switch next := line[i+1]; {
		case line[i].is("NOT") && next.is("NULL"):
			c.notNull = true
		case line[i].is("AUTO_INCREMENT"):
			t.auto = c
		case line[i].is("DEFAULT", "AS"):
			c.initial, c.computed = next.text, line[i].is("AS")
			if line[i+2].space == "" { // such as b'1' and CURRENT_TIMESTAMP(3)
				c.initial += line[i+2].text
			}
		}
	}
}

func (t *table) addIndex(name string, parts [][]snippet) {
	i := index{name: name}
	for _, terms := range parts {
		if strings.HasSuffix(terms[0].text, " array))") {
			return // a multi-valued index cannot be searched by equality
		}
		p := part{text: terms[0].text, column: t.columns[terms[0].name()]}
		if len(terms) > 1 && terms[1].isGroup() {
			p.prefix, _ = strconv.Atoi(terms[1].inside().text)
		}
		i.parts = append(i.parts, p)
	}
	t.unique = append(t.unique, i)
}

func (w *write) describeSQLite(t *table, s *statement) error {
	name, database := s.name[len(s.name)-1].name(), any(nil)
	master := "sqlite_master"
	if len(s.name) > 1 {
		database, master = s.name[0].name(), s.name[0].text+"."+master
	}
	var (
		primary          []*column
		noRowID, integer bool
	)
	err := w.each(snippet{text: `SELECT name, type, coalesce(dflt_value, ''), "notnull", pk, hidden,
		coalesce((SELECT upper(sql) FROM ` + master + ` WHERE type = 'table' AND lower(name) = ?), '')
		FROM pragma_table_xinfo(?, ?)`, args: []any{name, name, database}}, func(rows *sql.Rows) error {
		var (
			c                        column
			pk, hidden               int
			plain, kind, declaration string
		)
		if err := rows.Scan(&plain, &kind, &c.initial, &c.notNull, &pk, &hidden, &declaration); err != nil {
			return err
		}
		c.name = "`" + strings.ReplaceAll(plain, "`", "``") + "`"
		t.columns[strings.ToLower(plain)], c.computed = &c, hidden > 0
		if pk > 0 {
			primary, integer = append(primary, &c), strings.EqualFold(kind, "integer")
		}
		noRowID, t.replaces = has(w.terms(raw(declaration)), "WITHOUT"), strings.Contains(declaration, "CONFLICT")
		return nil
	})
	if err != nil {
		return err
	}
	if len(t.columns) == 0 {
		return fmt.Errorf("no such table: %s", t.name)
	}
	if !noRowID {
		t.auto = &column{name: "_rowid_"}
		if len(primary) == 1 && integer {
			t.auto = primary[0]
		}
		t.key = index{parts: []part{{text: t.auto.name, column: t.auto}}}
		t.unique = []index{t.key}
	}
	last := ""
	return w.each(snippet{text: `SELECT l.name, coalesce(x.name, ''), x.coll
		FROM pragma_index_list(?, ?) l, pragma_index_xinfo(l.name, ?) x
		WHERE l."unique" AND x.key ORDER BY l.origin <> 'pk', l.name, x.seqno`, args: []any{name, database, database}}, func(rows *sql.Rows) error {
		var indexName, columnName, collation string
		if err := rows.Scan(&indexName, &columnName, &collation); err != nil {
			return err
		}
		if indexName != last {
			last, t.unique = indexName, append(t.unique, index{})
		}
		// SQLite does not tell an expression, and leaving it out only widens the search.
		if c, i := t.columns[strings.ToLower(columnName)], &t.unique[len(t.unique)-1]; c != nil && !c.computed {
			i.parts = append(i.parts, part{text: c.name + " COLLATE " + strconv.Quote(collation), column: c})
		}
		return nil
	})
}
