// Package cache keeps installed trees and small notes, for any number of
// processes at once.
//
// A tree is built under a name of its own and then published by writing that
// name under its key, so a reader never sees half of one. Whoever uses a tree
// holds a shared lock on it, which keeps it from being removed.
package cache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Cache is a folder of trees and notes.
type Cache struct {
	dir   string
	swept sync.Once
	bound bound
}

// New returns the cache in a folder, which is created when first written to.
func New(dir string) *Cache {
	if abs, err := filepath.Abs(dir); err == nil && dir != "" {
		dir = abs
	}
	return &Cache{dir: dir}
}

// Key makes a file name of the things that decide a value.
func Key(parts ...string) string { return checksum([]byte(strings.Join(parts, "\x00"))) }

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Notes is a folder of small JSON values, each of which can be worked out again.
type Notes string

// Notes returns the notes that belong to no tree.
func (c *Cache) Notes() Notes {
	if c.dir == "" {
		return ""
	}
	return Notes(filepath.Join(c.dir, "notes"))
}

// Load reads a note into v, and reports whether it was there and whole.
func (n Notes) Load(key string, v any) bool {
	body := n.Read(key)
	return body != nil && json.Unmarshal(body, v) == nil
}

// Read returns a note's bytes, or nil if it is not there or not whole.
func (n Notes) Read(key string) []byte {
	if n == "" {
		return nil
	}
	data, err := os.ReadFile(filepath.Join(string(n), key))
	if sum, body, _ := bytes.Cut(data, []byte("\n")); err == nil && string(sum) == checksum(body) {
		return body
	}
	return nil
}

// Save writes a value as a note.
func (n Notes) Save(key string, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return n.Write(key, body)
}

// Write writes a note in one step.
func (n Notes) Write(key string, body []byte) error {
	if n == "" {
		return nil
	}
	if err := os.MkdirAll(string(n), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(string(n), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = fmt.Fprintf(f, "%s\n%s", checksum(body), body)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), filepath.Join(string(n), key))
}

// Lock waits until nobody else is building the tree with this key.
func (c *Cache) Lock(ctx context.Context, key string) (unlock func(), err error) {
	dir, err := c.folder("locks")
	if err != nil {
		return nil, err
	}
	// A fixed set of files serves all keys, so that none ever needs removing.
	f, err := os.OpenFile(filepath.Join(dir, key[:3]), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := flock(f, syscall.LOCK_EX)
		if err == nil {
			return func() { f.Close() }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			f.Close()
			return nil, fmt.Errorf("locking the cache: %w", errors.Join(ctx.Err(), err))
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func (c *Cache) folder(name string) (string, error) {
	if c.dir == "" {
		return "", errors.New("no cache folder is configured")
	}
	dir := filepath.Join(c.dir, name)
	return dir, os.MkdirAll(dir, 0o700)
}

func flock(f *os.File, how int) error { return syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB) }

// hold opens a folder and locks it without waiting.
func hold(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := flock(f, how); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
