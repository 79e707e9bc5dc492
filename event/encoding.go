package event

import (
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strings"

	// The standard library's first JSON package turns invalid UTF-8 and lone
	// surrogates into U+FFFD, which would delete the wrong key and report success.
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Version is the newest format that [Decode] reads. A value that names no
// version is version 1.
const Version = 1

// MaxValueBytes bounds each value that [Event.Encode] yields: half of what
// Kafka accepts by default.
const MaxValueBytes = 512 << 10

const (
	// splitBytes leaves room for one more key, every byte of it escaped to six.
	splitBytes  = MaxValueBytes - 6*MaxKeyBytes - 4<<10
	maxGapBytes = 512
)

type wire struct {
	Version        int      `json:"version"`
	Keys           []string `json:"keys"`
	KeysBase64     [][]byte `json:"keys_base64"`
	Prefixes       []string `json:"prefixes"`
	PrefixesBase64 [][]byte `json:"prefixes_base64"`
	Gap            string   `json:"gap"`
}

// Decode reads one value. When only some of its keys are invalid, it returns
// the others together with the error, so that they can still be deleted.
func Decode(value []byte) (Event, error) {
	var w wire
	err := json.Unmarshal(value, &w)
	if err != nil {
		// A later format may give the known fields other types.
		var head struct {
			Version int `json:"version"`
		}
		if json.Unmarshal(value, &head) != nil || head.Version <= Version {
			return Event{}, fmt.Errorf(`%w: want JSON such as {"keys":["a"]}: %s`, ErrMalformed, describe(err))
		}
		w.Version = head.Version
	}
	if w.Version > Version {
		return Event{}, fmt.Errorf("%w: got %d, and this release reads up to %d", ErrVersion, w.Version, Version)
	}
	e := Event{Keys: join(w.Keys, w.KeysBase64), Prefixes: join(w.Prefixes, w.PrefixesBase64), Gap: w.Gap}
	if err = e.Validate(); err != nil {
		e.Keys, e.Prefixes = slices.DeleteFunc(e.Keys, invalid), slices.DeleteFunc(e.Prefixes, invalid)
	}
	return e, err
}

func describe(err error) string {
	return strings.TrimPrefix(strings.TrimPrefix(err.Error(), "jsontext: "), "json: ")
}

func join(text []string, binary [][]byte) []string {
	for _, b := range binary {
		text = append(text, string(b))
	}
	return text
}

// Encode yields a valid event as one or more values of at most
// [MaxValueBytes], which together ask for the same.
func (e Event) Encode() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		keys, prefixes := list{name: "keys"}, list{name: "prefixes"}
		gap := e.Gap[:min(len(e.Gap), maxGapBytes)]
		flush := func() bool {
			value := make([]byte, 0, keys.size()+prefixes.size()+len(gap)+80)
			value = prefixes.drain(keys.drain(value))
			if gap != "" {
				value, _ = jsontext.AppendQuote(append(value, `,"gap":`...), gap) // a reason may lose invalid bytes
				gap = ""
			}
			if len(value) == 0 {
				return true
			}
			value[0] = '{'
			return yield(append(value, '}'))
		}
		add := func(to *list, targets []string) bool {
			for _, target := range targets {
				to.add(target)
				if keys.size()+prefixes.size() >= splitBytes && !flush() {
					return false
				}
			}
			return true
		}
		if add(&keys, e.Keys) && add(&prefixes, e.Prefixes) {
			flush()
		}
	}
}

// list gathers the elements of one field, and of its base64 twin for those
// that JSON cannot hold. Every element and field is written after a comma.
type list struct {
	name         string
	text, binary []byte
}

func (l *list) size() int { return len(l.text) + len(l.binary) }

func (l *list) add(target string) {
	if text, err := jsontext.AppendQuote(append(l.text, ','), target); err == nil {
		l.text = text
		return
	}
	l.binary = append(base64.StdEncoding.AppendEncode(append(l.binary, `,"`...), []byte(target)), '"')
}

func (l *list) drain(value []byte) []byte {
	value = appendField(appendField(value, l.name, `":[`, l.text), l.name, `_base64":[`, l.binary)
	l.text, l.binary = l.text[:0], l.binary[:0]
	return value
}

func appendField(value []byte, name, open string, elements []byte) []byte {
	if len(elements) == 0 {
		return value
	}
	value = append(append(append(value, `,"`...), name...), open...)
	return append(append(value, elements[1:]...), ']')
}
