package prober

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/optional"
	"github.com/mcpsonde/mcpsonde/prober/internal/osv"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/npm"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// advisoriesFresh is how long a probe reuses an answer of OSV's API.
const advisoriesFresh = time.Hour

// AdvisoryQuery names releases to ask OSV about.
type AdvisoryQuery struct {
	Ecosystem observation.Ecosystem
	// Releases need only their Name and Version.
	Releases []observation.Dependency
	// PrivateRegistry is that of the [observation.Package] whose tree held them.
	PrivateRegistry bool
}

// Advisories asks OSV about releases as a probe would, but boots nothing and
// reuses no answer of the API. It returns nil and no error if OSV is deliberately
// not asked. If OSV answered only in part, that part comes with the error.
func (p *Prober) Advisories(ctx context.Context, q AdvisoryQuery) (*observation.Advisories, error) {
	if osv.Ecosystem(q.Ecosystem) == "" {
		return nil, nil
	}
	withheld, privateRegistry := p.privacy(ctx, q.Ecosystem)
	// Evidence that is older than the field says false for a private registry too.
	route := p.osvRoute(q.PrivateRegistry || privateRegistry)
	question := osvQuestion{
		queries: osvQueries(q.Ecosystem, q.Releases, withheld), refresh: true, progress: func(string) {},
	}
	if route == osvNotAsked || len(question.queries) == 0 {
		return nil, nil
	}
	if route == osvAPI {
		var stop func()
		ctx, stop = optional.OnceReached(ctx)
		defer stop()
	}
	result, err := p.askOSV(ctx, route, question)
	if err != nil {
		return nil, err
	}
	asked := observation.Observation{Answers: result.Answers}
	if failure, failed := asked.Unanswered(osv.Source); failed {
		return result.Value, fmt.Errorf("OSV did not answer: %s", failure.Error)
	}
	return result.Value, nil
}

// privacy returns what today's settings say of an ecosystem: which names must not
// leave the host, and whether its default registry takes credentials.
func (p *Prober) privacy(
	ctx context.Context, e observation.Ecosystem,
) (withheld func(name string) bool, privateRegistry bool) {
	if e == observation.PyPI {
		return p.listedAsPrivate, p.pypiSource().HasPrivateIndex(ctx)
	}
	from := p.npmSource()
	scoped := npm.Private(ctx, from.Host, from.Node)
	return func(name string) bool { return scoped(name) || p.listedAsPrivate(name) }, from.HasPrivateRegistry(ctx)
}

// osvRoute is the way by which OSV's records are reached.
type osvRoute int

const (
	osvNotAsked osvRoute = iota
	// osvOwnDump is the operator's copy. It is no outside source, so it is read offline too.
	osvOwnDump
	// osvPublishedDump is downloaded whole, so that no package is named to anybody.
	osvPublishedDump
	osvAPI
)

func (p *Prober) osvRoute(privateRegistry bool) osvRoute {
	switch {
	case p.options.OSVDump != "":
		return osvOwnDump
	case p.options.Offline:
		return osvNotAsked
	case privateRegistry:
		return osvPublishedDump
	}
	return osvAPI
}

// osvQuestion is what OSV is asked about packages of one ecosystem.
type osvQuestion struct {
	queries []osv.Query
	// key is what the answer is kept under. With none it is not kept.
	key string
	// moot is set if there is nothing to go by, so that only the settings are checked.
	moot     bool
	refresh  bool
	progress func(string)
}

// osvQueries returns each release once, in the order given, but for those whose name is withheld.
func osvQueries(e observation.Ecosystem, releases []observation.Dependency, withheld func(string) bool) []osv.Query {
	var queries []osv.Query
	ecosystem, seen := osv.Ecosystem(e), map[osv.Query]bool{}
	for _, d := range releases {
		query := osv.Query{Package: osv.Package{Ecosystem: ecosystem, Name: d.Name}, Version: d.Version}
		if d.Version != "" && !seen[query] && !withheld(d.Name) {
			seen[query] = true
			queries = append(queries, query)
		}
	}
	return queries
}

