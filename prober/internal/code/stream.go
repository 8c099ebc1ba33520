package code

import (
	"bytes"
	"errors"
	"io"
)

const (
	window = 1 << 20
	// overlap is longer than any address or secret, so a window's edge hides none.
	overlap = 16 << 10
)

// search makes each window of a file the current source in turn, and calls look.
// It reports whether it got to the end.
func (r *reader) search(t *tree, name string, size int64, look func()) bool {
	if size > r.searchLeft {
		return false
	}
	r.searchLeft -= size
	f, err := t.root.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	text, linesBefore := make([]byte, 0, window+overlap), 0
	for {
		n, err := io.ReadFull(f, text[len(text):cap(text)])
		text = text[:len(text)+n]
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return false
		}
		// A word that is cut in two would be taken for a shorter address.
		end := len(text)
		if !last {
			end = boundary(text)
		}
		r.found.in(t.prefix+name, text[:end]).originalLine = func(line int) int { return linesBefore + line }
		if look(); last {
			return true
		}
		next := boundary(text[:window])
		linesBefore += bytes.Count(text[:next], []byte("\n"))
		text = text[:copy(text, text[next:])]
	}
}

// boundary returns the last place near the end of a text that is between words.
func boundary(text []byte) int {
	tail := len(text) - overlap/4
	if i := bytes.LastIndexAny(text[tail:], " \t\r\n\"'`;"); i >= 0 {
		return tail + i + 1
	}
	return len(text)
}
