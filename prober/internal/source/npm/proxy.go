package npm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var packageName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(@[\w~-][\w.~-]*/[\w~-]|[A-Za-z0-9~])[\w.~-]*$`)
})

func validName(name string) bool { return len(name) <= 214 && packageName().MatchString(name) }

// ownPackage is the package being probed. The proxy serves it from the tarball
// that was verified, so npm cannot be handed other bytes or other dependencies.
type ownPackage struct {
	name, tarball, integrity string
	manifest                 manifest
	local                    bool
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
	doc.Members = append(doc.Members, text("name", o.name), text("version", o.version()),
		observation.Member{Key: "_hasShrinkwrap", Value: observation.Value{Type: observation.Bool, Text: fmt.Sprint(o.manifest.has("npm-shrinkwrap.json"))}},
		observation.Member{Key: "dist", Value: object(text("tarball", source.ProxyURL+o.path()), text("integrity", o.integrity))})
	return doc
}

// proxy is an install's only way out. It gets package documents and their
// tarballs, and adds the credentials.
type proxy struct {
	remote *registries
	own    ownPackage
	source.Relay

	mu sync.Mutex
	// tarballs maps the paths given to npm to where the registry said they are.
	tarballs map[string]string
}

func newProxy(remote *registries, own ownPackage, limits archive.Limits) *proxy {
	return &proxy{remote: remote, own: own, Relay: source.Relay{Registry: "the npm registry", Limits: limits}, tarballs: map[string]string{}}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, file, isTarball := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/-/")
	if r.Method != http.MethodGet || !validName(name) || isTarball && (!strings.HasSuffix(file, ".tgz") || strings.Contains(file, "..")) {
		http.Error(w, "only packages can be fetched here", http.StatusForbidden)
		return
	}
	p.Pass(w, r, name, func() error {
		switch {
		case r.URL.Path == p.own.path():
			http.ServeFile(w, r, p.own.tarball)
			return nil
		case isTarball:
			return p.tarball(w, r, name, file)
		}
		return p.packument(w, r, name)
	})
}

// packument passes on a package's releases with their tarballs at the proxy.
func (p *proxy) packument(w http.ResponseWriter, r *http.Request, name string) error {
	doc := struct {
		Name     string                                `json:"name"`
		Tags     map[string]string                     `json:"dist-tags"`
		Versions map[string]map[string]json.RawMessage `json:"versions"`
	}{Name: name, Tags: map[string]string{}, Versions: map[string]map[string]json.RawMessage{}}
	// A local package's name is its owner's business, and may be anyone's in the registry.
	if name != p.own.name || !p.own.local {
		body, err := p.remote.document(r.Context(), name, "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8")
		if err != nil {
			return err
		}
		if err := json.Unmarshal(body, &doc); err != nil {
			return err
		}
		p.redirect(name, doc.Versions)
	}
	if name == p.own.name && doc.Versions != nil {
		var entry map[string]json.RawMessage
		if err := json.Unmarshal([]byte(p.own.entry().String()), &entry); err != nil {
			return err
		}
		doc.Versions[p.own.version()] = entry
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(doc) // npm reports a broken transfer itself
	return nil
}

func (p *proxy) redirect(name string, versions map[string]map[string]json.RawMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for version, entry := range versions {
		dist, err := observation.ParseValue(entry["dist"], 20)
		if err != nil {
			continue
		}
		at := "/" + name + "/-/" + filepath.Base(name) + "-" + version + ".tgz"
		p.tarballs[at] = dist.Get("tarball").Str()
		entry["dist"] = []byte(object(text("tarball", source.ProxyURL+at), text("integrity", dist.Get("integrity").Str()), text("shasum", dist.Get("shasum").Str())).String())
	}
}

// tarball passes on a file only once it is whole, so that a transfer which
// breaks off can be tried again unseen.
func (p *proxy) tarball(w http.ResponseWriter, r *http.Request, name, file string) error {
	p.mu.Lock()
	// A shrinkwrap file names tarballs without asking for their documents.
	address := cmp.Or(p.tarballs[r.URL.Path], p.remote.of(name).String()+name+"/-/"+(&url.URL{Path: file}).EscapedPath())
	p.mu.Unlock()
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
	err = outbound.Fetch(r.Context(), p.remote.client, address, nil, func(response *http.Response) (err error) {
		size, err = io.Copy(io.NewOffsetWriter(spool, 0), io.LimitReader(response.Body, room+1))
		return err
	})
	_, over := p.Spend(size)
	err = cmp.Or(err, over)
	if err == nil {
		http.ServeContent(w, r, "package.tgz", time.Time{}, io.NewSectionReader(spool, 0, size))
	}
	return err
}
