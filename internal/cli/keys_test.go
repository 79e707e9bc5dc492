package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/unstale/unstale/event"
)

func readKeys(t *testing.T, from io.Reader, null bool) (keys []string, done int, err error) {
	t.Helper()
	in := keyReader{name: "keys.txt", from: from, null: null, send: func(batch []string) error {
		keys = append(keys, batch...)
		return nil
	}}
	err = in.run(t.Context())
	return keys, in.done, err
}

func TestKeyFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := []string{"user:1", "café 東京", "#a*", strings.Repeat("k", event.MaxKeyBytes)}
	windows := strings.Join(want, "\r\n") + "\r\n"
	files := []string{strings.Join(want, "\n"), "\ufeff" + windows, "\n \t\n" + strings.Join(want, "\n\r\n") + "\n\n"}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		files = append(files, wide)
	}
	for i, file := range files {
		if got, _, err := readKeys(t, iotest.HalfReader(strings.NewReader(file)), false); err != nil || !slices.Equal(got, want) {
			t.Errorf("file %d: got %.20q, %v", i, got, err)
		}
	}
}

func TestKeysKeepTheirBytes(t *testing.T) {
	for end, want := range map[string][]string{"\x00": {"\ufeffa", " b\r\n", "\xff\xfe"}, "\n": {"caf\xe9", "a\x1b\tb"}} {
		if got, _, err := readKeys(t, strings.NewReader(strings.Join(want, end)+end), end == "\x00"); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestBadLineIsNamedAndOnlyTheLinesBeforeItAreSent(t *testing.T) {
	for _, bad := range []string{"b ", "\tb", "\ufeffb", "b\rc", "b\x00c", strings.Repeat("k", event.MaxKeyBytes+1), strings.Repeat(" ", 3*event.MaxKeyBytes)} {
		got, done, err := readKeys(t, strings.NewReader("a\n\n"+bad+"\nz\n"), false)
		if err == nil || !strings.Contains(err.Error(), "keys.txt, line 3: ") || done != 2 || !slices.Equal(got, []string{"a"}) {
			t.Errorf("%.20q: sent %q up to line %d, %v", bad, got, done, err)
		}
	}
}

func TestLineCutShortByAReadErrorIsNotSent(t *testing.T) {
	broken := errors.New("broken")
	got, done, err := readKeys(t, io.MultiReader(strings.NewReader("shop:a:\nshop:"), iotest.ErrReader(broken)), false)
	if !errors.Is(err, broken) || done != 1 || !slices.Equal(got, []string{"shop:a:"}) {
		t.Errorf("sent %q up to line %d, %v", got, done, err)
	}
}

func TestLongInputGoesInLargeBoundedBatches(t *testing.T) {
	const line, lines = "shop:user:12345\n", 300_000
	var batches, total int
	in := keyReader{from: strings.NewReader(strings.Repeat(line, lines)), send: func(keys []string) error {
		if batches, total = batches+1, total+len(keys); len(keys) > readBytes/len(line)+1 {
			t.Errorf("a batch has %d keys", len(keys))
		}
		return nil
	}}
	if err := in.run(t.Context()); err != nil || total != lines || batches != 5 {
		t.Errorf("sent %d keys in %d batches, %v", total, batches, err)
	}
}

func TestOpenPipeIsSentWithoutWaitingAndCanBeInterrupted(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	go func() { _, _ = io.WriteString(w, "user:1\nuser:") }()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var got []string
	in := keyReader{from: r, send: func(keys []string) error {
		got = append(got, keys...)
		interrupt()
		return nil
	}}
	if err := in.run(ctx); !errors.Is(err, context.Canceled) || !slices.Equal(got, []string{"user:1"}) {
		t.Errorf("sent %q, %v", got, err)
	}
}
