package npm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// brief is a package's document with only what npm resolves by, which is a small
// part of what a registry may send. Its tarballs are at the proxy.
type brief struct {
	Name     string                `json:"name"`
	Tags     map[string]string     `json:"dist-tags"`
	Versions map[string]briefEntry `json:"versions"`
}

// briefEntry keeps each field as it was written, since npm accepts many forms.
type briefEntry struct {
	Name          json.RawMessage `json:"name,omitempty"`
	Version       json.RawMessage `json:"version,omitempty"`
	Needs         json.RawMessage `json:"dependencies,omitempty"`
	Optional      json.RawMessage `json:"optionalDependencies,omitempty"`
	Peers         json.RawMessage `json:"peerDependencies,omitempty"`
	PeersMeta     json.RawMessage `json:"peerDependenciesMeta,omitempty"`
	Accepts       json.RawMessage `json:"acceptDependencies,omitempty"`
	Bundle        json.RawMessage `json:"bundleDependencies,omitempty"`
	Bundled       json.RawMessage `json:"bundledDependencies,omitempty"`
	HasShrinkwrap json.RawMessage `json:"_hasShrinkwrap,omitempty"`
	Bin           json.RawMessage `json:"bin,omitempty"`
	Engines       json.RawMessage `json:"engines,omitempty"`
	OS            json.RawMessage `json:"os,omitempty"`
	CPU           json.RawMessage `json:"cpu,omitempty"`
	Libc          json.RawMessage `json:"libc,omitempty"`
	Deprecated    json.RawMessage `json:"deprecated,omitempty"`
	// Scripts is dropped once it has set Scripted, which is all that a registry's short document has.
	Scripts  map[string]json.RawMessage `json:"scripts,omitempty"`
	Scripted bool                       `json:"hasInstallScript,omitempty"`
	Dist     struct {
		Tarball   string `json:"tarball"`
		Integrity string `json:"integrity,omitempty"`
		Shasum    string `json:"shasum,omitempty"`
	} `json:"dist"`
}

// document is a brief as it is kept.
type document struct {
	// Sent is the hash of what the registry sent, and Digest that of the brief.
	Sent, Digest, ETag string
	// Elsewhere maps a path at the proxy to its tarball, where that is not in the usual place.
	Elsewhere json.RawMessage
	// Native is set for a package that is made for some systems only. Its whole
	// document is asked for, since a registry's short one does not name the C library.
	Native bool
	body   []byte
}

// documents gives each package's document as the registry has it now, and asks only once.
type documents struct {
	remote *registries
	notes  cache.Notes

	mu    sync.Mutex
	asked map[string]func() (document, error)
}

func (d *documents) get(ctx context.Context, name string) (document, error) {
	d.mu.Lock()
	if d.asked[name] == nil {
		d.asked[name] = sync.OnceValues(func() (document, error) { return d.revalidate(ctx, name) })
	}
	answer := d.asked[name]
	d.mu.Unlock()
	return answer()
}

// mostTrusted is the most room that is made for a document on the word of its Content-Length.
const mostTrusted = 8 << 20

// bodies saves making a large buffer for each document.
var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (d *documents) revalidate(ctx context.Context, name string) (document, error) {
	var kept document
	if head, body, _ := bytes.Cut(d.notes.Read(d.key(name)), []byte("\n")); json.Unmarshal(head, &kept) == nil {
		kept.body = body
	}
	now, err := d.fetch(ctx, name, kept)
	if err == nil && now.Native && !kept.Native {
		now, err = d.fetch(ctx, name, document{Native: true})
	}
	if err != nil || now.Sent == kept.Sent && now.ETag == kept.ETag {
		return kept, err
	}
	if head, err := json.Marshal(now); err == nil {
		_ = d.notes.Write(d.key(name), append(append(head, '\n'), now.body...)) // it only saves time
	}
	return now, nil
}

func (d *documents) key(name string) string {
	return cache.Key(layout, "brief", d.remote.documentOf(name))
}

// fetch returns kept if the registry says the same again.
func (d *documents) fetch(ctx context.Context, name string, kept document) (document, error) {
	header := http.Header{"Accept": {"application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8"}}
	if kept.Native {
		header.Set("Accept", "application/json")
	}
	if kept.ETag != "" {
		header.Set("If-None-Match", kept.ETag)
	}
	sent, now := bodies.Get().(*bytes.Buffer), document{}
	defer bodies.Put(sent)
	err := outbound.Fetch(ctx, d.remote.client, d.remote.documentOf(name), header, func(response *http.Response) error {
		sent.Reset()
		if response.StatusCode == http.StatusNotModified {
			now = kept
			return nil
		}
		sent.Grow(int(min(max(response.ContentLength, 0), mostTrusted)) + bytes.MinRead)
		_, err := sent.ReadFrom(io.LimitReader(response.Body, largestDocument))
		now = document{Sent: fmt.Sprintf("%x", sha256.Sum256(sent.Bytes())), ETag: response.Header.Get("ETag")}
		return err
	})
	if err != nil || now.Sent == kept.Sent && now.ETag == kept.ETag {
		return kept, err
	}
	err = d.abridge(name, sent.Bytes(), &now)
	return now, err
}

