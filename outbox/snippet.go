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
