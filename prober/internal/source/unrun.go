package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// UnrunDir is the folder of a tree that holds what is only read. No runtime looks there.
	UnrunDir = ".unrun"
	// LargestUnrun bounds each download that is only read, and MostUnrun how many a tree has.
	LargestUnrun = 32 << 20
	MostUnrun    = 256
)

// Unrun is an archive that is fetched only to be read.
type Unrun struct {
	// Key is what its files are shared under.
	Key     string
	Client  *http.Client
	URL     string
	Largest int64
	// Save writes the response to a file and verifies it, and Unpack fills a folder from that file.
	Save   func(response *http.Response, file string, limits archive.Limits) error
	Unpack func(file, dir string) error
}

// FetchUnrun returns an archive's files, less its native programs, or else why they cannot be
// had. An error is the registry's or this host's fault, and says nothing of the package.
func (h Host) FetchUnrun(ctx context.Context, u Unrun) (*cache.Tree, observation.Unread, error) {
	limits := archive.Limits{Bytes: min(u.Largest, h.Unpacked.Bytes)}
	tree, err := h.Share(u.Key, func(files string) error {
		packed := filepath.Join(filepath.Dir(files), "work", "packed")
		err := outbound.Fetch(ctx, u.Client, u.URL, nil, func(response *http.Response) error {
			if err := limits.Check(0, max(response.ContentLength, 0)); err != nil {
				return err
			}
			return u.Save(response, packed, limits)
		})
		if err != nil {
			return err
		}
		if err := u.Unpack(packed, files); err != nil {
			return err
		}
		return removePrograms(files)
	})
	failure := fault.From(err)
	switch {
	case errors.Is(err, outbound.ErrNotFound), errors.Is(err, outbound.ErrDenied):
		return nil, observation.UnreadMissing, nil
	case errors.Is(err, outbound.ErrPrivate):
		return nil, observation.UnreadForeign, nil
	case failure != nil && failure.Code == observation.LimitExceeded:
		return nil, observation.UnreadLarge, nil
	case failure != nil, errors.Is(err, archive.ErrMalformed):
		return nil, observation.UnreadMalformed, nil
	}
	return tree, "", err
}

// removePrograms removes the native programs and libraries in a folder, which are most
// of its size and which nothing reads. A script can begin like one, so the name counts too.
func removePrograms(dir string) error {
	return filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		switch filepath.Ext(file) {
		case "", ".exe", ".dll", ".node", ".so", ".dylib", ".pyd", ".wasm", ".a", ".lib":
			start, err := Head(os.DirFS(filepath.Dir(file)), entry.Name(), 16)
			if err == nil && bytes.IndexByte(start, 0) >= 0 {
				return os.Remove(file)
			}
			return err
		}
		return nil
	})
}

// MkdirAll makes a folder within a tree, and those above it, as [Mkdir] does.
func MkdirAll(tree, dir string) error {
	if dir == "." {
		return nil
	}
	if err := MkdirAll(tree, filepath.Dir(dir)); err != nil {
		return err
	}
	if err := Mkdir(filepath.Join(tree, dir)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Foreign returns the address of a dependency from git or a URL as evidence
// may hold it: without a user, a password or a query, which could be secrets.
func Foreign(address string) string {
	address, _, _ = strings.Cut(address, "?")
	address = regexp.MustCompile(`//[^/]*@`).ReplaceAllString(address, "//")
	return fmt.Sprintf("%.300s", address)
}
