package osv

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Dump is a copy of an OSV database: a zip of JSON records, or a folder that
// holds records and such zips at any depth.
//
// Its index is a text file: the stamp, then for each package of each record a
// line that says where the record's bytes are.
type Dump struct {
	path, index string
	// Stamp changes when the dump does, and Modified is when it last did.
	Stamp    string
	Modified time.Time
}

// location is a record's place. Size is -1 for a whole file.
type location struct {
	file         string
	offset, size int64
	deflated     bool
}

const locationFormat = "%q %d %d %t"

// OpenDump looks at a dump, without reading it. Its index goes in indexDir.
func OpenDump(path, indexDir string) (*Dump, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	d := &Dump{path: path, index: filepath.Join(indexDir, "osv-index-"+cache.Key(path))}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	d.Stamp = cache.Key(d.survey(path, info)...)
	return d, nil
}

// survey describes a file, or a folder and a sample of its entries. Listing the
// whole of an unpacked dump would take longer than a probe; adding, removing or
// replacing any file shows in the folder's own time.
func (d *Dump) survey(path string, info fs.FileInfo) []string {
	if info.ModTime().After(d.Modified) {
		d.Modified = info.ModTime().UTC()
	}
	facts := []string{fmt.Sprint(path, info.Size(), info.ModTime().UnixNano())}
	if !info.IsDir() {
		return facts
	}
	if dir, err := os.Open(path); err == nil {
		defer dir.Close()
		entries, _ := dir.Readdir(128) // what cannot be listed fails the indexing
		for _, entry := range entries {
			facts = append(facts, d.survey(filepath.Join(path, entry.Name()), entry)...)
		}
	}
	return facts
}

// Find returns the advisories for packages of one ecosystem, indexing the dump
// first if it is new. They are nil if the dump has nothing of that ecosystem.
func (d *Dump) Find(ctx context.Context, queries []Query) (*observation.Advisories, []observation.Answer, error) {
	places, covered, err := d.locate(queries)
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.build(ctx); err != nil {
			return nil, nil, err
		}
		places, covered, err = d.locate(queries)
	}
	if err != nil {
		return nil, nil, err
	}
	answers := []observation.Answer{
		{Source: Source, Query: fmt.Sprintf("offline dump, for %d packages", len(queries)), At: d.Modified},
	}
	if !covered && len(queries) > 0 {
		answers[0].Error = "the dump holds no advisories for this ecosystem"
		return nil, answers, nil
	}
	result, quoted := &observation.Advisories{At: d.Modified}, map[string]bool{}
	for _, q := range queries {
		var own []*record
		for _, place := range places[q.Package.key()] {
			r, body, err := place.read()
			if err != nil {
				return nil, nil, err
			}
			if !r.affects(q) {
				continue
			}
			own = append(own, r)
			if !quoted[r.ID] {
				quoted[r.ID] = true
				answers = append(answers, observation.Answer{Source: Source, Query: r.ID, At: d.Modified, Body: body})
			}
		}
		result.Found = append(result.Found, advisories(q, own)...)
	}
	return result, answers, nil
}

// locate reads the index. One that is out of date counts as missing.
func (d *Dump) locate(queries []Query) (places map[string][]location, covered bool, err error) {
	f, err := os.Open(d.index)
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	if !lines.Scan() || lines.Text() != d.Stamp {
		return nil, false, fs.ErrNotExist
	}
	places = map[string][]location{}
	for _, q := range queries {
		places[q.Package.key()] = nil
	}
	for lines.Scan() {
		key, where, _ := strings.Cut(lines.Text(), "\t")
		covered = covered || len(queries) > 0 && strings.HasPrefix(key, queries[0].Package.Ecosystem+":")
		if known, wanted := places[key]; wanted {
			var l location
			if _, err := fmt.Sscanf(where, locationFormat, &l.file, &l.offset, &l.size, &l.deflated); err != nil {
				return nil, false, fs.ErrNotExist
			}
			places[key] = append(known, l)
		}
	}
	return places, covered, lines.Err()
}

func (d *Dump) build(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(d.index), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(d.index), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	out, records := bufio.NewWriter(f), 0
	fmt.Fprintln(out, d.Stamp)
	err = filepath.WalkDir(d.path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		places, err := locations(path)
		if err != nil {
			return err
		}
		for _, place := range places {
			r, _, err := place.read()
			if err != nil {
				return err
			}
			records += r.index(out, place)
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && records == 0 {
		err = fmt.Errorf("%s holds no OSV record for npm or PyPI", d.path)
	}
	if err := errors.Join(err, out.Flush(), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), d.index)
}

// index writes the record's lines, and returns their number.
func (r *record) index(out io.Writer, l location) int {
	if r.Withdrawn != "" {
		return 0
	}
	written := map[string]bool{}
	for _, a := range r.Affected {
		key := a.Package.key()
		supported := a.Package.Ecosystem == "npm" || a.Package.Ecosystem == "PyPI"
		fitsALine := len(key) < 300 && !strings.ContainsAny(key, "\t\n")
		if supported && fitsALine && !written[key] {
			written[key] = true
			fmt.Fprintf(out, "%s\t"+locationFormat+"\n", key, l.file, l.offset, l.size, l.deflated)
		}
	}
	return len(written)
}

// locations lists the records in a file. A zip's are placed by offset, because
// reading its directory again would cost more than all the look-ups of a probe.
func locations(path string) ([]location, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		return []location{{file: path, size: -1}}, nil
	case ".zip":
	default:
		return nil, nil
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer archive.Close()
	var all []location
	for _, f := range archive.File {
		if !strings.HasSuffix(f.Name, ".json") || strings.HasPrefix(f.Name, "__MACOSX/") {
			continue
		}
		offset, err := f.DataOffset()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, location{path, offset, int64(f.CompressedSize64), f.Method == zip.Deflate})
	}
	return all, nil
}

func (l location) read() (*record, []byte, error) {
	f, err := os.Open(l.file)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	var source io.Reader = f
	if l.size >= 0 {
		source = io.NewSectionReader(f, l.offset, l.size)
	}
	if l.deflated {
		source = flate.NewReader(source)
	}
	body, err := io.ReadAll(io.LimitReader(source, 4*maxBytes))
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", l.file, err)
	}
	r, err := decode(body)
	if err != nil {
		return nil, nil, fmt.Errorf("%s holds something that is not an OSV record: %w", l.file, err)
	}
	return r, body, nil
}
