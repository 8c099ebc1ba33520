package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/mcpregistry"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// RegistryPage is one page of an MCP registry's listing.
type RegistryPage struct {
	Entries []RegistryListing
	// Unreadable counts the entries that were left out.
	Unreadable int
	// Next is the cursor of the following page, and "" after the last.
	Next string
}

// RegistryListing is one version of one server in an MCP registry.
type RegistryListing struct {
	// Target is registry:Name@Version.
	Target        Target
	Name, Version string
	// Status is "active", "deprecated" or "deleted".
	Status, StatusMessage string
	UpdatedAt             time.Time
	Latest                bool
	// HasPackage is set if the entry has a package of a kind that can be booted.
	HasPackage, HasRemote bool
}

// RegistryPage returns one page of the entries changed after since, deleted ones
// included, or of all that are not deleted for the zero time. The first cursor
// is "". Pages are not in order of time, so since may advance only once the last
// has been read.
func (p *Prober) RegistryPage(ctx context.Context, since time.Time, cursor string) (RegistryPage, error) {
	client, err := p.mcpRegistry()
	if err != nil {
		return RegistryPage{}, err
	}
	page, err := client.Changed(ctx, since, cursor)
	if err != nil {
		return RegistryPage{}, fmt.Errorf("listing the MCP registry: %w", err)
	}
	out := RegistryPage{Unreadable: page.Unreadable, Next: page.Next}
	for _, e := range page.Entries {
		target, err := newPackageTarget(KindRegistry, e.Name, e.Version)
		if err != nil || e.Version == "" {
			out.Unreadable++
			continue
		}
		out.Entries = append(out.Entries, RegistryListing{
			Target: target, Name: e.Name, Version: e.Version, Status: e.Status, StatusMessage: e.StatusMessage,
			UpdatedAt: e.UpdatedAt, Latest: e.Latest, HasPackage: len(bootable(e)) > 0, HasRemote: len(e.Remotes) > 0,
		})
	}
	return out, nil
}

// mcpRegistry returns a client for a request that cannot do without the registry.
// Offline, only a registry that the operator named is used.
func (p *Prober) mcpRegistry() (mcpregistry.Client, error) {
	if p.options.Offline && p.options.MCPRegistry == "" {
		return mcpregistry.Client{}, errors.New(
			"the official MCP registry is not asked while offline: name a registry with mcp_registry in the configuration, or probe the package itself",
		)
	}
	base, client, err := p.service("the MCP registry", cmp.Or(p.options.MCPRegistry, mcpregistry.Official))
	return mcpregistry.Client{Base: base, HTTP: client}, err
}

// service returns a client for an address that the operator configured.
func (p *Prober) service(name, address string) (*url.URL, *http.Client, error) {
	base, err := url.Parse(address)
	if err != nil || !source.IsHTTP(base) {
		return nil, nil, fmt.Errorf("the address of %s is not an http(s) URL", name)
	}
	return base, &http.Client{Transport: p.network.Transport(base)}, nil
}

// bootable returns the packages of the kinds that can be booted, best first.
func bootable(e *mcpregistry.Entry) []mcpregistry.Package {
	var found []mcpregistry.Package
	for _, kind := range []string{"npm", "pypi", "oci", "mcpb"} {
		for _, p := range e.Packages {
			if p.RegistryType == kind {
				found = append(found, p)
			}
		}
	}
	return found
}
