package outbox

import (
	"database/sql"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// random matches expressions whose value cannot be had again, nor collide.
var random = regexp.MustCompile(`(?i)\b(uuid|uuid_short|rand|random\w*)\s*\(`)

// A tuple is the values of one row of an INSERT.
type tuple []snippet

// An insertion is an INSERT or REPLACE with a list of values.
type insertion struct {
	*write
	*statement
	columns  []snippet
	position map[string]int // in a tuple, by the column's lower-case name
	tuples   []tuple
	tail     []snippet // what follows the values

	redescribed bool
	searched    index // the last in which conflicts were sought
	firstID     int64 // the first id that MySQL generated
}

func (w *write) parseInsertion(s *statement) (*insertion, error) {
	in := &insertion{write: w, statement: s, position: map[string]int{}}
	rest := s.rest
	if rest[0].isGroup() {
		for i, name := range w.firstList(rest) {
			in.columns = append(in.columns, cat(name...))
			in.position[name[len(name)-1].name()] = i
		}
		rest = rest[1:]
	}
	if rest[0].is("DEFAULT") && rest[1].is("VALUES") {
		in.tuples, rest = []tuple{nil}, rest[2:]
	}
	for ; rest[0].is("VALUES", ",") && rest[1].isGroup(); rest = rest[2:] {
		var t tuple
		for _, value := range w.firstList(rest) {
			t = append(t, cat(value...))
		}
		if len(t) != len(in.columns) {
			return nil, unknown("it has %d values for %d named columns", len(t), len(in.columns))
		}
		in.tuples = append(in.tuples, t)
	}
	in.tail = rest
	switch {
	case len(in.tuples) == 0:
		return nil, unknown("it has no list of values")
	case len(in.tuples) > w.maxRows:
		return nil, w.tooMany()
	}
	return in, nil
}

// text is the statement for some tuples.
func (in *insertion) text(tuples []tuple, tail ...snippet) snippet {
	rows := make([]snippet, len(tuples))
	for i, t := range tuples {
		rows[i] = join(",", t).within("(", ")")
	}
	return cat(in.start(), join(",", in.columns).within(" (", ") VALUES "), join(",", rows), cat(tail...))
}

// given is the expression that fills a column.
func (in *insertion) given(t tuple, c *column) snippet {
	if i, ok := in.position[raw(c.name).name()]; ok && !t[i].is("DEFAULT") {
		if v, ok := t[i].value(); ok && v == nil {
			return raw("NULL")
		}
		return t[i]
	}
	if c.initial == "" {
		return raw("NULL")
	}
	return in.evaluated(t, c.initial)
}

// evaluated puts a tuple's values in the place of the columns in an expression.
func (in *insertion) evaluated(t tuple, expression string) snippet {
	terms := in.terms(raw(expression))
	for i, term := range terms {
		if c := in.table.columns[term.name()]; term.isGroup() {
			terms[i] = in.evaluated(t, term.inside().text).within("(", ")").after(term.space)
		} else if c != nil && c.name == term.text {
			terms[i] = in.stored(t, c).within("(", ")").after(term.space)
		}
	}
	return cat(terms...)
}

// stored is an expression for what a column will hold.
func (in *insertion) stored(t tuple, c *column) snippet {
	value := in.given(t, c)
	if value.is("NULL") {
		return value
	}
	v, _ := value.value()
	if text, ok := v.(string); ok && (c.kind == "char" || c.kind == "varchar") {
		if size, _ := strconv.Atoi(strings.Trim(c.size, "()")); utf8.RuneCountInString(text) > size {
			text = string([]rune(text)[:size]) // as IGNORE and lax modes do
		}
		if c.kind == "char" {
			text = strings.TrimRight(text, " ")
		}
		value.args = []any{text}
	}
	return c.cast(value)
}

// generated reports whether the database numbers the row.
func (in *insertion) generated(t tuple) bool {
	if in.table.auto == nil {
		return false
	}
	value := in.given(t, in.table.auto)
	v, _ := value.value()
	return value.is("NULL") || in.dialect == mysql && (value.is("0") || v == int64(0) || v == "0" || v == float64(0))
}

// lookups asks for the rows that have the tuples' values in an index.
func (in *insertion) lookups(tuples []tuple, i index) []lookup {
	var lookups []lookup
tuples:
	for _, t := range tuples {
		left, values := i.texts(), make([]snippet, len(i.parts))
		for n, p := range i.parts {
			if p.column == nil {
				values[n] = in.evaluated(t, p.text)
			} else {
				values[n] = in.stored(t, p.column)
			}
			if values[n].is("NULL") || values[n].text != "?" && random.MatchString(values[n].text) {
				continue tuples
			}
			// LEFT needs a scan, so it is kept for values that may fill the prefix.
			v, _ := values[n].value()
			if text, ok := v.(string); p.prefix > 0 && (!ok || len(text) >= p.prefix) {
				length := "," + strconv.Itoa(p.prefix) + ")"
				left[n], values[n] = "LEFT("+p.text+length, values[n].within("LEFT(", length)
			}
		}
		at := slices.IndexFunc(lookups, func(l lookup) bool { return slices.Equal(l.left, left) })
		if at < 0 {
			at, lookups = len(lookups), append(lookups, lookup{index: i.name, left: left})
		}
		value := join(",", values)
		if len(values) > 1 {
			value = value.within("(", ")")
		}
		lookups[at].values = append(lookups[at].values, value)
	}
	return lookups
}

// settleKeys has MySQL compute the primary keys that expressions give, such as
// a default of UUID(), and puts the results in the tuples. There would be no
// way to find those rows afterwards.
func (in *insertion) settleKeys() error {
	for _, p := range in.table.key.parts {
		var selects []snippet
		for i, t := range in.tuples {
			value := in.given(t, p.column)
			if value.text != "?" && value.text[0] != '\'' && !value.is("NULL") && !p.column.computed && !in.generated(t) {
				selects = append(selects, in.literal(p.column, value).within("SELECT "+strconv.Itoa(i)+",IFNULL(", ",'NULL')"))
			}
		}
		if len(selects) == 0 {
			continue
		}
		at := in.include(p.column)
		for chunk := range slices.Chunk(selects, listLength) {
			err := in.each(join(" UNION ALL ", chunk), func(rows *sql.Rows) error {
				var (
					i       int
					literal string
				)
				err := rows.Scan(&i, &literal)
				in.tuples[i][at] = raw(literal)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// with returns a copy of the statement for some tuples, in which a column has other values.
func (in *insertion) with(tuples []tuple, c *column, values []snippet) *insertion {
	out := *in
	out.columns, out.position, out.tuples = slices.Clone(in.columns), maps.Clone(in.position), nil
	for _, t := range tuples {
		out.tuples = append(out.tuples, slices.Clone(t))
	}
	at := out.include(c)
	for i, value := range values {
		out.tuples[i][at] = value
	}
	return &out
}

// include adds a column to the statement if it is not there, and returns its position.
func (in *insertion) include(c *column) int {
	name := raw(c.name).name()
	if _, ok := in.position[name]; !ok {
		in.position[name], in.columns = len(in.columns), append(in.columns, raw(c.name))
		for i, t := range in.tuples {
			in.tuples[i] = append(t, raw("DEFAULT"))
		}
	}
	return in.position[name]
}
