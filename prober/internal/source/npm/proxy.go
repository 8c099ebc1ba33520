package npm

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var packageName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(@[\w~-][\w.~-]*/[\w~-]|[A-Za-z0-9~])[\w.~-]*$`)
})

func validName(name string) bool { return len(name) <= 214 && packageName().MatchString(name) }

func isTarball(file string) bool {
	return strings.HasSuffix(file, ".tgz") && !strings.Contains(file, "..")
}

// ownPackage is the package being probed. The proxy serves it from the tarball
// that was verified, so npm cannot be handed other bytes.
type ownPackage struct {
	name, tarball, integrity string
	manifest                 manifest
	local, shrinkwrap        bool
}

func (o ownPackage) version() string {
	if v, err := semver.StrictNewVersion(o.manifest.Get("version").Str()); err == nil {
		return strings.TrimSuffix(v.String(), "+"+v.Metadata())
	}
	return "0.0.0"
}

func (o ownPackage) path() string { return "/" + o.name + "/-/probed.tgz" }

func object(members ...observation.Member) observation.Value {
	return observation.Value{Type: observation.Object, Members: members}
}

func text(key, value string) observation.Member {
	return observation.Member{Key: key, Value: observation.Text(value)}
}

// entry is the package as a registry would describe it.
func (o ownPackage) entry() observation.Value {
	doc := o.manifest.Without("name", "version", "dist", "_hasShrinkwrap")
	doc.Members = append(
		doc.Members,
		text("name", o.name),
		text("version", o.version()),
		observation.Member{
			Key:   "_hasShrinkwrap",
			Value: observation.Value{Type: observation.Bool, Text: fmt.Sprint(o.shrinkwrap)},
		},
		observation.Member{
			Key:   "dist",
			Value: object(text("tarball", source.ProxyURL+o.path()), text("integrity", o.integrity)),
		},
	)
	return doc
}

// proxy is an install's only way out. It gets package documents and their
// tarballs, and adds the credentials.
type proxy struct {
	*documents
	own ownPackage
	source.Relay
	// install outlasts npm's requests, whose answers are shared.
	install context.Context
	// thorough is set if npm asks for whole documents, as the versions that heed a package's C library do.
	thorough atomic.Bool
}

func newProxy(
	ctx context.Context,
	remote *registries,
	notes cache.Notes,
	own ownPackage,
	limits archive.Limits,
) *proxy {
	return &proxy{
		documents: &documents{remote: remote, notes: notes, asked: map[string]func() (document, error){}},
		own:       own, Relay: source.Relay{Registry: "the npm registry", Limits: limits}, install: ctx,
	}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, file, wantsTarball := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/-/")
	validPath := validName(name) && (!wantsTarball || isTarball(file))
	if r.Method != http.MethodGet || !validPath {
		http.Error(w, "only packages can be fetched here", http.StatusForbidden)
		return
	}
	p.Pass(w, r, name, func() error {
		switch {
		case r.URL.Path == p.own.path():
			http.ServeFile(w, r, p.own.tarball)
			return nil
		case wantsTarball:
			return p.tarball(w, r, name, file)
		}
		if !strings.Contains(r.Header.Get("Accept"), "install-v1") {
			p.thorough.Store(true)
		}
		return p.packument(w, name)
	})
}

// packument passes on a package's releases with their tarballs at the proxy.
func (p *proxy) packument(w http.ResponseWriter, name string) (err error) {
	doc := document{body: []byte(`{"versions": {}}`)}
	// A local package's name is its owner's business, and may be anyone's in the registry.
	if name != p.own.name || !p.own.local {
		if doc, err = p.get(p.install, name); err != nil {
			return err
		}
	}
	if name == p.own.name {
		withOwn := struct {
			Name     string                     `json:"name"`
			Tags     map[string]string          `json:"dist-tags"`
			Versions map[string]json.RawMessage `json:"versions"`
		}{Name: name, Tags: map[string]string{}}
		if err := json.Unmarshal(doc.body, &withOwn); err != nil {
			return err
		}
		if withOwn.Versions == nil {
			return outbound.ErrNotFound
		}
		withOwn.Versions[p.own.version()] = []byte(p.own.entry().String())
		if doc.body, err = json.Marshal(withOwn); err != nil {
			return err
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store") // npm's cache is thrown away
	_, _ = w.Write(doc.body)                    // npm reports a broken transfer itself
	return nil
}

// tarball passes on a file only once it is whole, so that a transfer which
// breaks off can be tried again unseen.
func (p *proxy) tarball(w http.ResponseWriter, r *http.Request, name, file string) error {
	return p.spool(r.Context(), p.tarballAt(p.install, name, file), func(content *io.SectionReader) error {
		http.ServeContent(w, r, "package.tgz", time.Time{}, content)
		return nil
	})
}

// spool downloads a file, within what is left of the limits, and has use read it.
func (p *proxy) spool(ctx context.Context, address string, use func(*io.SectionReader) error) error {
	room, err := p.Spend(0)
	if err != nil {
		return err
	}
	spool, err := os.CreateTemp(filepath.Dir(p.own.tarball), "spool-")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	var size int64
	err = outbound.Fetch(ctx, p.remote.client, address, nil, func(response *http.Response) (err error) {
		size, err = io.Copy(io.NewOffsetWriter(spool, 0), io.LimitReader(response.Body, room+1))
		return err
	})
	_, overLimit := p.Spend(size) // a failed download counts too
	if err != nil {
		return err
	}
	if overLimit != nil {
		return overLimit
	}
	return use(io.NewSectionReader(spool, 0, size))
}
