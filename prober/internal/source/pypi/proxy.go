package pypi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// lastResortTags are those of a wheel that fits every Python 3, and that uv and
// pip take only if no other wheel of the release fits.
const lastResortTags = "-py30-none-any.whl"

// proxy is the only way out for uv or pip. It lists projects' wheels and hands
// over those that it listed, verified.
//
// A source distribution is never handed over, since building it would run its
// code here. It is listed as a wheel with [lastResortTags], so that the same
// release is chosen as on a user's machine. A request for that wheel fails, and
// tells the installer what to build before it tries again.
type proxy struct {
	source.Relay
	index *index
	host  source.Host
	// spool holds each download that has no digest, as a wheel may be read in several requests.
	spool string
	// before is the installer's.
	before time.Time

	mu     sync.Mutex
	pages  map[string][]file
	offers map[string]*offer
	// wanted holds the source distributions that were asked for and are yet to be built.
	wanted []*offer
	// served holds the files that were downloaded, by [offer.release].
	served map[string]file
}

// offer is a file that the proxy has listed.
type offer struct {
	file
	project string
	once    sync.Mutex
	counted bool
	// built is set for a source distribution whose wheel is now among the installer's.
	built bool
}

func newProxy(x *index, in *installer) *proxy {
	return &proxy{
		Relay:  source.Relay{Registry: "the Python package index", Limits: in.Unpacked},
		index:  x,
		spool:  in.work,
		host:   in.Host,
		before: in.before,
		pages:  map[string][]file{},
		offers: map[string]*offer{},
		served: map[string]file{},
	}
}

// releaseName names a version of a project in one spelling.
func releaseName(project, version string) string {
	if v, err := pep440.Parse(version); err == nil {
		version = v.String()
	}
	return project + " " + version
}

func (o *offer) release() string { return releaseName(o.project, versionIn(o.Name, o.project)) }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	offered := p.offers[r.URL.Path]
	p.mu.Unlock()
	name, isPage := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, "/"), "/simple/")
	switch reads := r.Method == http.MethodGet || r.Method == http.MethodHead; {
	case reads && isPage && validName(name):
		p.Pass(w, r, name, func() error { return p.page(r.Context(), w, name) })
	case reads && offered != nil && isSource(offered.Name):
		p.want(offered)
		http.Error(w, "this release must be built first", http.StatusNotFound)
	case reads && offered != nil:
		p.Pass(w, r, offered.project, func() error { return p.send(w, r, offered) })
	default:
		http.Error(w, "only packages can be fetched here", http.StatusForbidden)
	}
}

func (p *proxy) want(o *offer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !o.built && !slices.Contains(p.wanted, o) {
		p.wanted = append(p.wanted, o)
	}
}

// takeWanted returns the source distributions that were asked for since the last call.
func (p *proxy) takeWanted() (wanted []*offer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted, p.wanted = p.wanted, nil
	return wanted
}

// withdraw stops listing a source distribution, now that it has a wheel.
func (p *proxy) withdraw(o *offer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o.built = true
	p.served[o.release()] = o.file
}

// files lists a project's files as the index first gave them.
func (p *proxy) files(ctx context.Context, name string) ([]file, error) {
	p.mu.Lock()
	files, known := p.pages[name]
	p.mu.Unlock()
	if known {
		return files, nil
	}
	return p.index.files(ctx, name)
}

func (p *proxy) hides(f file) bool { return !p.before.IsZero() && !f.uploaded().Before(p.before) }

func (p *proxy) page(ctx context.Context, w http.ResponseWriter, name string) error {
	files, err := p.files(ctx, name)
	if err != nil {
		return err
	}
	var page struct {
		Meta struct {
			Version string `json:"api-version"`
		} `json:"meta"`
		Name  string `json:"name"`
		Files []file `json:"files"`
	}
	page.Meta.Version, page.Name, page.Files = "1.0", name, p.list(name, files)
	w.Header().Set("Content-Type", simpleJSON)
	_ = json.NewEncoder(w).Encode(page) // its reader reports a broken transfer itself
	return nil
}

// list offers a project's files, and returns them as the proxy's page shows them.
func (p *proxy) list(name string, files []file) []file {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pages[name] = files
	listed, sources, versions := []file{}, map[string]bool{}, map[string]bool{}
	for _, f := range files {
		if p.hides(f) {
			continue
		}
		// Most of a native library's wheels are for other machines. One is enough for
		// the installer to know of the release, and to say that none fits.
		if isWheel(f.Name) && isForOtherMachines(f.Name) {
			version := versionIn(f.Name, name)
			if versions[version] {
				continue
			}
			versions[version] = true
		}
		shown := f
		if !isWheel(f.Name) {
			version, err := pep440.Parse(versionIn(f.Name, name))
			if err != nil || sources[version.String()] {
				continue
			}
			sources[version.String()] = true
			shown = file{RequiresPython: f.RequiresPython, UploadTime: f.UploadTime, Yanked: f.Yanked}
			shown.Name = strings.ReplaceAll(name, "-", "_") + "-" + version.String() + lastResortTags
		}
		at := "/files/" + cache.Key(f.address()) + "/" + shown.Name
		if p.offers[at] == nil {
			p.offers[at] = &offer{file: f, project: name}
			beside := file{Name: f.Name + ".metadata", URL: f.address() + ".metadata", index: f.index}
			p.offers[at+".metadata"] = &offer{file: beside, project: name}
		}
		shown.URL = source.ProxyURL + at
		if shown.Hashes == nil {
			shown.Hashes = map[string]string{}
		}
		if !p.offers[at].built {
			listed = append(listed, shown)
		}
	}
	return listed
}

func (p *proxy) send(w http.ResponseWriter, r *http.Request, o *offer) error {
	o.once.Lock()
	defer o.once.Unlock()
	if _, err := p.Spend(0); err != nil {
		return err
	}
	content, err := p.fetch(r.Context(), o.file)
	if err != nil {
		return err
	}
	defer content.Close()
	if !o.counted {
		info, err := content.Stat()
		if err != nil {
			return err
		}
		if _, err := p.Spend(info.Size()); err != nil {
			return err
		}
		o.counted = true
		p.mu.Lock()
		p.served[o.release()] = o.file
		p.mu.Unlock()
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, content)
	return nil
}

// fetch returns a dependency's file. One with a digest is downloaded once, and kept.
func (p *proxy) fetch(ctx context.Context, f file) (*os.File, error) {
	digest, _ := f.digest()
	if digest == "" {
		saved := filepath.Join(p.spool, cache.Key(f.address()))
		if earlier, err := os.Open(saved); err == nil {
			return earlier, nil
		}
		if err := p.index.download(ctx, f, saved, p.Limits); err != nil {
			return nil, errors.Join(err, os.RemoveAll(saved))
		}
		return os.Open(saved)
	}
	// The index and the name count too, so that one project's claim cannot bring in another's file.
	key := cache.Key(layout, "file", f.index.Redacted(), f.Name, digest)
	tree, err := p.host.Share(key, func(files string) error {
		return p.index.download(ctx, f, filepath.Join(files, "file"), p.Limits)
	})
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	return os.Open(filepath.Join(tree.Files(), "file"))
}
