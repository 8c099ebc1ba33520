package code

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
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
	return eachWindow(t.root, name, func(text []byte, linesBefore int) {
		r.found.in(name, text).originalLine = func(line int) int { return linesBefore + line }
		look()
	}) == nil
}

// eachWindow hands a file of any size to look, in windows that overlap.
func eachWindow(root fs.FS, name string, look func(text []byte, linesBefore int)) error {
	f, err := root.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	text, linesBefore := make([]byte, 0, window+overlap), 0
	for {
		n, err := io.ReadFull(f, text[len(text):cap(text)])
		text = text[:len(text)+n]
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		// A word that is cut in two would be taken for a shorter address.
		end := len(text)
		if !last {
			end = boundary(text)
		}
		look(text[:end], linesBefore)
		if last {
			return nil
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
