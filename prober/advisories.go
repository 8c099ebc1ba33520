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
	// Ecosystem is that of the trees which held them. An advisory names its own only where that differs.
	Ecosystem observation.Ecosystem
	Releases  []observation.Component
	// PrivateRegistry is set if those trees have private names.
	PrivateRegistry bool
}

// Advisories asks OSV about releases as a probe would, but boots nothing and
// reuses no answer of the API. It returns nil and no error if OSV is deliberately
// not asked. If OSV answered only in part, that part comes with the error.
func (p *Prober) Advisories(ctx context.Context, q AdvisoryQuery) (*observation.Advisories, error) {
	var results []osvResult
	for _, e := range advised {
		if !slices.ContainsFunc(q.Releases, func(c observation.Component) bool { return c.Ecosystem == e }) {
			continue
		}
		withheld, privateRegistry := p.privacy(ctx, e)
		// Evidence that is older than the field says false for a private registry too.
		route := p.osvRoute(q.PrivateRegistry || privateRegistry)
		question := osvQuestion{queries: osvQueries(e, q.Releases, withheld), refresh: true, progress: func(string) {}}
		if route == osvNotAsked || len(question.queries) == 0 {
			continue
		}
		result, err := p.askAgain(ctx, route, question)
		if err != nil {
			return nil, err
		}
		results = append(results, within(q.Ecosystem, e, result))
	}
	result := joinResults(results)
	asked := observation.Observation{Answers: result.Answers}
	if failure, failed := asked.Unanswered(osv.Source); failed {
		return result.Value, fmt.Errorf("OSV did not answer: %s", failure.Error)
	}
	return result.Value, nil
}

func (p *Prober) askAgain(ctx context.Context, route osvRoute, q osvQuestion) (osvResult, error) {
	if route == osvAPI {
		var stop func()
		ctx, stop = optional.OnceReached(ctx)
		defer stop()
	}
	return p.askOSV(ctx, route, q)
}

// advised are the ecosystems that OSV is asked about.
var advised = []observation.Ecosystem{observation.NPM, observation.PyPI}

// within returns an answer about packages of one ecosystem as a tree of another holds it.
func within(tree, e observation.Ecosystem, r osvResult) osvResult {
	if r.Value == nil || tree == e {
		return r
	}
	r.Value = new(*r.Value)
	r.Value.Found = slices.Clone(r.Value.Found)
	for i := range r.Value.Found {
		r.Value.Found[i].Ecosystem = e
	}
	return r
}

func joinResults(results []osvResult) (joined osvResult) {
	for i, r := range results {
		if i > 0 {
			r.Value, r.Answers = joinAdvisories(joined.Value, r.Value), slices.Concat(joined.Answers, r.Answers)
		}
		joined = r
	}
	return joined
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

// osvQueries returns each release of an ecosystem once, in the order given, but for those whose name is withheld.
func osvQueries(e observation.Ecosystem, releases []observation.Component, withheld func(string) bool) []osv.Query {
	var queries []osv.Query
	ecosystem, seen := osv.Ecosystem(e), map[osv.Query]bool{}
	for _, c := range releases {
		query := osv.Query{Package: osv.Package{Ecosystem: ecosystem, Name: c.Name}, Version: c.Version}
		askable := c.Ecosystem == e && c.Version != ""
		if askable && !seen[query] && !withheld(c.Name) {
			seen[query] = true
			queries = append(queries, query)
		}
	}
	return queries
}

// mayNeedDump holds for an image or a bundle with packages, on a host that has a private registry.
func (q *lookups) mayNeedDump(ctx context.Context) bool {
	if slices.Contains(advised, q.facts.Ecosystem) || len(q.facts.Components("")) == 0 {
		return false
	}
	return slices.ContainsFunc(advised, func(e observation.Ecosystem) bool {
		_, privateRegistry := q.privacy(ctx, e)
		return privateRegistry
	})
}

// askAboutTree asks about the public packages of the probed tree.
func (q *lookups) askAboutTree(ctx context.Context, route osvRoute, r Request) (osvResult, error) {
	all, tree := append(q.facts.Components(q.pkg.Version), r.Locked...), q.facts.Ecosystem
	var results []osvResult
	for _, e := range advised {
		withheld, via := q.private, route
		if e != tree && slices.ContainsFunc(all, func(c observation.Component) bool { return c.Ecosystem == e }) {
			// An image or a bundle may have been built with the registry that this host uses.
			var privateRegistry bool
			withheld, privateRegistry = q.privacy(ctx, e)
			via = q.osvRoute(privateRegistry || q.facts.HasPrivateNames())
		}
		question := osvQuestion{queries: osvQueries(e, all, withheld), refresh: r.Refresh, progress: r.Progress}
		knownEmpty := e == tree && q.facts.Resolved && len(all) == 0
		if len(question.queries) == 0 && !knownEmpty {
			continue
		}
		var parts []string
		for _, query := range question.queries {
			parts = append(parts, query.Package.Ecosystem, query.Package.Name, query.Version)
		}
		question.key = cache.Key(parts...)
		result, err := q.askOSV(ctx, via, question)
		if err != nil {
			return result, err
		}
		results = append(results, within(tree, e, result))
	}
	if len(results) == 0 {
		return q.askOSV(ctx, route, osvQuestion{moot: true})
	}
	return joinResults(results), nil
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
		Name: osv.Source, Address: base.String(), Notes: p.cache.Notes(), Fresh: advisoriesFresh, Required: true,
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
