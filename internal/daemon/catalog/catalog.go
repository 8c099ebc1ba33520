// Package catalog tells clients what is allowed, in the formats that they obey:
// the MCP registry's read API, and the managed settings of Claude Code and Copilot.
package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Catalog reads a ledger's allowed releases. It is safe for concurrent use.
type Catalog struct {
	Ledger *ledger.Ledger

	mu sync.Mutex
	// described keeps what was read of each piece of evidence that is still allowed.
	described map[evidence]release
}

type evidence struct {
	server string
	point  int64
	at     time.Time
}

// release is an allowed release that a client could install or reach.
type release struct {
	status ledger.Status
	// target is the package at its version, or the remote.
	target prober.Target
	// name is its name in the MCP registry, and vouched says that the registry agrees.
	name    string
	vouched bool

	description, integrity, transport string
	recipe                            observation.Recipe
	published                         time.Time
	// signsIn is set for a remote that asks for OAuth, which a guard cannot do.
	signsIn bool
}

// releases returns the allowed releases, by server.
func (c *Catalog) releases(ctx context.Context) ([]release, error) {
	allowed, err := c.Ledger.AllowedReleases(ctx)
	if err != nil {
		return nil, err
	}
	return c.describeAll(ctx, allowed)
}

func (c *Catalog) describeAll(ctx context.Context, allowed []ledger.Status) ([]release, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []release
	kept := map[evidence]release{}
	for _, s := range allowed {
		if s.Indirect || strings.HasPrefix(s.Server, "local:") {
			continue
		}
		key := evidence{s.Server, s.Point, *s.ObservedAt}
		r, known := c.described[key]
		if !known {
			o, err := c.Ledger.Summary(ctx, s)
			if err != nil {
				return nil, err
			}
			r = describe(&o)
		}
		kept[key] = r
		r.status = s
		if r.target.Kind() != "" {
			all = append(all, r)
		}
	}
	c.described = kept
	return all, nil
}

// describe leaves the target empty for what no client could start from an entry alone.
func describe(o *observation.Observation) release {
	r, target := release{recipe: o.Recipe}, o.Server
	if p := o.Package; p != nil {
		r.name, r.description, r.integrity, r.published = p.RegistryName, p.Description, p.Integrity, p.PublishedAt
	}
	if e := o.Registry; e != nil && e.Listed {
		r.name, r.vouched, r.description = e.Name, true, cmp.Or(e.Description, r.description)
		if strings.HasPrefix(o.Server, "registry:") {
			target = e.Target
		}
	}
	if o.Remote != nil {
		r.transport = cmp.Or(o.Remote.Transport, observation.StreamableHTTP)
		r.signsIn = permit.OriginOf(o).SignsIn
	}
	t, err := prober.ParseTarget(target)
	if err != nil || !clientCanStart(t, o) {
		return r
	}
	r.target = t
	if target == o.Server {
		r.target = asProbed(t, o).WithVersion(o.Version)
	}
	return r
}

// clientCanStart reports whether a client could start or reach a target as it was probed, from an entry alone.
func clientCanStart(t prober.Target, o *observation.Observation) bool {
	switch {
	case t.Local(), t.Kind() == prober.KindRegistry, o.Recipe.HTTP, len(o.Recipe.With) > 0:
		return false
	case t.Kind() == prober.KindRemote:
		return o.Remote != nil && len(o.Remote.URLSecrets) == 0
	default:
		return o.Remote == nil
	}
}

// asProbed returns a server in the spelling by which it was pulled or dialled.
// Not every client reads the others alike: Podman takes no registry for granted.
func asProbed(id prober.Target, o *observation.Observation) prober.Target {
	var text string
	if o.Remote != nil {
		text = o.Remote.URL
	} else if id.Kind() == prober.KindOCI && o.Package != nil {
		text = "oci:" + o.Package.Name
	}
	if t, err := prober.ParseTarget(text); err == nil && t.Server() == id.Server() {
		return t
	}
	return id
}

// identifier is a package's name, or an image's with its digest.
func (r release) identifier() string {
	_, name, _ := strings.Cut(r.target.WithVersion("").String(), ":")
	if r.target.Kind() == prober.KindOCI {
		return name + "@" + r.integrity
	}
	return name
}

var (
	registryName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9.-]+/[\w.-]+$`) })
	notInName    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^a-zA-Z0-9._]+`) })
)

const generatedNamespace = "local.mcpsonde/"

// named gives each release its name in the view. A name that the registry does
// not vouch for is only a package's claim, and holds only while no other makes it.
func named(all []release) []release {
	owners, vouched := map[string][]string{}, map[string][]string{}
	for _, r := range all {
		owners[r.name] = append(owners[r.name], r.target.Server())
		if r.vouched {
			vouched[r.name] = append(vouched[r.name], r.target.Server())
		}
	}
	for i, r := range all {
		own := r.target.Server()
		alone := !slices.ContainsFunc(owners[r.name], func(other string) bool { return other != own })
		valid := registryName().MatchString(r.name) && len(r.name) <= 200 && !strings.HasPrefix(r.name, generatedNamespace)
		disputed := !alone && !slices.Contains(vouched[r.name], own)
		if !valid || disputed {
			id := r.status.Server
			all[i].name = fmt.Sprintf("%s%.150s-%.4x", generatedNamespace, notInName().ReplaceAllString(id, "-"),
				sha256.Sum256([]byte(id)))
		}
	}
	return all
}
