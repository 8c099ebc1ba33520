package source

import (
	"bytes"
	"strings"
	"sync"
)

const tailBytes = 8 << 10

// Tail is a writer that keeps the end of a program's output. It is safe for
// concurrent use.
type Tail struct {
	mu      sync.Mutex
	kept    []byte
	written int64
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written += int64(len(p))
	t.kept = append(t.kept, p[max(0, len(p)-tailBytes):]...)
	if len(t.kept) > 2*tailBytes {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-tailBytes:]...)
	}
	return len(p), nil
}

// String returns the tail. It begins at a line or a word, never within what
// might be a secret: half of one could not be masked.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := t.kept[max(0, len(t.kept)-tailBytes):]
	if int64(len(kept)) < t.written {
		_, rest, found := bytes.Cut(bytes.TrimSpace(kept), []byte("\n"))
		if !found {
			_, rest, _ = bytes.Cut(kept, []byte(" "))
		}
		kept = rest
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(kept)), "\ufffd")
}
