package pypi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// proxy is uv's only way out. It lists projects' wheels and hands over those
// that it listed, verified. Source distributions are never offered, so that uv
// has nothing to build.
type proxy struct {
	source.Relay
	index *index
	// spool holds each download, as uv reads a wheel in several requests.
	spool string

	mu     sync.Mutex
	offers map[string]*offer
	// sourceOnly names the projects asked for that have files but no wheel.
	sourceOnly []string
	// digests holds those of the wheels downloaded, by "NAME VERSION".
	digests map[string]string
}

type offer struct {
	file
	project string
	once    sync.Mutex
	saved   bool
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	offered := p.offers[r.URL.Path]
	p.mu.Unlock()
	name, isPage := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, "/"), "/simple/")
	switch reads := r.Method == http.MethodGet || r.Method == http.MethodHead; {
	case reads && isPage && validName(name):
		p.Pass(w, r, name, func() error { return p.page(w, r, name) })
	case reads && offered != nil:
		p.Pass(w, r, offered.project, func() error { return p.send(w, r, offered) })
	default:
		http.Error(w, "only packages can be fetched here", http.StatusForbidden)
	}
}

func (p *proxy) page(w http.ResponseWriter, r *http.Request, name string) error {
	files, err := p.index.files(r.Context(), name)
	if err != nil {
		return err
	}
	wheels := []file{}
	p.mu.Lock()
	for _, f := range files {
		if !isWheel(f.Name) {
			continue
		}
		at := "/files/" + cache.Key(f.URL) + "/" + f.Name
		if p.offers[at] == nil {
			p.offers[at] = &offer{file: f, project: name}
			p.offers[at+".metadata"] = &offer{file: file{Name: f.Name + ".metadata", URL: f.URL + ".metadata"}, project: name}
		}
		if f.URL = source.ProxyURL + at; f.Hashes == nil {
			f.Hashes = map[string]string{}
		}
		wheels = append(wheels, f)
	}
	if len(wheels) == 0 && len(files) > 0 && !slices.Contains(p.sourceOnly, name) {
		p.sourceOnly = append(p.sourceOnly, name)
	}
	p.mu.Unlock()
	w.Header().Set("Content-Type", simpleJSON)
	_ = json.NewEncoder(w).Encode(map[string]any{"meta": map[string]string{"api-version": "1.0"}, "name": name, "files": wheels}) // uv reports a broken transfer itself
	return nil
}

func (p *proxy) send(w http.ResponseWriter, r *http.Request, o *offer) error {
	saved := filepath.Join(p.spool, cache.Key(o.URL))
	o.once.Lock()
	defer o.once.Unlock()
	if !o.saved {
		_, err := p.Spend(0)
		if err == nil {
			err = p.index.download(r.Context(), o.file, saved, p.Limits)
		}
		info, missing := os.Stat(saved)
		if err = cmp.Or(err, missing); err != nil {
			return err
		}
		if _, err := p.Spend(info.Size()); err != nil {
			return err
		}
		o.saved = true
		p.mu.Lock()
		p.digests[o.project+" "+versionIn(o.Name, o.project)], _ = o.digest()
		p.mu.Unlock()
	}
	http.ServeFile(w, r, saved)
	return nil
}
