package catalog

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
)

// The clients whose managed settings can be made.
const (
	ClaudeCode = "claude-code"
	Copilot    = "copilot"
)

// Managed is the part of a client's managed settings that governs MCP servers.
type Managed struct {
	// Only keeps Claude Code's users from adding to the allowed list in their own
	// settings. Copilot has no such key, since a server must be on each of its lists.
	Only    bool   `json:"allowManagedMcpServersOnly,omitempty"`
	Allowed []Rule `json:"allowedMcpServers"`
	Denied  []Rule `json:"deniedMcpServers"`
	// Skipped names the configured entries that are not allowed as they are written.
	Skipped []clientconfig.Skipped `json:"-"`
	// Unguarded names what is allowed with no guard although the team has one.
	Unguarded []string `json:"-"`
}

// Rule matches a server by its whole command, or by a pattern for its URL.
type Rule struct {
	Command []string `json:"serverCommand,omitempty"`
	URL     string   `json:"serverUrl,omitempty"`
}

// Team is how a team starts its servers.
type Team struct {
	// Client is [ClaudeCode] or [Copilot].
	Client string
	// Guard is the guard's command and flags, and is nil for a team that has none.
	Guard []string
	// Written are the entries of its configuration, and Wrapped the same behind a
	// guard that enforces, where one can be put.
	Written, Wrapped []clientconfig.Server
}

func (t Team) guarded(r Rule) Rule {
	if r.URL != "" {
		return Rule{Command: append(slices.Clone(t.Guard), r.URL)}
	}
	return Rule{Command: slices.Concat(t.Guard, []string{"--"}, r.Command)}
}

// withKeptTrees adds the releases that only a guard can start, since it stays on an earlier tree.
func (c *Catalog) withKeptTrees(ctx context.Context, allowed []release) ([]release, error) {
	statuses, err := c.Ledger.KeptByGuards(ctx)
	if err != nil || len(statuses) == 0 {
		return allowed, err
	}
	kept, err := c.describeAll(ctx, statuses)
	return slices.Concat(allowed, kept), err
}

// Managed returns settings that allow each allowed server behind the team's guard.
// Where there can be none, they allow each of its allowed releases, pinned.
func (c *Catalog) Managed(ctx context.Context, team Team) (Managed, error) {
	m := Managed{Only: team.Client == ClaudeCode, Allowed: []Rule{}, Denied: []Rule{}}
	releases, err := c.releases(ctx)
	if err != nil {
		return m, err
	}
	guarded, err := c.withKeptTrees(ctx, releases)
	if err != nil {
		return m, err
	}
	configured := map[string]bool{}
	for i, s := range team.Written {
		configured[s.Request.Target.Server()] = true
		startable := releases
		if team.Wrapped[i].Guarded {
			startable = guarded
		}
		pinned, why, err := c.pinnedRules(ctx, s, team.Wrapped[i].Guarded, startable)
		switch {
		case err != nil:
			return m, err
		case why != "":
			m.Skipped = append(m.Skipped, clientconfig.Skipped{Name: s.Name, Reason: why})
		case team.Wrapped[i].Guarded:
			m.Allowed = append(m.Allowed, Rule{Command: team.Wrapped[i].Command()})
		default:
			m.allowUnguarded(team, s.Name, pinned...)
		}
	}
	if team.Guard != nil {
		releases = guarded
	}
	for _, r := range releases {
		// An asterisk in an address would match more than was allowed.
		if configured[r.target.Server()] || strings.Contains(r.target.String(), "*") {
			continue
		}
		target := r.target
		if target.Kind() == prober.KindOCI {
			target = target.WithVersion(r.integrity)
		}
		if team.Guard == nil || r.signsIn {
			m.allowUnguarded(team, target.Server(), rulesForSpellings(target)...)
			continue
		}
		for _, plain := range rulesForSpellings(target) {
			m.Allowed = append(m.Allowed, team.guarded(plain))
		}
	}
	m.Denied, err = c.denials(ctx, team)
	m.Allowed, m.Denied = distinct(m.Allowed), distinct(m.Denied)
	return m, err
}

func (m *Managed) allowUnguarded(team Team, name string, rules ...Rule) {
	for _, r := range rules {
		m.Allowed = append(m.Allowed, team.exact(r))
	}
	if team.Guard != nil {
		m.Unguarded = append(m.Unguarded, name)
	}
}

// exact keeps a rule to one address. Claude Code takes one with no path for every path on its host.
func (t Team) exact(r Rule) Rule {
	if r.URL == "" || t.Client != ClaudeCode {
		return r
	}
	if address, err := url.Parse(r.URL); err == nil && address.Path == "" {
		address.Path = "/"
		r.URL = address.String()
	}
	return r
}

