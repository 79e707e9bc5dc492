package sqltext

import (
	"regexp"
	"strconv"
	"strings"
)

// InlineIntegers replaces the placeholders with literals if all stand for
// integers. That saves the round trip of a prepare. Otherwise it returns s.
func (s Snippet) InlineIntegers() Snippet { return s.inline(false) }

// InlineIntegersAndText also inlines text that needs no escape in any SQL mode.
//
// It is not safe for just any expression: in arithmetic, MySQL rounds a text
// literal but not a parameter.
func (s Snippet) InlineIntegersAndText() Snippet { return s.inline(true) }

func (s Snippet) inline(textToo bool) Snippet {
	// If the counts differ, some question mark is in a string or a comment.
	if len(s.Args) == 0 || strings.Count(s.Text, "?") != len(s.Args) {
		return s
	}
	var text strings.Builder
	rest := s.Text
	for i := range s.Args {
		before, after, _ := strings.Cut(rest, "?")
		text.WriteString(before)
		rest = after

		value, _ := Snippet{Text: "?", Args: s.Args[i : i+1]}.Value()
		switch value := value.(type) {
		case int64:
			text.WriteString(" " + strconv.FormatInt(value, 10) + " ")
		case string:
			if !textToo || strings.ContainsFunc(value, needsEscape) {
				return s
			}
			text.WriteString(" '" + value + "' ")
		default:
			return s
		}
	}
	if needsParameters(s.Text) {
		return s
	}
	return Raw(text.String() + rest)
}

var (
	commentMarks = strings.NewReplacer("/*", " ", "*/", " ")
	// MySQL computes with two parameters in floating point, and with two literals in integers.
	leftOperand = regexp.MustCompile(`\?[\s)]*[-+*%]`)
	// A number after ORDER BY or GROUP BY names a column. That is not so after LIMIT.
	afterBy = regexp.MustCompile(`(?s)(order|group|partition)\s+by\b.*\?`)
	limit   = regexp.MustCompile(`limit\s*\?`)
)

// needsParameters reports whether literals in place of the parameters could change what a text means.
func needsParameters(text string) bool {
	text = commentMarks.Replace(strings.ToLower(text))
	text = limit.ReplaceAllString(text, " ")
	divides := strings.Contains(text, "/")                             // a quotient of literals has fewer digits
	sorts := strings.Contains(text, "by") && afterBy.MatchString(text) // the first test is far quicker
	return divides || sorts || leftOperand.MatchString(text)
}

func needsEscape(r rune) bool {
	printableASCII := ' ' <= r && r <= '~'
	return !printableASCII || r == '\'' || r == '\\'
}