func (d *documents) abridge(name string, sent []byte, doc *document) (err error) {
	b := brief{Name: name, Tags: map[string]string{}, Versions: map[string]briefEntry{}}
	if err := decodeAsNode(sent, &b); err != nil {
		return err
	}
	elsewhere := map[string]string{}
	for version, entry := range b.Versions {
		at := "/" + name + "/-/" + path.Base(name) + "-" + version + ".tgz"
		if entry.Dist.Tarball != d.remote.of(name).String()+at[1:] {
			elsewhere[at] = entry.Dist.Tarball
		}
		entry.Dist.Tarball = source.ProxyURL + at
		if entry.Dist.Integrity != "" {
			entry.Dist.Shasum = ""
		}
		for _, name := range installEvents {
			entry.Scripted = entry.Scripted || entry.Scripts[name] != nil
		}
		entry.Scripts = nil
		b.Versions[version], doc.Native = entry, doc.Native || bytes.Contains(entry.OS, []byte("linux"))
	}
	if doc.body, err = json.Marshal(b); err == nil {
		doc.Digest = fmt.Sprintf("%x", sha256.Sum256(doc.body))
		doc.Elsewhere, err = json.Marshal(elsewhere)
	}
	return err
}

// decodeAsNode reads JSON with keys that differ by case kept apart, or a "Dependencies"
// would hide from us the "dependencies" that npm obeys. A value of an odd type is passed
// over, so that one release of long ago, which nothing may need, does not spoil the rest.
func decodeAsNode(text []byte, into any) error {
	err := jsonv2.Unmarshal(text, into, jsonv1.DefaultOptionsV1(), jsonv2.MatchCaseInsensitiveNames(false))
	if _, odd := errors.AsType[*jsonv1.UnmarshalTypeError](err); odd {
		return nil
	}
	return err
}

// wasAsked reports whether a package's document was. A shrinkwrap file names tarballs without asking for any.
func (d *documents) wasAsked(name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.asked[name] != nil
}

// listed returns the registry's copy of a release's package.json, or nothing if npm did not go
// by one. The whole copy is fetched only if it has install scripts, or if whole is set.
func (d *documents) listed(ctx context.Context, name, version string, whole bool) (observation.Value, error) {
	if !d.wasAsked(name) {
		return observation.Value{}, nil
	}
	doc, err := d.get(ctx, name)
	if errors.Is(err, outbound.ErrNotFound) || errors.Is(err, outbound.ErrDenied) {
		return observation.Value{}, nil // then npm had the package from a shrinkwrap file
	} else if err != nil {
		return observation.Value{}, err
	}
	var releases packument
	if err := decodeAsNode(doc.body, &releases); err != nil {
		return observation.Value{}, err
	}
	entry, err := releases.entry(version)
	needsWhole := whole || entry.Get("hasInstallScript").BoolOr(false)
	if err != nil || !entry.Exists() || !needsWhole {
		return entry, err
	}
	if releases, err = d.remote.packument(ctx, name); err != nil {
		return observation.Value{}, err
	}
	return releases.entry(version)
}

// tarballAt returns where the registry has the file at a path of the proxy's.
func (d *documents) tarballAt(ctx context.Context, name, file string) string {
	var elsewhere map[string]string
	if d.wasAsked(name) {
		doc, _ := d.get(ctx, name)
		_ = json.Unmarshal(doc.Elsewhere, &elsewhere) // with no document, the usual place is tried
	}
	return cmp.Or(
		elsewhere["/"+name+"/-/"+file],
		d.remote.of(name).String()+name+"/-/"+(&url.URL{Path: file}).EscapedPath(),
	)
}

// addLibraries notes the C library that each optional package is for. npm goes by
// it in installing, but before version 11 leaves it out of a lock.
func (d *documents) addLibraries(ctx context.Context, l lock) error {
	for place, p := range l.Packages {
		if !p.Optional || p.Libc != nil || !slices.Contains(p.OS, "linux") {
			continue
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(p.Resolved, source.ProxyURL+"/"), "/-/")
		if !validName(name) {
			return errUnusual
		}
		var b brief
		doc, err := d.get(ctx, name)
		if err != nil || json.Unmarshal(doc.body, &b) != nil {
			return errUnusual
		}
		if libc := b.Versions[p.Version].Libc; libc != nil && json.Unmarshal(libc, &p.Libc) != nil {
			return errUnusual
		}
		l.Packages[place] = p
	}
	return nil
}

// digests returns that of each document that was asked for, and "" for one that the registry lacks.
func (d *documents) digests(ctx context.Context) map[string]string {
	d.mu.Lock()
	names := slices.Collect(maps.Keys(d.asked))
	d.mu.Unlock()
	digests := map[string]string{}
	for _, name := range names {
		if doc, err := d.get(ctx, name); err == nil {
			digests[name] = doc.Digest
		} else {
			digests[name] = ""
		}
	}
	return digests
}

// unchanged reports whether the registry still says what it said.
func (d *documents) unchanged(ctx context.Context, digests map[string]string) bool {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for name, was := range digests {
		group.Go(func() error {
			doc, err := d.get(ctx, name)
			same := err == nil && doc.Digest == was
			stillMissing := was == "" && errors.Is(err, outbound.ErrNotFound)
			if same || stillMissing {
				return nil
			}
			return source.ErrStale
		})
	}
	return group.Wait() == nil
}