// rulesForSpellings returns the usual rule for each common spelling of a target, since clients
// match the text: its own, its id's, and for Docker Hub the one that names the registry.
func rulesForSpellings(t prober.Target) []Rule {
	rules := []Rule{usualRule(t)}
	if t.Kind() != prober.KindOCI && t.Kind() != prober.KindRemote {
		return rules
	}
	id := t.Server()
	image := strings.TrimPrefix(id, "oci:")
	for _, text := range []string{id, "oci:docker.io/" + image, "oci:docker.io/library/" + image} {
		if other, err := prober.ParseTarget(text); err == nil && other.Server() == id {
			rules = append(rules, usualRule(other.WithVersion(t.Version())))
		}
	}
	return distinct(rules)
}

// usualRule returns the way that a server's own instructions most often give to start it.
func usualRule(t prober.Target) Rule {
	_, spec, _ := strings.Cut(t.String(), ":")
	switch t.Kind() {
	case prober.KindNPM:
		return Rule{Command: []string{"npx", "-y", spec}}
	case prober.KindPyPI:
		return Rule{Command: []string{"uvx", spec}}
	case prober.KindOCI:
		return Rule{Command: []string{"docker", "run", "-i", "--rm", spec}}
	default:
		return Rule{URL: t.String()}
	}
}

// pinnedRules returns the rules that let a configured entry run with no guard, or why it may not run at all.
func (c *Catalog) pinnedRules(
	ctx context.Context, s clientconfig.Server, guarded bool, releases []release,
) (rules []Rule, why string, err error) {
	server := s.Request.Target.Server()
	launch, unlaunchable := s.Launch()
	remote := s.Request.Target.Kind() == prober.KindRemote
	needsLaunch := !remote || s.Command() != nil && !s.Guarded
	switch {
	case s.Unmapped != nil:
		return nil, s.Unmapped.Message, nil
	case slices.Contains(s.Secrets, "args"), slices.Contains(s.Secrets, "url"):
		return nil, "the settings would hold the secret in its command or address", nil
	case strings.Contains(s.Request.Target.String(), "*"):
		return nil, "the asterisk in its address would match other servers", nil
	case unlaunchable != nil && needsLaunch:
		return nil, unlaunchable.Error(), nil
	case launch != nil && launch.Steered && !guarded:
		return nil, "its flags say where packages come from or which are taken, which only a guard makes safe", nil
	}
	for _, r := range releases {
		version := r.target.Version()
		switch {
		case r.target.Server() != server:
		case launch == nil:
			rules = append(rules, usualRule(s.Request.Target))
		case launch.Question().Admits(version, r.integrity):
			a, err := c.Ledger.Permit(ctx, permit.Question{Server: r.status.Server, Version: r.status.Version})
			if err != nil {
				return nil, "", err
			}
			if a.Evidence != nil && launch.Unprobed(a.Evidence) == nil && len(launch.Assigned) == 0 {
				rules = append(rules, Rule{Command: launch.Pinned(version, r.integrity)})
			}
		}
	}
	if len(rules) == 0 {
		return nil, "no release that it could start is allowed", nil
	}
	return rules, "", nil
}

// denials returns the commands and addresses by which denied servers are known to be started.
func (c *Catalog) denials(ctx context.Context, team Team) ([]Rule, error) {
	rules := []Rule{}
	bans, err := c.Ledger.Denied(ctx)
	if err != nil {
		return nil, err
	}
	for _, ban := range bans {
		t, invalid := prober.ParseTarget(ban.Server)
		if invalid != nil || t.Local() || t.Kind() == prober.KindRegistry {
			continue // its package has a ban of its own
		}
		rules = append(rules, rulesForSpellings(t.WithVersion(ban.Version))...)
		if ban.Version == "" && (t.Kind() == prober.KindNPM || t.Kind() == prober.KindPyPI) {
			latest := usualRule(t)
			latest.Command[len(latest.Command)-1] += "@latest"
			rules = append(rules, latest)
		}
		for _, s := range team.Written {
			own := s.Request.Target
			if own.Server() != ban.Server || ban.Version != "" && ban.Version != own.Version() {
				continue
			}
			if own.Kind() == prober.KindRemote {
				rules = append(rules, usualRule(own))
			}
			if s.Command() != nil && !slices.Contains(s.Secrets, "args") {
				rules = append(rules, Rule{Command: s.Command()})
			}
		}
	}
	for i, r := range rules {
		rules[i] = team.exact(r)
	}
	return rules, nil
}

func distinct(rules []Rule) []Rule {
	seen := map[string]bool{}
	return slices.DeleteFunc(rules, func(r Rule) bool {
		key := r.URL + strings.Join(r.Command, "\x00")
		again := seen[key]
		seen[key] = true
		return again
	})
}
