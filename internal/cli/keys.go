package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/unstale/unstale/event"
)

// readBytes bounds a batch, and so the memory, however long the input is.
const readBytes = 1 << 20

// keyReader streams keys, one a line. It sends what it has before each wait
// for more input, so a file goes in large batches and a slow pipe without delay.
type keyReader struct {
	name string
	from io.Reader
	// null makes NUL the end of a key, and every other byte part of it.
	null bool
	send func(keys []string) error

	// done is the number of the last line up to which all has been sent.
	done  int
	line  int
	batch []string
}

// run ends at the first bad line, having sent the lines before it.
func (k *keyReader) run(ctx context.Context) error {
	var in io.Reader = bufio.NewReaderSize(readFunc(func(p []byte) (int, error) {
		if err := k.flush(); err != nil {
			return 0, err
		}
		return readUnlessDone(ctx, k.from, p)
	}), readBytes)
	end := byte(0)
	if !k.null {
		in, end = transform.NewReader(in, encoding.BOMOverride(transform.Nop)), '\n'
	}
	for lines := bufio.NewReaderSize(in, 2*event.MaxKeyBytes); ; k.line++ {
		raw, err := lines.ReadSlice(end)
		last := errors.Is(err, io.EOF)
		if err != nil && !last && !errors.Is(err, bufio.ErrBufferFull) {
			return err // raw may be half a key, which as a prefix would purge too much
		}
		key, err := k.keyOf(strings.TrimSuffix(string(raw), string(end)))
		if err != nil {
			return errors.Join(fmt.Errorf("%s, %s: %w", k.name, k.place(k.line+1), err), k.flush())
		}
		if key != "" {
			k.batch = append(k.batch, key)
		}
		if last {
			return k.flush()
		}
	}
}

// keyOf returns "" for a blank line. It refuses a line that could mean two
// keys, as deleting the wrong one would look like success.
func (k *keyReader) keyOf(line string) (string, error) {
	const fix = "; if that is part of the key, pass it as an argument or with -0"
	key := line
	if !k.null {
		line = strings.TrimRight(line, "\r")
		key = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
	}
	switch {
	case !k.null && strings.Contains(line, "\x00"):
		return "", errors.New("it holds a NUL byte: use -0 for keys that end in NUL, and save a UTF-16 file as UTF-8")
	case !k.null && strings.Contains(key, "\r"):
		return "", errors.New("it holds a carriage return: save the file with LF or CRLF line ends" + fix)
	case len(line) > event.MaxKeyBytes:
		return "", fmt.Errorf("it is longer than the limit of %d bytes", event.MaxKeyBytes)
	case key != line && key != "":
		return "", fmt.Errorf("%s begins or ends with a space or an invisible character: remove it%s", excerpt(line), fix)
	}
	return key, nil
}

func (k *keyReader) flush() error {
	if len(k.batch) > 0 {
		if err := k.send(k.batch); err != nil {
			return err
		}
	}
	k.batch, k.done = nil, k.line
	return nil
}

func (k *keyReader) place(n int) string {
	if k.null {
		return fmt.Sprint("item ", n)
	}
	return fmt.Sprint("line ", n)
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

// readUnlessDone abandons the read, and with it p, when ctx ends: nothing interrupts a read of standard input.
func readUnlessDone(ctx context.Context, r io.Reader, p []byte) (int, error) {
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = r.Read(p)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}
