package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/mcpregistry"
	"github.com/mcpsonde/mcpsonde/prober/internal/optional"
	"github.com/mcpsonde/mcpsonde/prober/internal/osv"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/provenance"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// How long answers are reused. A release's attestation never changes.
const (
	advisoriesFresh  = time.Hour
	entryFresh       = time.Hour
	attestationFresh = 30 * 24 * time.Hour
)

// inquiry is what the optional sources are asked about one package while it boots.
type inquiry struct {
	*Prober
	pkg *source.Package
	// facts is a copy, because the package's own may change during the boot.
	facts observation.Package
	group *optional.Group

	advisories optional.Result[observation.Advisories]
	provenance optional.Result[observation.Provenance]
	entry      optional.Result[observation.RegistryEntry]
	// mistakes has a place for each question's fault in the configuration.
	mistakes [3]error
}

// inquire starts asking. The questions end with ctx, or with [inquiry.fill].
func (p *Prober) inquire(ctx context.Context, r Request, pkg *source.Package) *inquiry {
	q := &inquiry{Prober: p, pkg: pkg, facts: pkg.Facts, group: optional.NewGroup(ctx)}
	online := !p.options.Offline
	if p.options.OSVDump != "" {
		// A dump is no outside source: it is read offline, and waited for.
		q.group.Go(func(context.Context) { q.mistakes[0] = q.readDump(ctx, r.Progress) })
	} else if online && q.facts.PrivateRegistry {
		// Going without the dump would leave malware unchecked, so its download is waited for.
		q.group.Go(func(context.Context) { q.mistakes[0] = q.readPublishedDump(ctx, r) })
	} else if online {
		q.group.Insist(func(ctx context.Context) { q.mistakes[0] = q.askOSV(ctx, r.Refresh) })
	}
	if claim := q.facts.Provenance; online && claim != nil && claim.Status == observation.ProvenanceUnverified &&
		pkg.Attestations != nil {
		q.group.Go(func(ctx context.Context) { q.mistakes[1] = q.askProvenance(ctx) })
	}
	if online && !r.fromEntry && !q.facts.Local && !q.facts.PrivateRegistry && q.facts.RegistryName != "" {
		q.group.Go(func(ctx context.Context) { q.mistakes[2] = q.askRegistry(ctx) })
	}
	return q
}

// fill waits for the answers and adds them to an observation of the package.
func (q *inquiry) fill(o *observation.Observation) error {
	q.group.Wait()
	o.Package.Advisories, o.Package.Provenance = q.advisories.Value, cmp.Or(q.provenance.Value, o.Package.Provenance)
	o.Registry = q.entry.Value
	o.Answers = slices.Concat(o.Answers, q.advisories.Answers, q.provenance.Answers, q.entry.Answers)
	return errors.Join(q.mistakes[:]...)
}

// private reports whether a name must not leave the host. Nor could a public
// record of that name be about this package.
func (q *inquiry) private(name string) bool {
	return q.pkg.Private != nil && q.pkg.Private(name) || q.listedAsPrivate(name)
}

func (p *Prober) listedAsPrivate(name string) bool {
	return slices.ContainsFunc(p.options.PrivatePackages, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a bad pattern is only itself
		return matched || pattern == name || strings.HasPrefix(name, pattern+"/")
	})
}

// tree returns the public packages of the tree and a key for the set. It is not
// known when OSV has no such ecosystem, or there is nothing to go by.
func (q *inquiry) tree() (queries []osv.Query, key string, known bool) {
	ecosystem := osv.Ecosystem(q.facts.Ecosystem)
	all := q.facts.Dependencies
	if !q.facts.Local {
		all = append([]observation.Dependency{{Name: q.facts.Name, Version: q.pkg.Version}}, all...)
	}
	var parts []string
	seen := map[osv.Query]bool{}
	for _, d := range all {
		query := osv.Query{Package: osv.Package{Ecosystem: ecosystem, Name: d.Name}, Version: d.Version}
		if d.Version != "" && !seen[query] && !q.private(d.Name) {
			seen[query], queries, parts = true, append(queries, query), append(parts, ecosystem, d.Name, d.Version)
		}
	}
	return queries, cache.Key(parts...), ecosystem != "" && (len(queries) > 0 || q.facts.Resolved && len(all) == 0)
}

func (q *inquiry) askOSV(ctx context.Context, refresh bool) error {
	base, client, err := q.service("OSV", cmp.Or(q.options.OSV, osv.Official))
	queries, key, known := q.tree()
	if err != nil || !known {
		return err
	}
	from := optional.Source{
		Name:    osv.Source,
		Address: base.String(),
		Notes:   q.cache.Notes(),
		Fresh:   advisoriesFresh,
		Vital:   true,
	}
	if refresh {
		from.Fresh = 0
	}
	q.advisories = optional.Ask(
		ctx,
		from,
		"querybatch",
		key,
		func() (*observation.Advisories, []observation.Answer, error) {
			return osv.API{Base: base, HTTP: client, Notes: from.Notes}.Find(ctx, queries)
		},
	)
	return nil
}

