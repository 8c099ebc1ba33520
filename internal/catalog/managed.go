package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/permit"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Managed is the part of Claude Code's managed settings that governs MCP servers.
type Managed struct {
	// Only keeps users from adding to the allowed list in their own settings.
	Only    bool   `json:"allowManagedMcpServersOnly"`
	Allowed []Rule `json:"allowedMcpServers"`
	Denied  []Rule `json:"deniedMcpServers"`
	// Skipped names the configured entries that are not allowed as they are written.
	Skipped []clientconfig.Skipped `json:"-"`
}

// Rule matches a server by its whole command, or by a pattern for its URL.
type Rule struct {
	Command []string `json:"serverCommand,omitempty"`
	URL     string   `json:"serverUrl,omitempty"`
}

// Team is how a team starts its servers.
type Team struct {
	// Guard is the guard's command and flags.
	Guard []string
	// Written are the entries of its configuration, and Wrapped the same after `guard wrap`.
	Written, Wrapped []clientconfig.Server
}

func (t Team) guarded(r Rule) Rule {
	if r.URL != "" {
		return Rule{Command: append(slices.Clone(t.Guard), r.URL)}
	}
	return Rule{Command: slices.Concat(t.Guard, []string{"--"}, r.Command)}
}

// Managed returns settings that allow each allowed release, pinned, and each guard before one.
func (c *Catalog) Managed(ctx context.Context, team Team) (Managed, error) {
	m := Managed{Only: true, Allowed: []Rule{}, Denied: []Rule{}}
	releases, err := c.releases(ctx)
	if err != nil {
		return m, err
	}
	configured := map[string]bool{}
	for i, s := range team.Written {
		configured[s.Request.Target.Server()] = true
		rules, why, err := c.rulesFor(ctx, s, team.Wrapped[i], releases)
		if err != nil {
			return m, err
		}
		if m.Allowed = append(m.Allowed, rules...); why != "" {
			m.Skipped = append(m.Skipped, clientconfig.Skipped{Name: s.Name, Reason: why})
		}
	}
	for _, r := range releases {
		// An asterisk in an address would match more than was allowed.
		if !configured[r.target.Server()] && !strings.Contains(r.target.Server(), "*") {
			plain := usual(r.target)
			if r.target.Kind() == prober.KindOCI {
				plain = usual(r.target.WithVersion(r.integrity))
			}
			m.Allowed = append(m.Allowed, plain, team.guarded(plain))
		}
	}
	m.Denied, err = c.denials(ctx, team)
	m.Allowed, m.Denied = distinct(m.Allowed), distinct(m.Denied)
	return m, err
}

// usual returns the way that a server's own instructions most often give to start it.
func usual(t prober.Target) Rule {
	_, spec, _ := strings.Cut(t.String(), ":")
	switch t.Kind() {
	case prober.KindNPM:
		return Rule{Command: []string{"npx", "-y", spec}}
	case prober.KindPyPI:
		return Rule{Command: []string{"uvx", spec}}
	case prober.KindOCI:
		return Rule{Command: []string{"docker", "run", "-i", "--rm", spec}}
	default:
		return Rule{URL: t.Server()}
	}
}

// rulesFor returns the rules that let a configured entry run, or why there are none.
func (c *Catalog) rulesFor(
	ctx context.Context, s, wrapped clientconfig.Server, releases []release,
) (rules []Rule, why string, err error) {
	server := s.Request.Target.Server()
	launch, unlaunchable := s.Launch()
	switch remote := s.Request.Target.Kind() == prober.KindRemote; {
	case s.Unmapped != nil:
		return nil, s.Unmapped.Message, nil
	case slices.Contains(s.Secrets, "args"), slices.Contains(s.Secrets, "url"):
		return nil, "the settings would hold the secret in its command or address", nil
	case strings.Contains(server, "*"):
		return nil, "the asterisk in its address would match other servers", nil
	case unlaunchable != nil && (!remote || s.Command() != nil && !s.Guarded):
		return nil, unlaunchable.Error(), nil
	}
	for _, r := range releases {
		switch version := r.target.Version(); {
		case r.target.Server() != server:
		case launch == nil:
			rules = append(rules, Rule{URL: server})
		case launch.Question().Admits(version, r.integrity):
			a, err := c.Ledger.Permit(ctx, permit.Question{Server: r.status.Server, Version: r.status.Version})
			if err != nil {
				return nil, "", err
			}
			if a.Evidence != nil && launch.Unprobed(a.Evidence) == nil && len(launch.Assigned)+len(launch.Registries) == 0 {
				rules = append(rules, Rule{Command: launch.Pinned(version, r.integrity)})
			}
		}
	}
	if len(rules) == 0 {
		return nil, "no release that it could start is allowed", nil
	}
	if wrapped.Guarded {
		rules = append(rules, Rule{Command: wrapped.Command()})
	}
	return rules, "", nil
}

// denials returns the commands and addresses by which denied servers are known to be started.
func (c *Catalog) denials(ctx context.Context, team Team) ([]Rule, error) {
	rules := []Rule{}
	bans, err := c.Ledger.Bans(ctx)
	if err != nil {
		return nil, err
	}
	for _, ban := range bans {
		t, invalid := prober.ParseTarget(ban.Server)
		if invalid != nil || t.Local() || t.Kind() == prober.KindRegistry {
			continue // its package has a ban of its own
		}
		for _, version := range append([]string{ban.Version}, ban.Known...) {
			rules = append(rules, usual(t.WithVersion(version)))
		}
		if ban.Version == "" && (t.Kind() == prober.KindNPM || t.Kind() == prober.KindPyPI) {
			latest := usual(t)
			latest.Command[len(latest.Command)-1] += "@latest"
			rules = append(rules, latest)
		}
		for _, s := range team.Written {
			if own := s.Request.Target; own.Server() == ban.Server && (ban.Version == "" || ban.Version == own.Version()) &&
				s.Command() != nil && !slices.Contains(s.Secrets, "args") {
				rules = append(rules, Rule{Command: s.Command()})
			}
		}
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
