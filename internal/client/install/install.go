// Package install builds the tree that was probed in a cache of the guard's own, and says how to
// start it. npm, uv or pip fetches the files, and is given nothing to choose: only names with digests.
//
// The cache has a folder for each server, which is locked while a launch is prepared. In it each
// tree has a folder, on which every guard that runs the tree holds a shared lock. A tree counts as
// finished once it has its record, which lists the files that were installed. Whatever else
// appears among them, and is not code, is the user's data.
package install

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// layout changes when trees made by an earlier build can no longer be run.
const layout = "1"

// Cache is a folder of installed trees, for any number of guards at once.
type Cache struct {
	Dir string
	// MaxBytes and MaxAge bound the code that is kept and not running. Zero means no such bound.
	MaxBytes int64
	MaxAge   time.Duration
	// Say is told of each slow or surprising step.
	Say func(text string)
}

// Order is a tree, and the launch that it is wanted for.
type Order struct {
	// Server is the id of an npm or Python package.
	Server string
	Tree   permit.Tree
	// Program is the one of the tree's commands to start.
	Program string
	// Launcher is the program that the entry names, such as "npx". It is not run.
	// Flags are its own, each as one word.
	Launcher string
	Flags    []string
	Env      []string
}

// Installed is a tree that is ready to start. It stays on disk at least until Close.
type Installed struct {
	// Dir holds node_modules, or is the virtual environment.
	Dir string
	// Command lacks the server's arguments.
	Command, Env []string

	hold *os.File
}

// Close lets the tree be evicted.
func (i *Installed) Close() { i.hold.Close() }

// ecosystem is what differs between npm's trees and Python's.
type ecosystem interface {
	// variant returns what else than the pins decides the files.
	variant() []string
	// fill installs into the empty folder files, and returns the package's own paths in it.
	// work is an empty folder that is thrown away.
	fill(ctx context.Context, files, work string) (own []string, err error)
	// runnable reports whether what the files rely on outside the tree is still there.
	runnable(files string) bool
	start(files string) (command []string, env environment, err error)
	// launcherCopies returns the installs of the package that its launcher has made.
	launcherCopies() []launcherCopy
}

func (o Order) ecosystem() (ecosystem, error) {
	at := slices.IndexFunc(o.Tree.Pins, func(p observation.Pin) bool { return p.Own })
	if at < 0 {
		return nil, errors.New("the evidence's tree lacks the package itself")
	}
	if strings.HasPrefix(o.Server, "npm:") {
		return newNPM(o, o.Tree.Pins[at])
	}
	return python{Order: o, own: o.Tree.Pins[at], env: o.Env}, nil
}

// key names the files that the order comes to.
func (o Order) key(kind ecosystem) string {
	pins := slices.Clone(o.Tree.Pins)
	for i := range pins {
		pins[i].License, pins[i].NeededBy, pins[i].NotRun = "", nil, false
	}
	text, _ := json.Marshal(pins) // they were decoded from JSON
	return hashed(append([]string{layout, string(text)}, kind.variant()...)...)
}

func hashed(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// Obtain returns the order's tree with the server's data in it, having built it if need be.
func (c Cache) Obtain(ctx context.Context, o Order) (*Installed, error) {
	kind, err := o.ecosystem()
	if err != nil {
		return nil, err
	}
	return c.obtain(ctx, o, kind)
}

func (c Cache) obtain(ctx context.Context, o Order, kind ecosystem) (*Installed, error) {
	server, err := c.folderOf(o.Server)
	if err != nil {
		return nil, err
	}
	turn, err := lock(server, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer turn.Close()

	key := o.key(kind)
	t := c.findIntact(server, key, kind)
	if t == nil {
		c.Say("installing " + o.Server + " as it was probed")
		if t, err = build(ctx, server, key, kind); err != nil {
			c.prune(server) // the disk may be full
			return nil, err
		}
		defer c.prune(server)
	}
	if err := c.gatherData(t, kind); err != nil {
		return nil, fmt.Errorf("its data could not be brought along: %w", err)
	}
	ready := &Installed{Dir: t.files()}
	if ready.Command, ready.Env, err = kind.start(t.files()); err != nil {
		return nil, err
	}
	_ = os.Chtimes(t.dir, time.Time{}, time.Now()) // only pruning goes by it
	if ready.hold, err = lock(t.dir, syscall.LOCK_SH); err != nil {
		return nil, err
	}
	return ready, nil
}

// folderOf makes a server's folder. Its path has no link in it, since npm compares real paths.
func (c Cache) folderOf(server string) (string, error) {
	dir, err := filepath.Abs(filepath.Join(c.Dir, hashed(server)))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// findIntact returns a finished tree with the key, or nil. It evicts the damaged ones that it meets.
func (c Cache) findIntact(server, key string, kind ecosystem) *tree {
	for _, t := range treesIn(server) {
		if t.key() != key || !t.load() || t.evicted() {
			continue
		}
		damage := t.survey().damage
		if damage == "" && !kind.runnable(t.files()) {
			damage = "its interpreter is gone"
		}
		if damage == "" {
			return t
		}
		c.Say(fmt.Sprintf("the copy in %s is not used, because %s", t.files(), damage))
		t.evict()
	}
	return nil
}

// build makes a tree in the folder that it will be run from, since installers write that path into files.
// The folder is a new one, so an installer that outlives a killed guard disturbs no later build.
func build(ctx context.Context, server, key string, kind ecosystem) (_ *tree, err error) {
	for _, t := range treesIn(server) {
		if t.dataless() && !t.load() {
			t.evict()
		}
	}
	dir, err := os.MkdirTemp(server, key+"-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir) // the next build takes what is left
		}
	}()
	t, work := &tree{dir: dir}, filepath.Join(dir, "work")
	if err := t.markDataless(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(t.files(), 0o700); err != nil {
		return nil, err
	}
	if err := os.Mkdir(work, 0o700); err != nil {
		return nil, err
	}
	own, err := kind.fill(ctx, t.files(), work)
	if err != nil {
		return nil, err
	}
	if err := os.RemoveAll(work); err != nil {
		return nil, err
	}
	return t, t.seal(own)
}

// prune evicts the trees that are unfinished or past the cache's bounds, the least recently used first.
// The caller has locked the server's folder held. It only saves room, so it reports no failure.
func (c Cache) prune(held string) {
	servers, _ := os.ReadDir(filepath.Dir(held))
	var all []*tree
	locked := map[string]bool{held: true}
	for _, entry := range servers {
		server := filepath.Join(filepath.Dir(held), entry.Name())
		if turn, err := lock(server, syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			defer turn.Close()
			locked[server] = true
		}
		all = append(all, treesIn(server)...)
	}
	slices.SortFunc(all, func(a, b *tree) int { return b.used.Compare(a.used) })
	var kept int64
	for _, t := range all {
		finished := t.load()
		tooOld := c.MaxAge > 0 && time.Since(t.used) > c.MaxAge
		tooMuch := c.MaxBytes > 0 && kept+t.record.Bytes > c.MaxBytes
		unwanted := !finished || tooOld || tooMuch
		if unwanted && locked[filepath.Dir(t.dir)] && t.evict() {
			continue
		}
		kept += t.record.Bytes
	}
}

// lock takes a lock on a folder, which ends with the file or with the process.
func lock(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), how)
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, syscall.EINTR) {
			f.Close()
			return nil, fmt.Errorf("locking %s: %w", dir, err)
		}
	}
}
