package lockfile

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Entry is how to reach a server, and what it listed when it was approved.
type Entry struct {
	// Target is as for a probe. A path is relative to the file's folder.
	Target  string            `json:"target"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Bin     string            `json:"bin,omitempty"`
	Deep    bool              `json:"deep,omitempty"`

	Server  string `json:"server"`
	Version string `json:"version,omitempty"`
	// Integrity is left out for a local target, whose bytes change with every edit.
	Integrity string `json:"integrity,omitempty"`
	// Origin is how the probe started it.
	Origin permit.Origin `json:"origin,omitzero"`
	// Accepted are the blocking findings that the server was locked in spite of.
	Accepted []Accepted `json:"accepted,omitempty"`
	// Code is nil for a remote, and in a file that release 0.1.0 wrote.
	Code *Code `json:"code,omitempty"`
	// Volatile holds the places in Manifest where a number or an id changes by itself.
	Volatile []observation.Path `json:"volatile,omitempty"`
	// ListedAt is set only if Manifest gives that moment in seconds since 1970,
	// which could not otherwise be told from any long number.
	ListedAt time.Time `json:"listed_at,omitzero"`
	Manifest Manifest  `json:"manifest"`
	// AppsManifest is set if a client with MCP Apps was shown something else.
	AppsManifest *Manifest `json:"apps_manifest,omitempty"`
	// Replies holds what apps and tools asked of that client. It is nil if the server was not asked as one.
	Replies *observation.Replies `json:"replies,omitempty"`
	// Tree is what a guard installs for a published npm or Python package. A file from before 0.3.0 has none.
	Tree []observation.Pin `json:"tree,omitempty"`
}

// Accepted names a finding. Only its id is read back; the rest is for reviewers.
type Accepted struct {
	ID      string `json:"id"`
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// Manifest is a listing in canonical form. A list that could not be read is nil.
type Manifest struct {
	Opening           observation.Value   `json:"opening,omitzero"`
	Tools             []observation.Value `json:"tools"`
	Prompts           []observation.Value `json:"prompts"`
	Resources         []observation.Value `json:"resources"`
	ResourceTemplates []observation.Value `json:"resource_templates"`
	// Skills is absent if they were not asked for, and null if they could not be read.
	Skills observation.Value `json:"skills,omitzero"`
}

// NewEntry records a complete observation, made as the order says, and accepts
// the blocking findings of its report.
func NewEntry(order store.Order, o *observation.Observation, findings []policies.Finding) Entry {
	surfaces := diff.Parse(o).Surfaces
	volatile := o.Volatility(surfaces)
	e := Entry{
		Target: order.Target, Args: order.Args, Env: order.Env, Headers: order.Headers, Deep: order.Deep,
		Server: o.Server, Version: o.Version, Code: codeOf(o), Volatile: slices.Sorted(maps.Keys(volatile)),
		Manifest: manifestOf(surfaces[0]),
	}
	e.keepApps(o, surfaces)
	tellsTheTime := func(m observation.Manifest) bool {
		s := m.Parse()
		return volatile.Steady(s, o.ObservedAt).Digest() != volatile.Steady(s, time.Time{}).Digest()
	}
	if slices.ContainsFunc(e.manifests(), tellsTheTime) {
		e.ListedAt = o.ObservedAt.UTC().Truncate(time.Second)
	}
	e.Origin, e.Tree = permit.OriginOf(o), permit.PinsOf(o)
	if o.Package != nil && !o.Package.Local {
		e.Integrity = o.Package.Integrity
	}
	for _, f := range findings {
		if f.Severity.AtLeast(policies.High) && f.Check != policies.VersionBehaviour {
			e.Accepted = append(e.Accepted, Accepted{f.ID, f.Rule, f.Message})
		}
	}
	return e
}

func manifestOf(s observation.Surface) Manifest {
	m := Manifest{
		Opening: s.Comparable().Canonical(), Tools: canonical(s.Tools), Prompts: canonical(s.Prompts),
		Resources: canonical(s.Resources), ResourceTemplates: canonical(s.ResourceTemplates),
	}
	if s.HasSkills() && s.Skills.Known {
		m.Skills = observation.Value{Type: observation.Array, Items: canonical(s.Skills)}
	} else if s.HasSkills() {
		m.Skills.Type = observation.Null
	}
	return m
}

// canonical sorts a list by name, and puts each item's name and description first.
func canonical(list observation.Items) []observation.Value {
	if !list.Known {
		return nil
	}
	items := slices.Clone(list.All)
	for i := range items {
		items[i].Value = items[i].Value.Canonical()
	}
	slices.SortFunc(items, func(a, b observation.Item) int {
		if a.Name != b.Name {
			return strings.Compare(a.Name, b.Name)
		}
		return strings.Compare(a.Value.String(), b.Value.String())
	})
	values := make([]observation.Value, len(items))
	rank := func(m observation.Member) int { return -slices.Index([]string{"description", "title", "name"}, m.Key) }
	for i, item := range items {
		slices.SortStableFunc(item.Value.Members, func(a, b observation.Member) int { return rank(a) - rank(b) })
		values[i] = item.Value
	}
	return values
}

// Order returns the probe that the entry asks for, given the file's folder.
func (e Entry) Order(dir string) store.Order {
	o := store.Order{Target: e.Target, Args: e.Args, Env: e.Env, Headers: e.Headers, Deep: e.Deep}
	if strings.HasPrefix(e.Target, ".") {
		o.Target, _ = filepath.Abs(filepath.Join(dir, e.Target)) // with no working directory, parsing the target fails
	} else if place, isProgram := strings.CutPrefix(e.Target, "run:."); isProgram {
		o.Target = "run:" + filepath.Join(dir, "."+place)
	}
	return o
}

// Components returns the releases of the locked tree.
func (e Entry) Components() []observation.Component {
	ecosystem, _, _ := strings.Cut(e.Server, ":")
	var all []observation.Component
	for _, pin := range e.Tree {
		all = append(all, observation.Component{
			Ecosystem: observation.Ecosystem(ecosystem), Name: pin.Name, Version: pin.Version,
		})
	}
	return all
}

// Waivers returns the accepted findings, under the ids that they have in a new observation of the server.
func (e Entry) Waivers(p *policies.Policy, o *observation.Observation) []policies.Waiver {
	if len(e.Accepted) == 0 {
		return nil
	}
	// An id from release 0.1.0 is read against what was locked, so that it covers nothing newer. A server that has
	// not drifted shows that more fully than the file does, which keeps only one listing.
	locked := e.Locked()
	if p.Verify(locked, o).Drift {
		o = locked.Observation
	}
	return p.UpgradeWaivers(locked.Waivers, policies.Case{Observation: o}, policies.SameEvidence)
}

func (e Entry) accepted() []policies.Waiver {
	var waivers []policies.Waiver
	for _, a := range e.Accepted {
		waivers = append(waivers, policies.Waiver{
			Finding: a.ID, By: "the lock file", Reason: "accepted when it was locked",
		})
	}
	return waivers
}

// Locked returns the entry in the form that a policy verifies a server against.
func (e Entry) Locked() policies.Locked {
	o := &observation.Observation{
		Format: observation.Format, Kind: observation.KindList, Server: e.Server, Version: e.Version,
		ObservedAt: e.ListedAt, Listings: []observation.Listing{{Manifest: e.Manifest.recorded()}},
		Package: &observation.Package{Integrity: e.Integrity},
	}
	e.Code.restore(o)
	e.restoreApps(o)
	return policies.Locked{Observation: o, Volatile: volatility(e.Volatile), Waivers: e.accepted()}
}

func (m Manifest) recorded() observation.Manifest {
	list := func(values []observation.Value) observation.Items {
		items := observation.Items{Known: values != nil}
		for _, v := range values {
			items.All = append(items.All, observation.Item{Value: v})
		}
		return items
	}
	skills := list(m.Skills.Items)
	skills.Known, skills.Unasked = m.Skills.Type == observation.Array, !m.Skills.Exists()
	return observation.Surface{
		Opening: m.Opening, Tools: list(m.Tools), Prompts: list(m.Prompts),
		Resources: list(m.Resources), ResourceTemplates: list(m.ResourceTemplates), Skills: skills,
	}.Manifest()
}

func volatility(places []observation.Path) observation.Volatility {
	v := observation.Volatility{}
	for _, place := range places {
		v[place] = true
	}
	return v
}

// inWordsOf returns e with an older entry's manifest, if the two are of one
// version and differ only in what changes by itself. A place that either probe
// saw move counts, since a slow counter may stand still during one of them.
func (e Entry) inWordsOf(old Entry) Entry {
	volatile := volatility(slices.Concat(old.Volatile, e.Volatile))
	steady := func(e Entry) (digests []string) {
		for _, m := range e.manifests() {
			digests = append(digests, volatile.Steady(m.Parse(), e.ListedAt).Digest())
		}
		return digests
	}
	// The digest is the same whether there are no skills or they were never asked for.
	if e.Version == old.Version && e.Manifest.Skills.Type == old.Manifest.Skills.Type &&
		slices.Equal(steady(e), steady(old)) {
		e.Manifest, e.AppsManifest = old.Manifest, old.AppsManifest
		e.ListedAt, e.Volatile = old.ListedAt, slices.Sorted(maps.Keys(volatile))
	}
	return e
}
