// Package textfile reads the text files that people save.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is wrapped by the error for a file past its limit.
var ErrTooLarge = errors.New("too large")

// Read returns a file of at most limit bytes as UTF-8, honouring and dropping
// a byte-order mark.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadFrom(f, path, limit)
}

// ReadFrom is [Read] for a stream, which errors call name.
func ReadFrom(r io.Reader, name string, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), limit+1))
	if err == nil && int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is %w: the limit is %d bytes", name, ErrTooLarge, limit)
	}
	return text, err
}
