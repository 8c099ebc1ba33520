package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpsonde/mcpsonde/prober/internal/boot"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/mcpregistry"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// registrySource names the MCP registry in an observation's answers.
	registrySource = "mcp-registry"
	// registryPatience bounds a question that a target cannot do without.
	registryPatience = 30 * time.Second
)

// probeEntry probes what a registry entry or a server.json names, under the
// entry's own name and version.
func (p *Prober) probeEntry(ctx context.Context, r Request) (*observation.Observation, error) {
	listed := r.Target.kind == KindRegistry
	e, err := p.entry(ctx, r.Target)
	if err != nil {
		return nil, err
	}
	answer := observation.Answer{
		Source: registrySource,
		Query:  e.Name + "@" + e.Version,
		At:     time.Now().UTC(),
		Body:   e.Raw,
	}
	kind := observation.KindPackage
	inner, err := p.choose(e, r)
	var o *observation.Observation
	if inner.Target.kind == KindRemote {
		kind = observation.KindRemote
	}
	if err == nil {
		o, err = p.Probe(ctx, inner)
	}
	// The address of an npm or Python registry comes from the operator, and any other from the entry.
	entryGivesAddress := inner.Target.kind != KindNPM && inner.Target.kind != KindPyPI
	// In a listed entry these are its publisher's faults, and not the caller's.
	if listed && errors.Is(err, ErrNotFound) {
		err = fault.New(observation.InstallFailed, "the entry's package is missing: "+err.Error(), "Tell its publisher.")
	} else if listed && errors.Is(err, outbound.ErrPrivate) && entryGivesAddress {
		err = fault.New(
			observation.Unreachable,
			"the entry names a private address, "+inner.Target.String(),
			"If that is meant, probe it directly or set allow_private in the configuration.",
		)
	}
	if why, ok := errors.AsType[*fault.Error](err); ok {
		o = r.unobserved(kind, why)
	} else if err != nil {
		return nil, err
	}
	o.Registry = e.Evidence(listed)
	o.Registry.TargetVersion = o.Version
	o.Server, o.Version = cmp.Or(r.Target.Server(), "local:"+e.Name), e.Version
	o.Registry.Target, o.Registry.Latest = inner.Target.String(), listed && r.Target.version == "" || e.Latest
	if !listed {
		answer.Source, answer.Body = "server.json", r.secrets().JSON(e.Raw)
	}
	o.Answers = append(o.Answers, answer)
	return o, nil
}

func (p *Prober) entry(ctx context.Context, t Target) (*mcpregistry.Entry, error) {
	if t.kind == KindServerJSON {
		return readServerJSON(t.name)
	}
	client, err := p.mcpRegistry()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	e, err := client.Get(ctx, t.name, t.version)
	if err != nil {
		return nil, fmt.Errorf("looking up %s in the MCP registry: %w", t, err)
	}
	return e, nil
}

func readServerJSON(path string) (*mcpregistry.Entry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(
		io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), mcpregistry.MaxBytes+1),
	)
	if err != nil {
		return nil, err
	} else if len(text) > mcpregistry.MaxBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, mcpregistry.MaxBytes)
	}
	doc, _ := observation.ParseValue(text, observation.MaxDepth) // Decode says what is wrong with it
	if err := doc.CheckRepeats(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	e, err := mcpregistry.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a server.json: %w", path, err)
	}
	return e, nil
}

// choose returns the request for the first package that can be booted, or else
// the first remote that can be addressed.
func (p *Prober) choose(e *mcpregistry.Entry, r Request) (Request, error) {
	listed := r.Target.kind == KindRegistry
	r.fromEntry, r.Target = true, Target{}
	var problems []string
	for _, pkg := range bootable(e) {
		target, err := packageTarget(pkg)
		if err != nil {
			problems = append(problems, err.Error())
		} else {
			recipe := pkg.Recipe(fill)
			r.Target, r.declared, r.Untrusted = target, &recipe, r.Untrusted || listed
			return r, nil
		}
	}
	for _, remote := range e.Remotes {
		address, missing := remote.Address()
		target, err := parseRemote(address)
		switch {
		case missing != "":
			problems = append(problems, fmt.Sprintf("the address of its remote needs a value for {%.50s}", missing))
		case err != nil || !strings.HasPrefix(target.name, "http://") && !strings.HasPrefix(target.name, "https://"):
			problems = append(problems, "the address of its remote is not an http(s) URL")
		case r.NoRemotes:
			r.Target = target
			return r, fault.New(
				observation.Unsupported,
				"it can only be reached as a remote, and those are not contacted",
				"Probe or watch it by name, or let the registry's sync probe remotes.",
			)
		default:
			r.Target, r.Untrusted, r.Known = target, r.Untrusted || listed, nil
			return r, nil
		}
	}
	for _, pkg := range e.Packages {
		problems = append(problems, fmt.Sprintf("its package of kind %.30q cannot be started", pkg.RegistryType))
	}
	problem := "it names no package and no remote"
	if len(problems) > 0 {
		problem = problems[0]
	}
	return r, fault.New(
		observation.Unsupported,
		problem,
		"Start the server yourself and probe its URL, or probe its package or folder.",
	)
}

