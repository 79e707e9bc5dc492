package outbox

import (
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"
)

// A dialect is a GORM dialector's name.
type dialect string

const (
	mysql  dialect = "mysql"
	sqlite dialect = "sqlite"
)

// A snippet is a piece of SQL with the values of its placeholders.
type snippet struct {
	space string // the white space and comments before text
	text  string
	args  []any
}

func raw(text string) snippet { return snippet{text: text} }

func cat(parts ...snippet) snippet { return join("", parts) }

func join(separator string, parts []snippet) snippet {
	if len(parts) == 1 {
		return parts[0]
	}
	var (
		out  snippet
		text strings.Builder
		size int
	)
	for _, part := range parts {
		size += len(separator) + len(part.space) + len(part.text)
	}
	text.Grow(size)
	for i, part := range parts {
		if i == 0 {
			out.space = part.space
		} else {
			text.WriteString(separator)
			text.WriteString(part.space)
		}
		text.WriteString(part.text)
		out.args = append(out.args, part.args...)
	}
	out.text = text.String()
	return out
}

func (s snippet) within(before, after string) snippet {
	return snippet{s.space, before + s.text + after, s.args}
}

func (s snippet) after(text string) snippet { return cat(raw(text), s) }

func (s snippet) is(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(s.text, word) })
}

func (s snippet) isGroup() bool {
	return strings.HasPrefix(s.text, "(") && strings.HasSuffix(s.text, ")")
}

// inside is a group without its parentheses.
func (s snippet) inside() snippet { return snippet{text: s.text[1 : len(s.text)-1], args: s.args} }

// name is an identifier without its quotes, in lower case.
func (s snippet) name() string {
	name := s.text
	if len(name) > 1 && (name[0] == '`' || name[0] == '"') {
		quote := name[:1]
		name = strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	}
	return strings.ToLower(name)
}

// value is what a lone placeholder stands for, as the driver would see it.
func (s snippet) value() (driver.Value, bool) {
	if s.text != "?" || len(s.args) != 1 {
		return nil, false
	}
	v, err := driver.DefaultParameterConverter.ConvertValue(s.args[0])
	return v, err == nil
}

// inlined replaces the placeholders if all stand for integers or, with texts, for
// text that needs no escape in any SQL mode. That saves the round trip of a prepare.
// Text is not safe in any expression: arithmetic rounds a literal, but not a parameter.
func (s snippet) inlined(texts bool) snippet {
	if len(s.args) == 0 || strings.Count(s.text, "?") != len(s.args) {
		return s
	}
	var text strings.Builder
	rest := s.text
	for i := range s.args {
		var before string
		before, rest, _ = strings.Cut(rest, "?")
		text.WriteString(before)
		v, _ := snippet{text: "?", args: s.args[i : i+1]}.value()
		switch v := v.(type) {
		case int64:
			text.WriteString(" " + strconv.FormatInt(v, 10) + " ")
		case string:
			if !texts || strings.ContainsFunc(v, func(r rune) bool { return r < ' ' || r > '~' || r == '\'' || r == '\\' }) {
				return s
			}
			text.WriteString(" '" + v + "' ")
		default:
			return s
		}
	}
	return raw(text.String() + rest)
}

// terms splits s into words, quoted texts, signs and parenthesised groups. The
// last term is empty, and holds any closing comment.
func (d dialect) terms(s snippet) []snippet {
	var terms []snippet
	for text, args := s.text, s.args; ; {
		start := d.blank(text)
		if start == len(text) {
			return append(terms, snippet{space: text, args: args})
		}
		length, marks := d.term(text[start:])
		marks = min(marks, len(args))
		terms = append(terms, snippet{text[:start], text[start : start+length], args[:marks:marks]})
		text, args = text[start+length:], args[marks:]
	}
}

// term measures the first term of s, and counts its placeholders.
func (d dialect) term(s string) (length, marks int) {
	switch first := s[0]; first {
	case '?':
		return 1, 1
	case '\'', '"', '`':
		for i := 1; i < len(s); i++ {
			switch {
			case s[i] == '\\' && d == mysql && first != '`', s[i] == first && i+1 < len(s) && s[i+1] == first:
				i++
			case s[i] == first:
				return i + 1, 0
			}
		}
		return len(s), 0
	case '(':
		for length = 1; ; {
			if length += d.blank(s[length:]); length == len(s) {
				return length, marks
			}
			if s[length] == ')' {
				return length + 1, marks
			}
			n, m := d.term(s[length:])
			length, marks = length+n, marks+m
		}
	}
	for length < len(s) && inWord(s[length]) {
		length++
	}
	return max(length, 1), 0
}

func inWord(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || c == '@' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// blank measures the white space and comments at the start of s.
func (d dialect) blank(s string) int {
	rest := s
	for rest != "" {
		switch {
		case rest[0] <= ' ':
			rest = rest[1:]
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest[2:], "*/")
		case strings.HasPrefix(rest, "--") && (d != mysql || len(rest) == 2 || rest[2] <= ' '), rest[0] == '#' && d == mysql:
			_, rest, _ = strings.Cut(rest, "\n")
		default:
			return len(s) - len(rest)
		}
	}
	return len(s)
}

// seek returns the position of the first of some keywords, or else of the last term.
func seek(terms []snippet, keywords ...string) int {
	for i, term := range terms {
		if term.is(keywords...) && (i == 0 || terms[i-1].text != ".") {
			return i
		}
	}
	return len(terms) - 1
}

func has(terms []snippet, keywords ...string) bool {
	return len(terms) > 0 && terms[seek(terms, keywords...)].is(keywords...)
}

// items splits a list at its commas.
func items(terms []snippet) [][]snippet {
	var list [][]snippet
	for len(terms) > 0 && terms[0].text != "" {
		end := slices.IndexFunc(terms, func(term snippet) bool { return term.text == "," || term.text == "" })
		if end < 0 {
			return append(list, terms)
		}
		list, terms = append(list, terms[:end:end]), terms[end+1:]
	}
	return list
}
