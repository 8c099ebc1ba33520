// Package configuration holds the rules on how a client is set up to start a
// server. They read an entry of its configuration, and no observation.
package configuration

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
)

// Entry is what is known of one server in a client's configuration.
type Entry struct {
	// Server is the id of what the entry starts, or "" if that is not known.
	Server string
	// Name is the entry's own, and Location its "file:line".
	Name, Location string
	// Secrets names the places that hold a secret in plain text.
	Secrets []string
	// Unpinned is set for a package whose next release would be run unasked.
	Unpinned bool
	// SharedTools names the tools that the entries in SharedWith offer too.
	SharedTools, SharedWith []string
	// Advisory names a known flaw in the program that relays to the server.
	Advisory string
	// Privileges are the options that lift a container's confinement, and Mounts
	// the host's paths that it is given, with "~" for the user's home.
	Privileges, Mounts []string
}

// Rule is an entry of the catalogue, and its test.
type Rule struct {
	rule.Rule
	// Find returns a hit with no evidence, which has no message if all is well.
	Find func(Entry) rule.Hit
}

// Rules returns the rules on a configuration.
func Rules() []Rule {
	const needs = "a client's configuration"
	return []Rule{{rule.Rule{
		ID: "config_plain_secret", Check: rule.CredentialHygiene, Severity: rule.Medium, Needs: needs,
		Rationale: "A secret written into a client's configuration is read by every program that the user runs, " +
			"and is easily committed.",
		Remedy: "Refer to a variable or the client's secret store instead, " +
			"and replace the secret if the file has been shared.",
	}, plainSecret}, {rule.Rule{
		ID: "config_unpinned", Check: rule.SupplyChain, Severity: rule.Low, Needs: needs,
		Rationale: "Without a fixed version, the next release runs before anyone has looked at it.",
		Remedy:    "Name one version, or an image's digest.",
	}, unpinned}, {rule.Rule{
		ID: "config_vulnerable_launcher", Check: rule.SupplyChain, Severity: rule.Medium, Needs: needs,
		Rationale: "The program that relays to a remote runs on the host, so a flaw in it puts the host " +
			"at the remote's mercy.",
		Remedy: "Name a newer version, or give the client the URL itself.",
	}, vulnerableLauncher}, {rule.Rule{
		ID: "config_unconfined_container", Check: rule.PermissionScope, Severity: rule.Medium, Needs: needs,
		Rationale: "A container that is privileged, or is given the host's root, a home folder or the " +
			"container engine's socket, confines nothing.",
		Remedy: "Drop the option, and mount only the folders that the server needs.",
	}, unconfinedContainer}, {rule.Rule{
		ID: "config_tool_collision", Check: rule.InjectionSurface, Severity: rule.Low, Needs: needs,
		Rationale: "When two servers offer a tool of one name, a call meant for one can go to the other.",
		Remedy:    "Switch one of the tools off, or check that the client keeps servers' tools apart.",
	}, collision}}
}

func hit(holds bool, message string, facts ...[]string) rule.Hit {
	if !holds {
		return rule.Hit{}
	}
	return rule.Hit{Message: message, Key: fmt.Sprintf("%q", facts)}
}

func plainSecret(e Entry) rule.Hit {
	return hit(len(e.Secrets) > 0, "a secret is in plain text in "+strings.Join(e.Secrets, ", "), e.Secrets)
}

func unpinned(e Entry) rule.Hit { return hit(e.Unpinned, "the version is not pinned") }

func vulnerableLauncher(e Entry) rule.Hit {
	return hit(e.Advisory != "", "it is reached through "+e.Advisory, []string{e.Advisory})
}

func collision(e Entry) rule.Hit {
	message := "tool names collide with " + words.List(e.SharedWith) + ": " + words.List(e.SharedTools)
	return hit(len(e.SharedTools) > 0, message, e.SharedTools, e.SharedWith)
}

func unconfinedContainer(e Entry) rule.Hit {
	given := slices.Clone(e.Privileges)
	for _, mount := range e.Mounts {
		if what := hostPart(path.Clean(mount)); what != "" {
			given = append(given, what)
		}
	}
	slices.Sort(given)
	given = slices.Compact(given)
	return hit(len(given) > 0, "its container is given "+strings.Join(given, ", "), given)
}

// hostPart names a path that gives control of the host or of its user, and is "" for any other.
func hostPart(p string) string {
	engines := []string{"docker.sock", "docker.sock.raw", "podman.sock", "containerd.sock", "docker_engine"}
	switch {
	case p == "/":
		return "the host's root folder"
	case slices.Contains(engines, path.Base(p)), p == "/run", p == "/var/run":
		return "the container engine's socket"
	case p == "~", p == "/root", slices.Contains([]string{"/home", "/Users"}, path.Dir(p)), p == "/home", p == "/Users":
		return "a home folder"
	case slices.Contains([]string{"/etc", "/proc", "/dev", "/sys", "/var"}, p):
		return "the host's " + p
	}
	return ""
}