func packageTarget(pkg mcpregistry.Package) (Target, error) {
	kind, name, version := Kind(pkg.RegistryType), pkg.Identifier, pkg.Version
	switch kind {
	case KindNPM, KindPyPI:
	case KindOCI:
		var tag string
		name, tag = splitVersion(KindOCI, name)
		version = cmp.Or(tag, version)
		// Early entries kept the registry apart from the image's name.
		_, host, _ := strings.Cut(strings.TrimSuffix(pkg.RegistryBaseURL, "/"), "://")
		if host != "" && !strings.HasPrefix(name, host+"/") {
			name = host + "/" + name
		}
	case kindDownload:
		return downloadTarget(pkg)
	default:
		return Target{}, fmt.Errorf("its package of kind %.30q cannot be started", kind)
	}
	if strings.ContainsAny(version, "${}") {
		return Target{}, fmt.Errorf("its package's version is the template %.40q, not a release", version)
	}
	return newPackageTarget(kind, name, version)
}

func downloadTarget(pkg mcpregistry.Package) (Target, error) {
	sum := strings.ToLower(pkg.FileSHA256)
	if !strings.HasPrefix(pkg.Identifier, "https://") && !strings.HasPrefix(pkg.Identifier, "http://") {
		return Target{}, errors.New("the address of its bundle is not an http(s) URL")
	} else if len(sum) != 64 || strings.Trim(sum, "0123456789abcdef") != "" {
		return Target{}, errors.New("its bundle has no valid fileSha256, so it cannot be verified")
	}
	return Target{kind: kindDownload, name: pkg.Identifier, version: sum}, nil
}

func fill(name, format string) string {
	switch format {
	case "number":
		return "1"
	case "boolean":
		return "false"
	case "filepath":
		return "/tmp"
	}
	return boot.Placeholder(name)
}

// firstRecipe returns the recipe to try first. What an entry declares comes
// before what worked last time, since a new version may declare more.
func (r Request) firstRecipe(pkg *source.Package) *observation.Recipe {
	declared := cmp.Or(pkg.Declared, r.declared)
	if declared == nil || len(pkg.Commands) == 0 {
		return r.Known
	}
	recipe := *declared
	recipe.Bin = pkg.Commands[0].Name
	recipe.Placeholders = slices.DeleteFunc(slices.Clone(recipe.Placeholders), func(p observation.Placeholder) bool {
		_, given := r.Env[p.Name]
		return given
	})
	if len(r.Args) > 0 {
		recipe.ExtraArgs = nil
	}
	if r.Known != nil {
		pkg.Suggested = append(pkg.Suggested, *r.Known)
	}
	return &recipe
}

// entryReleases lists the versions of a server in the MCP registry.
func (p *Prober) entryReleases(ctx context.Context, t Target) (r Releases, err error) {
	client, err := p.mcpRegistry()
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	entries, err := client.Versions(ctx, t.name)
	r.Named = map[string]Target{}
	for _, e := range entries {
		_, invalid := newPackageTarget(KindRegistry, e.Name, e.Version)
		isRelease := invalid == nil && e.Name == t.name && e.Version != ""
		if !isRelease || e.Status == "deleted" {
			continue
		}
		r.All = append(r.All, observation.Release{Version: e.Version, PublishedAt: e.PublishedAt})
		if e.Latest {
			r.Latest = e.Version
		}
		if inner, err := p.choose(e, Request{Target: t}); err == nil {
			r.Named[e.Version] = inner.Target
		}
	}
	if len(r.All) == 0 {
		if err == nil {
			err = ErrNotFound
		}
		return r, fmt.Errorf("looking up %s in the MCP registry: %w", t.name, err)
	}
	observation.SortReleases("", r.All)
	r.Offered = map[string][]string{}
	for _, release := range r.All {
		r.Offered[release.Version] = nil
	}
	if err != nil {
		r.Offered = nil // the listing broke off
	}
	r.Latest = cmp.Or(t.version, r.Latest, r.All[len(r.All)-1].Version)
	return r, nil
}
