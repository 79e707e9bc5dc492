package outbox

import "strings"

// A statement is an INSERT, REPLACE, UPDATE or DELETE, cut around its table.
type statement struct {
	verb    snippet
	head    []snippet // the verb and its modifiers
	name    []snippet // table, or database . table
	rest    []snippet
	replace bool // it deletes the rows that are in its way
}

func (d dialect) parse(s snippet) (*statement, error) {
	terms := d.terms(s)
	if !terms[0].is("INSERT", "REPLACE", "UPDATE", "DELETE") {
		return nil, unknown("it does not begin with INSERT, REPLACE, UPDATE or DELETE")
	}
	start := 1
	for terms[start].is("INTO", "FROM", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "QUICK", "OR", "REPLACE", "ABORT", "FAIL", "ROLLBACK") {
		start++
	}
	if terms[start].text == "" || terms[start].isGroup() {
		return nil, unknown("it names no table")
	}
	end := start + 1
	if terms[end].text == "." && terms[end+1].text != "" {
		end += 2
	}
	head := terms[:start:start]
	return &statement{verb: terms[0], head: head, name: terms[start:end:end], rest: terms[end:], replace: has(head, "REPLACE")}, nil
}

func (s *statement) inserts() bool { return s.verb.is("INSERT", "REPLACE") }

func (s *statement) target() string { return cat(s.name...).text }

// start is the statement up to the end of the table's name, with any comment before it.
func (s *statement) start() snippet { return cat(raw(""), cat(s.head...), cat(s.name...)) }

// lockSubqueries makes the subqueries of a condition read current rows, as they
// do in a write. In a SELECT, even FOR UPDATE, they would read the
// transaction's snapshot, and rows that the write matches would be left out.
func (d dialect) lockSubqueries(s snippet) snippet {
	if d != mysql || !strings.Contains(strings.ToUpper(s.text), "SELECT") {
		return s
	}
	terms := d.terms(s)
	start := -1 // of a SELECT that has no locking clause so far
	for i, term := range terms {
		switch {
		case term.isGroup():
			terms[i].text = "(" + d.lockSubqueries(term.inside()).text + ")"
		case term.is("SELECT"):
			start = i
		case i > 0 && terms[i-1].is("FOR", "IN") && term.is("UPDATE", "SHARE"):
			start = -1
		case start >= 0 && term.text == "":
			terms[i-1].text += shared
		case start >= 0 && term.is("UNION", "EXCEPT", "INTERSECT"):
			terms[start].text = "(" + terms[start].text
			terms[i-1].text += shared + ")"
			start = -1
		}
	}
	return snippet{s.space, cat(raw(""), cat(terms...)).text, s.args}
}
