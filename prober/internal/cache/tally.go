package cache

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// tally is what a cache's processes know of its size between prunings, which are too slow to follow every change.
type tally struct {
	// kept is what the last pruning left, with what has been published since.
	kept     int64
	prunedAt time.Time
}

// updateTally applies a change to the tally, and returns it. One that is
// missing or cannot be read has never been pruned, which makes a pruning due.
func (c *Cache) updateTally(change func(*tally)) (t tally) {
	if c.dir == "" {
		return t
	}
	f, err := os.OpenFile(filepath.Join(c.dir, "tally"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return t
	}
	defer f.Close()
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX) != nil {
		return t
	}
	// The numbers have a fixed width, so that each write covers the one before.
	const layout = "%020d %020d\n"
	text := make([]byte, 42)
	var kept, seconds int64
	if _, err := f.ReadAt(text, 0); err == nil {
		if _, err := fmt.Sscanf(string(text), layout, &kept, &seconds); err == nil {
			t = tally{kept: kept, prunedAt: time.Unix(seconds, 0)}
		}
	}
	before := t
	change(&t)
	if t != before {
		_, _ = f.WriteAt(fmt.Appendf(nil, layout, t.kept, t.prunedAt.Unix()), 0) // the next pruning puts it right
	}
	return t
}

func (c *Cache) tally() tally { return c.updateTally(func(*tally) {}) }
