package outbox

import (
	"slices"
	"strings"
)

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