// treeQuestion asks about the public packages of the probed tree.
func (q *inquiry) treeQuestion(r Request) osvQuestion {
	all := q.facts.Dependencies
	if !q.facts.Local {
		all = slices.Concat([]observation.Dependency{{Name: q.facts.Name, Version: q.pkg.Version}}, all)
	}
	queries := osvQueries(q.facts.Ecosystem, all, q.private)
	var parts []string
	for _, query := range queries {
		parts = append(parts, query.Package.Ecosystem, query.Package.Name, query.Version)
	}
	knownEmpty := q.facts.Resolved && len(all) == 0
	return osvQuestion{
		queries: queries, key: cache.Key(parts...), refresh: r.Refresh, progress: r.Progress,
		moot: osv.Ecosystem(q.facts.Ecosystem) == "" || len(queries) == 0 && !knownEmpty,
	}
}

type osvResult = optional.Result[observation.Advisories]

// askOSV returns an error only for a fault in the settings. OSV's own failure is among the answers.
func (p *Prober) askOSV(ctx context.Context, route osvRoute, q osvQuestion) (osvResult, error) {
	switch route {
	case osvOwnDump:
		result, err := p.readOwnDump(ctx, q)
		if err != nil {
			return result, fmt.Errorf("the OSV dump: %w", err)
		}
		return result, nil
	case osvPublishedDump:
		return p.readPublishedDump(ctx, q)
	case osvAPI:
		return p.askAPI(ctx, q)
	default:
		return osvResult{}, nil
	}
}

func (p *Prober) askAPI(ctx context.Context, q osvQuestion) (osvResult, error) {
	base, client, err := p.service("OSV", cmp.Or(p.options.OSV, osv.Official))
	if err != nil || q.moot {
		return osvResult{}, err
	}
	from := optional.Source{
		Name: osv.Source, Address: base.String(), Notes: p.cache.Notes(), Fresh: advisoriesFresh, Vital: true,
	}
	if q.refresh {
		from.Fresh = 0
	}
	find := func() (*observation.Advisories, []observation.Answer, error) {
		return osv.API{Base: base, HTTP: client, Notes: from.Notes}.Find(ctx, q.queries)
	}
	return optional.Ask(ctx, from, "querybatch", q.key, find), nil
}

func (p *Prober) readPublishedDump(ctx context.Context, q osvQuestion) (result osvResult, _ error) {
	base, client, err := p.service("OSV's dump", cmp.Or(p.options.OSVDumpURL, osv.OfficialDumps))
	if err != nil || q.moot {
		return result, err
	}
	result.Value, result.Answers = p.dumps.Find(ctx, osv.DumpRequest{
		Base: base, HTTP: client, Queries: q.queries, Refresh: q.refresh, Progress: q.progress,
	})
	return result, nil
}

func (p *Prober) readOwnDump(ctx context.Context, q osvQuestion) (result osvResult, _ error) {
	dump, err := osv.OpenDump(p.options.OSVDump, cmp.Or(p.options.CacheDir, os.TempDir()))
	if err != nil || q.moot {
		return result, err
	}
	key := cache.Key("dump", q.key, dump.Stamp)
	if q.key != "" && p.cache.Notes().Load(key, &result) {
		return result, nil
	}
	slow := time.AfterFunc(time.Second, func() { q.progress("indexing the OSV dump, which is done once for each copy") })
	defer slow.Stop()
	unlock, err := p.cache.Lock(ctx, dump.Stamp)
	if err != nil {
		return result, err
	}
	defer unlock()
	result.Value, result.Answers, err = dump.Find(ctx, q.queries)
	if err == nil && q.key != "" {
		_ = p.cache.Notes().Save(key, result) // it only saves time
	}
	return result, err
}
