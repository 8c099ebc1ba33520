package osv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/optional"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	largestDump     = 2 << 30
	longestDownload = 15 * time.Minute

	dumpFile     = "all.zip"
	folderPrefix = "dump-"
	stateNote    = "state"
	// One process at a time downloads. Reading has a lock of its own, so that it need not wait for that.
	downloadLock, readLock = "download", "read"
)

// localCopy is the copy of one ecosystem's published dump, in a folder that processes share.
type localCopy struct {
	address string
	client  *http.Client
	dir     string
	shared  *cache.Cache
}

// copyState names the folder of the current dump and its index.
type copyState struct {
	Folder, ETag string
	// Checked is when the dump was last known to be the newest. It is zero if there is none.
	Checked time.Time
}

func (c localCopy) state() (s copyState) {
	if !c.shared.Notes().Load(stateNote, &s) || s.Checked.After(time.Now()) {
		return copyState{}
	}
	if _, err := os.Stat(filepath.Join(c.dir, s.Folder, dumpFile)); err != nil {
		return copyState{}
	}
	return s
}

func (c localCopy) open(folder string) (*Dump, error) {
	return OpenDump(filepath.Join(c.dir, folder, dumpFile), filepath.Join(c.dir, folder))
}

// find reads the copy as it is. One that proves damaged is dropped.
func (c localCopy) find(ctx context.Context, queries []Query) (*observation.Advisories, []observation.Answer, error) {
	unlock, err := c.shared.Lock(ctx, readLock)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	s := c.state()
	if s.Checked.IsZero() {
		return nil, nil, errors.New("there is no copy of it")
	}
	dump, err := c.open(s.Folder)
	if err != nil {
		return nil, nil, err
	}
	dump.Modified = s.Checked
	found, answers, err := dump.Find(ctx, queries)
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, os.RemoveAll(filepath.Join(c.dir, s.Folder)))
	}
	return found, answers, err
}

// update brings the copy up to date, and returns the record of its failure if it cannot.
func (c localCopy) update(ctx context.Context, outages cache.Notes) []observation.Answer {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, longestDownload)
	defer cancel()
	unlock, err := c.shared.Lock(ctx, downloadLock)
	if err != nil {
		return []observation.Answer{failure(err)}
	}
	defer unlock()
	if c.state().Checked.After(began) {
		return nil // whoever held the lock has just done it
	}
	ctx, stop := optional.OnceReached(ctx)
	defer stop()
	from := optional.Source{Name: Source, Address: c.address, Notes: outages, Required: true}
	return optional.Ask(ctx, from, dumpQuery, "", func() (*struct{}, []observation.Answer, error) {
		if err := c.download(ctx); err != nil {
			return nil, nil, fmt.Errorf("downloading its dump (osv_dump_url can name a mirror): %w", err)
		}
		return nil, nil, nil
	}).Answers
}

// download replaces the dump only with one that has been read whole.
func (c localCopy) download(ctx context.Context) error {
	current := c.state()
	c.removeAllBut(current.Folder) // a download that was killed leaves its folder
	dir, err := os.MkdirTemp(c.dir, folderPrefix)
	if err != nil {
		return err
	}
	defer func() { c.removeAllBut(c.state().Folder) }()
	next, header := copyState{Folder: filepath.Base(dir)}, http.Header{}
	if current.ETag != "" {
		header.Set("If-None-Match", current.ETag)
	}
	err = outbound.Fetch(ctx, c.client, c.address, header, func(response *http.Response) error {
		if response.StatusCode == http.StatusNotModified {
			next.Folder, next.ETag = current.Folder, current.ETag
			return nil
		}
		next.ETag = response.Header.Get("ETag")
		return saveDump(filepath.Join(dir, dumpFile), response.Body)
	})
	if err != nil {
		return err
	}
	if next.Folder != current.Folder {
		dump, err := c.open(next.Folder)
		if err != nil {
			return err
		}
		if err := dump.build(ctx); err != nil {
			// The record is evidence, which has no use for this host's paths.
			return errors.New(strings.ReplaceAll(err.Error(), filepath.Dir(dump.path)+"/", ""))
		}
	}
	unlock, err := c.shared.Lock(ctx, readLock)
	if err != nil {
		return err
	}
	defer unlock()
	next.Checked = time.Now().UTC()
	return c.shared.Notes().Save(stateNote, next)
}

func saveDump(file string, body io.Reader) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	size, err := io.Copy(f, io.LimitReader(body, largestDump+1))
	if size > largestDump {
		err = fmt.Errorf("it is larger than %d bytes", largestDump)
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func (c localCopy) removeAllBut(folder string) {
	entries, _ := os.ReadDir(c.dir) // it only saves room
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), folderPrefix) && entry.Name() != folder {
			_ = os.RemoveAll(filepath.Join(c.dir, entry.Name()))
		}
	}
}
