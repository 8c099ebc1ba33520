package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const schema = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"

// entry is one version of a server, as the registry's API gives it.
type entry struct {
	Server serverJSON `json:"server"`
	Meta   struct {
		Record record `json:"io.modelcontextprotocol.registry/official"`
	} `json:"_meta"`
}

type record struct {
	Status      string    `json:"status"`
	PublishedAt time.Time `json:"publishedAt"`
	UpdatedAt   time.Time `json:"updatedAt"`
	IsLatest    bool      `json:"isLatest"`
}

type serverJSON struct {
	Schema      string        `json:"$schema"`
	Name        string        `json:"name"`
	Description string        `json:"description"`
	Version     string        `json:"version"`
	Packages    []packageJSON `json:"packages,omitempty"`
	Remotes     []transport   `json:"remotes,omitempty"`
}

type packageJSON struct {
	RegistryType string     `json:"registryType"`
	Identifier   string     `json:"identifier"`
	Version      string     `json:"version,omitempty"`
	Transport    transport  `json:"transport"`
	Arguments    []argument `json:"packageArguments,omitempty"`
	Variables    []input    `json:"environmentVariables,omitempty"`
}

type transport struct {
	Type    string  `json:"type"`
	URL     string  `json:"url,omitempty"`
	Headers []input `json:"headers,omitempty"`
}

type argument struct {
	Type      string `json:"type"`
	Value     string `json:"value,omitempty"`
	ValueHint string `json:"valueHint,omitempty"`
}

type input struct {
	Name       string `json:"name"`
	IsRequired bool   `json:"isRequired"`
	IsSecret   bool   `json:"isSecret"`
}

func inputs(names []string) (all []input) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		all = append(all, input{name, true, prober.SecretName(name)})
	}
	return all
}

// entry gives the names of what a server needs, and no value or argument of the operator's.
func (r release) entry() entry {
	about := strings.TrimSpace(visible.Line(r.description))
	description := []rune(cmp.Or(about, r.target.Server()))
	e := entry{Server: serverJSON{
		Schema: schema, Name: r.name, Description: string(description[:min(len(description), 100)]),
		Version: cmp.Or(r.status.Version, "1.0.0"), // a remote has none, and the format wants one
	}}
	updated := *r.status.ObservedAt
	if r.status.ChangedAt.After(updated) {
		updated = r.status.ChangedAt
	}
	e.Meta.Record = record{Status: "active", PublishedAt: cmp.Or(r.published, *r.status.ObservedAt), UpdatedAt: updated}
	if r.target.Kind() == prober.KindRemote {
		e.Server.Remotes = []transport{{r.transport, r.target.String(), inputs(r.recipe.Headers)}}
		return e
	}
	p := packageJSON{
		RegistryType: string(r.target.Kind()), Identifier: r.identifier(), Transport: transport{Type: "stdio"},
	}
	if r.target.Kind() != prober.KindOCI {
		p.Version = r.target.Version()
	} else if e.Server.Version == "latest" {
		e.Server.Version = strings.ReplaceAll(r.integrity, ":", "-") // the API keeps that word for itself
	}
	names := slices.Clone(r.recipe.Env)
	for _, placeholder := range r.recipe.Placeholders {
		names = append(names, placeholder.Name)
	}
	for _, arg := range r.recipe.ExtraArgs {
		if strings.Contains(arg, "/") || strings.Contains(arg, "placeholder") {
			p.Arguments = append(p.Arguments, argument{Type: "positional", ValueHint: "value"}) // the probe made it up
		} else if arg != "" {
			p.Arguments = append(p.Arguments, argument{Type: "positional", Value: arg})
		}
	}
	p.Variables = inputs(names)
	e.Server.Packages = []packageJSON{p}
	return e
}

func (e entry) key() string { return e.Server.Name + ":" + e.Server.Version }

// entries returns the view's whole content, in the order of its keys.
func (c *Catalog) entries(ctx context.Context) ([]entry, error) {
	all, err := c.releases(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string][]release{}
	for _, r := range named(all) {
		byName[r.name] = append(byName[r.name], r)
	}
	var entries []entry
	for _, releases := range byName {
		latest, err := c.latest(ctx, releases)
		if err != nil {
			return nil, err
		}
		for _, r := range releases {
			e := r.entry()
			e.Meta.Record.IsLatest = r.status.Version == latest
			entries = append(entries, e)
		}
	}
	// A release that is allowed under both of its ids is there once.
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.key(), b.key()) })
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.key() == b.key() }), nil
}

// latest returns the version among one name's releases that a guard would choose.
func (c *Catalog) latest(ctx context.Context, releases []release) (string, error) {
	if len(releases) == 1 {
		return releases[0].status.Version, nil
	}
	standings, err := c.Ledger.Standings(ctx, releases[0].status.Server)
	for _, s := range trust.Candidates(standings) {
		if slices.ContainsFunc(releases, func(r release) bool { return r.status.Version == s.Version }) {
			return s.Version, err
		}
	}
	var versions []observation.Release
	for _, r := range releases {
		versions = append(versions, observation.Release{Version: r.status.Version, PublishedAt: r.published})
	}
	observation.SortReleases(observation.Ecosystem(releases[0].target.Kind()), versions)
	return versions[len(versions)-1].Version, err
}
