package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/internal/optional"
	"github.com/mcpsonde/mcpsonde/prober/internal/repository"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Origin is where a server's source is. The zero value stands for whatever the
// server itself links to.
type Origin struct {
	dir      string
	url      *url.URL
	revision string
}

// ParseOrigin reads PATH[@REVISION] or URL[@REVISION], where a revision is a
// commit, tag or branch.
func ParseOrigin(text string) (Origin, error) {
	place, revision := text, ""
	if at := strings.LastIndexByte(text, '@'); at > 0 && !isFolder(text) {
		if isFolder(text[:at]) || hasPath(text[:at]) {
			place, revision = text[:at], text[at+1:]
		}
	}
	place = strings.TrimPrefix(place, "file://")
	if isFolder(place) {
		dir, err := filepath.Abs(place)
		return Origin{dir: dir, revision: revision}, err
	}
	u, err := repository.Address(place)
	if err != nil || !strings.Contains(place, ":") {
		return Origin{}, fmt.Errorf(
			"%.100q is neither a folder nor the URL of a git repository",
			observation.RedactSecrets(text),
		)
	}
	return Origin{url: u, revision: revision}, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func hasPath(address string) bool {
	return strings.Contains(strings.Replace(address, "://", "", 1), "/")
}

// Address returns the URL without credentials, or the folder's absolute path.
func (o Origin) Address() string {
	if o.url != nil {
		return repository.Public(o.url)
	}
	return o.dir
}

// Revision returns the commit, tag or branch that was named, or "".
func (o Origin) Revision() string { return o.revision }

// Committed returns an origin that, for a folder under git, means its last
// commit rather than the files as they stand.
func (o Origin) Committed() Origin {
	if o.dir != "" && o.revision == "" {
		if _, err := repository.Open(o.dir, repository.Head); err == nil {
			o.revision = repository.Head
		}
	}
	return o
}

// ReadSource reads the source at an origin that the operator gave. Nothing from
// it runs. A failure to retrieve it is recorded in the result.
func (p *Prober) ReadSource(ctx context.Context, from Origin) (*observation.Source, error) {
	o := new(observation.Observation)
	err := p.addSource(ctx, from, o)
	return o.Source, err
}

// auditShipped reads the package's own files, for when its repository cannot serve.
func (p *Prober) auditShipped(ctx context.Context, pkg *source.Package) *observation.Source {
	ctx, cancel := context.WithTimeout(ctx, p.options.Limits.InstallTimeout)
	defer cancel()
	root, err := os.OpenRoot(pkg.Dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	audit, err := code.Audit(ctx, root.FS(), true)
	if err != nil || audit.Files == 0 {
		return nil
	}
	return &observation.Source{Audit: audit, Shipped: true}
}

// addSource gives an observation its source. It may hold the shipped code's already.
func (p *Prober) addSource(ctx context.Context, from Origin, o *observation.Observation) error {
	o.Source = cmp.Or(o.Source, &observation.Source{})
	s := sourceReader{
		Prober: p,
		from:   from,
		given:  from != Origin{},
		o:      o,
		repo:   &observation.Repository{At: time.Now().UTC()},
	}
	link := linkOf(o)
	if !s.given && link == "" {
		return nil
	}
	o.Source.Repository = s.repo
	if err := s.read(ctx, link); err != nil {
		s.repo.Error = fmt.Sprintf("%.300s", observation.RedactSecrets(err.Error()))
		s.repo.Gone = errors.Is(err, repository.ErrGone)
	}
	return ctx.Err()
}

func linkOf(o *observation.Observation) (link string) {
	if o.Registry != nil {
		link = o.Registry.Repository
	}
	if o.Package != nil {
		link = cmp.Or(o.Package.Repository, link)
	}
	return link
}

// sourceReader reads one server's source.
type sourceReader struct {
	*Prober
	from Origin
	// given is set when the operator named the origin, which is then trusted.
	given bool
	o     *observation.Observation
	repo  *observation.Repository
}

func (s *sourceReader) read(ctx context.Context, link string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Limits.InstallTimeout)
	defer cancel()
	if !s.given {
		if s.from.url, err = repository.Address(link); err != nil {
			return fmt.Errorf("the link %.100q: %w", link, err)
		}
		s.from.url.User = nil
	}
	s.repo.Address, s.repo.Local = s.from.Address(), s.from.dir != ""
	var snapshot *repository.Snapshot
	switch {
	case s.repo.Local && s.from.revision == "":
		if head, err := repository.Open(s.from.dir, repository.Head); err == nil {
			s.repo.ActiveAt = head.ActiveAt
		}
		return s.audit(ctx, s.from.dir, nil)
	case s.repo.Local:
		snapshot, err = repository.Open(s.from.dir, s.from.revision)
	default:
		snapshot, err = s.fetch(ctx)
	}
	if err != nil {
		return err
	}
	s.repo.Commit, s.repo.ActiveAt = snapshot.Commit(), snapshot.ActiveAt
	s.repo.Pinned = snapshot.Revision != repository.Head
	dir, err := os.MkdirTemp("", "mcpsonde-source-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return s.audit(ctx, dir, snapshot)
}

// limits are the packages' own, but lower, since a repository is held in memory.
func (s *sourceReader) limits() archive.Limits {
	return archive.Limits{Bytes: min(s.options.Limits.UnpackedBytes, 256<<20), Files: s.options.Limits.Files}
}

func (s *sourceReader) fetch(ctx context.Context) (*repository.Snapshot, error) {
	var trusted []*url.URL
	p := s.o.Package
	private := p != nil && (p.PrivateRegistry || p.ScopeRegistry != "" || s.listedAsPrivate(p.Name))
	switch {
	case s.given:
		trusted = append(trusted, s.from.url)
	case s.options.Offline:
		return nil, errors.New("it is not asked for when offline")
	case private:
		return nil, errors.New("the package may be private, so its link is not followed; give it with --source")
	}
	snapshot, err := repository.Fetch(ctx, s.network.Transport(trusted...), s.from.url, s.revisions(), s.limits())
	if err == nil && !s.options.Offline && !private {
		s.askForge(ctx)
	}
	return snapshot, err
}

// revisions returns the names that the release's commit may go by, the surest first.
func (s *sourceReader) revisions() (names []string) {
	if s.from.revision != "" {
		return []string{s.from.revision}
	}
	p, version := s.o.Package, s.o.Version
	if p != nil && !s.given {
		if p.Provenance != nil {
			names = append(names, p.Provenance.Commit)
		}
		names = append(names, p.Commit, p.Name+"@"+version, "v"+version, version)
	}
	return append(names, repository.Head)
}

func (s *sourceReader) askForge(ctx context.Context) {
	api, err := url.Parse(repository.ForgeAPI(s.from.url, s.options.Forges))
	if err != nil || api.Host == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	from := optional.Source{Name: "forge", Address: api.Host, Notes: s.cache.Notes(), Fresh: time.Hour}
	result := optional.Ask(
		ctx,
		from,
		s.repo.Address,
		api.String(),
		func() (*observation.Forge, []observation.Answer, error) {
			forge, body, err := repository.AskForge(ctx, &http.Client{Transport: s.network.Transport(api)}, api.String())
			if err != nil {
				return nil, nil, err
			}
			return forge, []observation.Answer{{Source: from.Name, Query: s.repo.Address, At: forge.At, Body: body}}, nil
		},
	)
	s.repo.Forge, s.o.Answers = result.Value, append(s.o.Answers, result.Answers...)
}

// audit reads the files in a folder, having filled it from the snapshot if there is one.
func (s *sourceReader) audit(ctx context.Context, dir string, snapshot *repository.Snapshot) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if snapshot != nil {
		if err := snapshot.Extract(ctx, root, s.limits()); err != nil {
			return err
		}
	}
	home := "."
	if p := s.o.Package; p != nil {
		home = repository.Locate(root.FS(), p.Name)
	}
	s.repo.License = repository.Licence(root.FS(), cmp.Or(home, "."), ".")
	// A linked repository counts for a release only where the release can be found in it.
	holdsRelease := home != "" && s.repo.Pinned
	if s.o.Source.Shipped && !s.given && !holdsRelease {
		return nil
	}
	files, err := fs.Sub(root.FS(), cmp.Or(home, "."))
	if err != nil {
		return err
	}
	audit, err := code.Audit(ctx, files, false)
	if err != nil || audit.Files == 0 {
		return err
	}
	if audit.Handlers > 0 || s.given || !s.o.Source.Shipped {
		s.o.Source.Audit, s.o.Source.Shipped = audit, false
		if home != "." {
			s.repo.Directory = home
		}
	}
	return nil
}

// withSource adds the source to what a probe observed, if the request asks for it.
func (p *Prober) withSource(ctx context.Context, r Request, o *observation.Observation) error {
	if r.Source == nil {
		return nil
	}
	from := *r.Source
	if from == (Origin{}) && r.Target.kind == KindFolder {
		var err error
		if from.dir, err = filepath.Abs(r.Target.name); err != nil {
			return err
		}
	}
	return p.addSource(ctx, from, o)
}
