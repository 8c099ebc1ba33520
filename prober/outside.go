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
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/provenance"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// How long answers are reused. A release's attestation never changes.
const (
	entryFresh       = time.Hour
	attestationFresh = 30 * 24 * time.Hour
)

// lookups holds the questions put to the optional sources about one package while it boots.
type lookups struct {
	*Prober
	pkg *source.Package
	// facts is a copy, because the package's own may change during the boot.
	facts observation.Package
	group *optional.Group

	advisories optional.Result[observation.Advisories]
	provenance optional.Result[observation.Provenance]
	entry      optional.Result[observation.RegistryEntry]
	// Each lookup's error in the configuration. A source's own failure is among its answers.
	advisoriesErr, provenanceErr, entryErr error
}

// startLookups starts asking. The questions end with ctx, or with [lookups.fill].
func (p *Prober) startLookups(ctx context.Context, r Request, pkg *source.Package) *lookups {
	q := &lookups{Prober: p, pkg: pkg, facts: pkg.Facts, group: optional.NewGroup(ctx)}
	online := !p.options.Offline
	route := p.osvRoute(q.facts.HasPrivateNames())
	ask := func(ctx context.Context) { q.advisories, q.advisoriesErr = q.askAboutTree(ctx, route, r) }
	switch {
	case route == osvNotAsked:
	case route == osvAPI && !q.mayNeedDump(ctx):
		q.group.GoRequired(ask)
	default:
		// Going without a dump would leave malware unchecked, so it is waited for, its download too.
		q.group.Go(func(context.Context) { ask(ctx) })
	}
	unverified := q.facts.Provenance != nil && q.facts.Provenance.Status == observation.ProvenanceUnverified
	if online && unverified && pkg.Attestations != nil {
		q.group.Go(func(ctx context.Context) { q.provenanceErr = q.askProvenance(ctx) })
	}
	claimsEntry := !q.facts.Local && !q.facts.PrivateRegistry && q.facts.RegistryName != ""
	if online && !r.fromEntry && claimsEntry {
		q.group.Go(func(ctx context.Context) { q.entryErr = q.askRegistry(ctx) })
	}
	return q
}

// fill waits for the answers and adds them to an observation of the package.
func (q *lookups) fill(o *observation.Observation) error {
	q.group.Wait()
	o.Package.Advisories, o.Package.Provenance = q.advisories.Value, cmp.Or(q.provenance.Value, o.Package.Provenance)
	o.Package.NameWithheld = !q.facts.Local && q.private(q.facts.Name)
	o.Registry = q.entry.Value
	o.Answers = slices.Concat(o.Answers, q.advisories.Answers, q.provenance.Answers, q.entry.Answers)
	return errors.Join(q.advisoriesErr, q.provenanceErr, q.entryErr)
}

// private reports whether a name must not leave the host. Nor could a public
// record of that name be about this package.
func (q *lookups) private(name string) bool {
	return q.pkg.Private != nil && q.pkg.Private(name) || q.listedAsPrivate(name)
}

func (p *Prober) listedAsPrivate(name string) bool {
	return slices.ContainsFunc(p.options.PrivatePackages, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a bad pattern is only itself
		return matched || pattern == name || strings.HasPrefix(name, pattern+"/")
	})
}

// askProvenance keeps the verdict rather than the bundle alone, because checking
// the signatures takes longer than a warm probe can spare.
func (q *lookups) askProvenance(ctx context.Context) error {
	var root []byte
	if file := q.options.TrustRoot; file != "" {
		var err error
		if root, err = os.ReadFile(file); err != nil {
			return fmt.Errorf("the Sigstore trust root: %w", err)
		}
	}
	var configErr error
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
				configErr = fmt.Errorf("the Sigstore trust root %s: %w", q.options.TrustRoot, err)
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
	return configErr
}

// askRegistry looks up the name that a package claims. Anyone can claim any, so
// the entry counts only if it names the package in turn.
func (q *lookups) askRegistry(ctx context.Context) error {
	client, err := q.mcpRegistry()
	name := q.facts.RegistryName
	if err != nil || q.private(q.facts.Name) {
		return err
	}
	if len(name) > 255 || !nameForms()[KindRegistry].MatchString(name) {
		return nil
	}
	from := optional.Source{Name: registrySource, Address: client.Base.String(), Notes: q.cache.Notes(), Fresh: entryFresh}
	own := CanonicalServer(string(q.facts.Ecosystem) + ":" + q.facts.Name)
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