func (q *inquiry) readPublishedDump(ctx context.Context, r Request) error {
	base, client, err := q.service("OSV's dump", cmp.Or(q.options.OSVDumpURL, osv.OfficialDumps))
	queries, _, known := q.tree()
	if err != nil || !known {
		return err
	}
	q.advisories.Value, q.advisories.Answers = q.dumps.Find(ctx, osv.DumpRequest{
		Base: base, HTTP: client, Queries: queries, Refresh: r.Refresh, Progress: r.Progress,
	})
	return nil
}

func (q *inquiry) readDump(ctx context.Context, progress func(string)) error {
	dump, err := osv.OpenDump(q.options.OSVDump, cmp.Or(q.options.CacheDir, os.TempDir()))
	queries, key, known := q.tree()
	if err == nil && known {
		key = cache.Key("dump", key, dump.Stamp)
		if q.cache.Notes().Load(key, &q.advisories) {
			return nil
		}
		slow := time.AfterFunc(time.Second, func() { progress("indexing the OSV dump, which is done once for each copy") })
		defer slow.Stop()
		var unlock func()
		if unlock, err = q.cache.Lock(ctx, dump.Stamp); err == nil {
			defer unlock()
			q.advisories.Value, q.advisories.Answers, err = dump.Find(ctx, queries)
		}
		if err == nil {
			_ = q.cache.Notes().Save(key, q.advisories) // it only saves time
		}
	}
	if err != nil {
		return fmt.Errorf("the OSV dump: %w", err)
	}
	return nil
}

// askProvenance keeps the verdict rather than the bundle alone, because checking
// the signatures takes longer than a warm probe can spare.
func (q *inquiry) askProvenance(ctx context.Context) error {
	var root []byte
	if file := q.options.TrustRoot; file != "" {
		var err error
		if root, err = os.ReadFile(file); err != nil {
			return fmt.Errorf("the Sigstore trust root: %w", err)
		}
	}
	var mistake error
	a, query := q.pkg.Attestations, q.facts.Name+"@"+q.pkg.Version
	from := optional.Source{Name: "npm-attestations", Address: a.Registry, Notes: q.cache.Notes(), Fresh: attestationFresh}
	check := func() (*observation.Provenance, []observation.Answer, error) {
		body, err := outbound.FetchJSON(ctx, a.Client, a.URL, 4<<20)
		if err != nil {
			return nil, nil, err
		}
		var trust *provenance.TrustRoot
		if root != nil {
			if trust, err = provenance.ParseTrustRoot(root); err != nil {
				mistake = fmt.Errorf("the Sigstore trust root %s: %w", q.options.TrustRoot, err)
				return nil, nil, optional.ErrUnrelated
			}
		}
		answer := observation.Answer{Source: from.Name, Query: query, At: time.Now().UTC(), Body: body}
		verdict, err := provenance.Check(body, q.facts.Integrity, trust)
		if err != nil {
			answer.Error = err.Error()
		}
		return verdict, []observation.Answer{answer}, nil
	}
	q.provenance = optional.Ask(ctx, from, query, cache.Key(q.facts.Integrity, string(root)), check)
	return mistake
}

// askRegistry looks up the name that a package claims. Anyone can claim any, so
// the entry counts only if it names the package in turn.
func (q *inquiry) askRegistry(ctx context.Context) error {
	client, err := q.mcpRegistry()
	name := q.facts.RegistryName
	if err != nil || q.private(q.facts.Name) || len(name) > 255 || !nameForms()[KindRegistry].MatchString(name) {
		return err
	}
	from := optional.Source{Name: registrySource, Address: client.Base.String(), Notes: q.cache.Notes(), Fresh: entryFresh}
	own := string(q.facts.Ecosystem) + ":" + q.facts.Name
	q.entry = optional.Ask(ctx, from, name, own, func() (*observation.RegistryEntry, []observation.Answer, error) {
		answers := []observation.Answer{{Source: registrySource, Query: name, At: time.Now().UTC()}}
		e, err := client.Get(ctx, name, "")
		if errors.Is(err, ErrNotFound) || errors.Is(err, mcpregistry.ErrUnreadable) {
			answers[0].Error = err.Error()
			return nil, answers, nil
		} else if err != nil {
			return nil, nil, err
		}
		answers[0].Body = e.Raw
		if !slices.ContainsFunc(e.Packages, func(pkg mcpregistry.Package) bool {
			pkg.Version = ""
			target, err := packageTarget(pkg)
			return err == nil && target.Server() == own
		}) {
			return nil, answers, nil
		}
		// The entry is the latest, so its date is not this release's.
		evidence := e.Evidence(true)
		evidence.PublishedAt = time.Time{}
		return evidence, answers, nil
	})
	return nil
}
