package config

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText reads a small file. Its errors do not repeat the path, which may be a misplaced secret.
func readText(path string) (string, error) {
	if strings.Contains(path, "-----BEGIN") {
		return "", errors.New("want the path of a file, not its text")
	}
	data, err := readAtMost(path, maxFileBytes)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read the file that it names: %w", e.Err)
	}
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return text, err
}

// readSecret returns the items of a setting that is kept in a file.
func readSecret(path string, v value) ([]string, error) {
	text, err := readText(path)
	switch text = trim(text); {
	case err != nil:
		return nil, err
	case text == "":
		return nil, errors.New("the file is empty")
	case strings.Contains(text, "\x00"):
		return nil, errors.New("the file holds a NUL byte: save it as UTF-8 text")
	case v.separator == "" && strings.ContainsAny(text, "\r\n"):
		return nil, errors.New("the file has several lines: it must hold the value and nothing else")
	}
	return v.split(text)
}
