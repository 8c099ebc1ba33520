package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// block is the most room that a folder, or the end of a file, is taken to need on disk.
const block = 4096

// onDisk is never less than the room that a folder takes. A shared file counts in each tree that has it.
func (s Survey) onDisk() int64 { return s.Bytes + int64(s.Files)*block }

// bound is the size and age to which a process keeps a cache.
type bound struct {
	maxBytes int64
	maxAge   time.Duration

	mu sync.Mutex
	// grown is set once this process has published a tree.
	grown bool
	// lowest is the size after the last pruning, which is over the bound if that much was in use.
	lowest int64
	// building holds the trees that this process has begun and not yet published or closed.
	building map[*Tree]bool
	// underWay is the size of those but the largest, as it was at measuredAt.
	underWay   int64
	measuredAt time.Time
	failure    error
}

// NewBounded is [New] for a cache that prunes itself as it grows, so that it never holds much more
// than maxBytes and one install. Zero means no such bound.
func NewBounded(dir string, maxBytes int64, maxAge time.Duration) *Cache {
	c := New(dir)
	c.bound.maxBytes, c.bound.maxAge = maxBytes, maxAge
	return c
}

func (b *bound) begin(t *Tree) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.building == nil {
		b.building = map[*Tree]bool{}
	}
	b.building[t] = true
}

// end notes that a tree is no longer being built.
func (b *bound) end(t *Tree) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.building, t)
}

// published counts a tree that is now kept, and makes room for it.
func (c *Cache) published(t *Tree) {
	size, _ := sizeOf(t.dir)
	c.bound.mu.Lock()
	delete(c.bound.building, t)
	c.bound.grown = true
	c.updateTally(func(now *tally) { now.kept += size })
	c.bound.mu.Unlock()
	c.MakeRoom()
}

// measureUnderWay sizes up the installs that run side by side. One alone costs nothing to allow for.
func (b *bound) measureUnderWay() {
	const interval = 2 * time.Second
	var lasting []*Tree
	for t := range b.building {
		// The others are mostly single packages, which are about to be published.
		if time.Since(t.Begun) > interval {
			lasting = append(lasting, t)
		}
	}
	if len(lasting) < 2 {
		b.underWay = 0
		return
	}
	if time.Since(b.measuredAt) < interval {
		return
	}
	var total, largest int64
	for _, t := range lasting {
		size, _ := Measure(t.dir) // files come and go as it counts
		total, largest = total+size.onDisk(), max(largest, size.onDisk())
	}
	b.underWay, b.measuredAt = total-largest, time.Now()
}

// MakeRoom prunes if the cache may have outgrown its bound. Publishing does so by
// itself, and whoever fills a tree in another way calls this now and then.
func (c *Cache) MakeRoom() {
	b := &c.bound
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.maxBytes == 0 && b.maxAge == 0 {
		return
	}
	b.measureUnderWay()
	// Each pruning frees a margin, so that the next is not due at once.
	margin := b.maxBytes / 16
	now := c.tally()
	full := b.maxBytes > 0 && now.kept+b.underWay > max(b.maxBytes, b.lowest+margin)
	// Trees also age, and notes are not in the tally until they are counted.
	since := time.Since(now.prunedAt)
	due := since > time.Hour || since < 0
	if !full && !due {
		return
	}
	var room int64
	if b.maxBytes > 0 {
		room = max(b.maxBytes-b.underWay-margin, 1)
	}
	_, b.failure = c.prune(room, b.maxAge)
}

// EnforceBound brings a cache that this process has added to within its bound, now that its trees are out of use.
func (c *Cache) EnforceBound() error {
	b := &c.bound
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.grown && b.maxBytes > 0 && c.tally().kept > b.maxBytes {
		_, b.failure = c.prune(b.maxBytes, b.maxAge)
	}
	return b.failure
}

// Prune removes unfinished trees, those unused for maxAge, and then the least
// recently used until maxBytes remain. Zero means no bound.
func (c *Cache) Prune(maxBytes int64, maxAge time.Duration) (freed int64, err error) {
	c.bound.mu.Lock()
	defer c.bound.mu.Unlock()
	return c.prune(maxBytes, maxAge)
}

func (c *Cache) prune(maxBytes int64, maxAge time.Duration) (freed int64, err error) {
	swept := c.sweep()
	before := c.tally()
	trees, err := c.oldestLast("trees")
	kept, failure := c.pruneNotes(trees, maxBytes/4, maxAge)
	sizes, damaged := make([]int64, len(trees)), make([]bool, len(trees))
	for i, info := range trees {
		sizes[i], damaged[i] = sizeOf(filepath.Join(c.dir, "trees", info.Name()))
		kept += sizes[i]
	}
	// Going from the oldest, a newer tree makes way for an older one that is in use.
	for i, info := range slices.Backward(trees) {
		if sizes[i] == 0 {
			continue // only a sweep can tell an unfinished tree from one that is just being begun
		}
		expired := maxAge > 0 && time.Since(info.ModTime()) > maxAge
		overSize := maxBytes > 0 && kept > maxBytes
		if damaged[i] || expired || overSize {
			removed, failure := removeUnused(filepath.Join(c.dir, "trees", info.Name()))
			err = errors.Join(err, failure)
			if removed {
				kept, freed = kept-sizes[i], freed+sizes[i]
			}
		}
	}
	// What other processes published meanwhile may count twice, which is safe.
	c.updateTally(func(now *tally) { *now = tally{kept: kept + max(now.kept-before.kept, 0), prunedAt: time.Now()} })
	c.bound.lowest = kept + c.bound.underWay
	return freed, errors.Join(swept, err, failure)
}

// sizeOf returns the room that a published tree takes with its notes, which is 0 for an unfinished one.
func sizeOf(dir string) (size int64, damaged bool) {
	t := Tree{dir: dir}
	// It may be published at any moment, so the seal is looked for before it is read.
	if !t.sealed() {
		return 0, false
	}
	damaged = !t.Notes().Load(sealNote, &t.seal)
	notes, _ := Measure(string(t.Notes())) // it may be on its way out
	// The two further blocks are its own folder and the note that names it.
	return t.seal.onDisk() + notes.onDisk() + 2*block, damaged
}

// pruneNotes spares the notes that name a tree, and returns the size of what is left.
func (c *Cache) pruneNotes(trees []fs.FileInfo, maxBytes int64, maxAge time.Duration) (kept int64, err error) {
	named := map[string]bool{}
	for _, t := range trees {
		named[t.Name()] = true
	}
	notes, err := c.oldestLast("notes")
	for _, info := range notes {
		size := info.Size() + block
		var name string
		if info.Size() < 100 && c.Notes().Load(info.Name(), &name) && named[name] {
			continue
		}
		expired := maxAge > 0 && time.Since(info.ModTime()) > maxAge
		overSize := maxBytes > 0 && kept+size > maxBytes
		if expired || overSize {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(c.Notes()), info.Name())))
		} else {
			kept += size
		}
	}
	return kept, err
}

func (c *Cache) oldestLast(folder string) ([]fs.FileInfo, error) {
	dir, err := c.folder(folder)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return infos, err
}
