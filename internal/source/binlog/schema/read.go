package schema

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// namesAtOnce bounds the tables in one query.
const namesAtOnce = 1000

// Each query's rows begin with the table's name. In the place of ?? come the names.
const (
	selectOptions = "SELECT table_name, table_type, engine, table_collation FROM information_schema.tables " +
		"WHERE table_schema = ? AND table_name IN (??)"
	selectColumns = "SELECT table_name, column_name, data_type, column_type, collation_name, " +
		"is_nullable, extra, generation_expression FROM information_schema.columns " +
		"WHERE table_schema = ? AND table_name IN (??) ORDER BY ordinal_position"
	selectUnique = "SELECT table_name, seq_in_index, column_name FROM information_schema.statistics " +
		"WHERE table_schema = ? AND table_name IN (??) AND non_unique = 0 " +
		"ORDER BY table_name, index_name, seq_in_index"
	selectKeyColumns = "SELECT table_name, constraint_name, column_name, " +
		"referenced_table_schema, referenced_table_name, referenced_column_name FROM information_schema.key_column_usage " +
		"WHERE table_schema = ? AND table_name IN (??) AND referenced_table_name IS NOT NULL ORDER BY ordinal_position"
	selectKeyActions = "SELECT table_name, constraint_name, update_rule, delete_rule " +
		"FROM information_schema.referential_constraints WHERE constraint_schema = ? AND table_name IN (??)"
)

// Read returns today's definitions of some tables. It leaves out views, and what the user cannot see.
func Read(ctx context.Context, db Server, names []Name) (all []*Table, err error) {
	byDatabase := map[string][]string{}
	for _, name := range names {
		byDatabase[name.Database] = append(byDatabase[name.Database], name.Table)
	}
	for _, database := range slices.Sorted(maps.Keys(byDatabase)) {
		slices.Sort(byDatabase[database])
		for some := range slices.Chunk(slices.Compact(byDatabase[database]), namesAtOnce) {
			tables, err := readIn(ctx, db, database, some)
			if err != nil {
				return nil, err
			}
			all = append(all, tables...)
		}
	}
	return all, nil
}

func readIn(ctx context.Context, db Server, database string, names []string) ([]*Table, error) {
	args := []any{database}
	for _, name := range names {
		args = append(args, name)
	}
	ask := func(query string) ([][]string, error) {
		return db.Texts(ctx, strings.Replace(query, "??", "?"+strings.Repeat(",?", len(names)-1), 1), args...)
	}

	rows, err := ask(selectOptions)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	tables := map[string]*Table{}
	for _, row := range rows {
		if !strings.Contains(row[1], "VIEW") {
			tables[row[0]] = newTable(database, row)
		}
	}
	for _, part := range []struct {
		query string
		add   func(*Table, []string)
	}{
		{selectColumns, (*Table).addColumn},
		{selectUnique, (*Table).addUniqueColumn},
		{selectKeyColumns, (*Table).addKeyColumn},
		{selectKeyActions, (*Table).addKeyActions},
	} {
		rows, err := ask(part.query)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if t := tables[row[0]]; t != nil {
				part.add(t, row)
			}
		}
	}
	return slices.Collect(maps.Values(tables)), nil
}

// hiddenRowEnd is the name of [Table.RowEnd] unless the table declares the column.
// Rows then have it second after those that are declared.
const hiddenRowEnd = "row_end"

func newTable(database string, row []string) *Table {
	t := &Table{
		Name:      Name{database, row[0]},
		Engine:    strings.ToLower(row[2]),
		Charset:   CharsetOf(row[3]),
		Collation: row[3],
	}
	if row[1] == "SYSTEM VERSIONED" {
		t.RowEnd = hiddenRowEnd
	}
	return t
}

func (t *Table) addColumn(row []string) {
	nullable, extra, expression := row[5], row[6], row[7]
	c := Column{
		Name:          row[1],
		DataType:      row[2],
		ColumnType:    row[3],
		Charset:       CharsetOf(row[4]),
		Collation:     row[4],
		NotNull:       nullable == "NO",
		AutoIncrement: strings.Contains(extra, "auto_increment"),
		Generated:     expression != "",
	}
	c.parseType()
	t.Columns = append(t.Columns, c)
	if expression == "ROW END" {
		t.RowEnd = c.Name
	}
}

func (t *Table) addUniqueColumn(row []string) {
	if row[1] == "1" || len(t.Unique) == 0 {
		t.Unique = append(t.Unique, nil)
	}
	last := &t.Unique[len(t.Unique)-1]
	*last = append(*last, strings.ToLower(row[2]))
}
