package clientconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/shlex"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var bridges = []string{"mcp-remote", "mcp-proxy", "supergateway"}

// isBridge holds for the programs that relay stdio to a remote, which is then
// the server that matters.
func isBridge(name string) bool { return slices.Contains(bridges, name) }

var environmentWrappers = []string{
	"cross-env", "dotenv", "dotenv-cli", "dotenvx", "@dotenvx/dotenvx", "envmcp", "op", "doppler", "infisical",
	"mise", "aws-vault",
}

// isWrapper holds for the programs that start a command and leave its replies as they are.
func isWrapper(name string) bool {
	return isBridge(name) ||
		slices.Contains(environmentWrappers, name)
}

var catalogues = []string{"@smithery/cli", "smithery", "mcpm", "thv"}

// isCatalogue holds for the programs that look a server up by a name of their own.
func isCatalogue(name string) bool { return slices.Contains(catalogues, name) }

// mapRelay maps what a program starts or relays to. relayed is false if the
// program is itself the server.
func (s *Server) mapRelay(name, version string, args []string) (failure *observation.Failure, relayed bool) {
	inner := innerCommand(args)
	switch {
	case isCatalogue(name):
		return unmapped("Find the package or the URL in its catalogue, and probe that with `mcpsonde probe`.",
			"%s is a launcher, and asks its own catalogue which server to start", name), true
	case inner != nil && isWrapper(name) && s.wrappers < mostWrappers:
		s.wrappers++
		s.Range, s.Unpinned = "", false
		s.findSecretArguments(inner)
		for _, arg := range args[:max(len(args)-len(inner), 0)] {
			if variable, value, assigns := strings.Cut(arg, "="); assigns && identifier(variable) {
				s.Request.Env[variable] = value
			}
		}
		return s.mapCommand(inner), true
	case inner != nil:
		return unmapped(probeByHand, "it starts another program, whose tools it may change"), true
	case isBridge(name):
		s.advisory = advisoryOn(name, version, s.Range)
		return s.mapBridge(args), true
	case isWrapper(name):
		return unmapped(probeByHand, "%s starts another program, which names no package", name), true
	}
	return nil, false
}

const mostWrappers = 4

var (
	innerInterpreters = []string{"node", "python", "python3", "uv"}
	runWords          = []string{"-m", "run", "tool"}
)

// innerCommand returns the command that a program's arguments end in, or nil.
func innerCommand(args []string) []string {
	starts := func(words []string) bool {
		name := program(words[0])
		if launchers[name] != "" || launchers[name+" "+words[1]] != "" {
			return true
		}
		return slices.Contains(innerInterpreters, name) && (isScript(words[1]) || slices.Contains(runWords, words[1]))
	}
	for i, arg := range args {
		if variable, _, assigns := strings.Cut(arg, "="); assigns && identifier(variable) {
			continue
		}
		// After a flag it is that flag's value, as in a list of allowed commands.
		ofFlag := i > 0 && strings.HasPrefix(args[i-1], "-") && args[i-1] != "--"
		if !ofFlag && i+1 < len(args) && starts(args[i:]) {
			return args[i:]
		}
		if words, _ := shlex.Split(arg); i > 0 && args[i-1] == "--stdio" && len(words) > 1 {
			return words
		}
	}
	return nil
}

// advisoryOn names a known flaw in the release of a bridge that an entry runs.
// version is exact, a tag or "", and constraint is a range or "".
func advisoryOn(name, version, constraint string) string {
	if name != "mcp-remote" {
		return ""
	}
	flawed, fixed := semver.MustParse("0.0.5"), semver.MustParse("0.1.16")
	exact, err := semver.StrictNewVersion(version)
	affected := err == nil && !exact.LessThan(flawed) && exact.LessThan(fixed)
	if within, err := semver.NewConstraint(constraint); err == nil && constraint != "" {
		// A range gets its newest release, so it is affected only if it ends below the fix.
		version, affected = constraint, !within.Check(fixed) && slices.ContainsFunc(releasesBelow(fixed), within.Check)
	}
	if !affected {
		return ""
	}
	return fmt.Sprintf("mcp-remote@%.40s, in which a remote can run commands on the host (CVE-2025-6514)", version)
}

// releasesBelow returns the versions from 0.0.5 that an 0.1 release could follow.
func releasesBelow(fixed *semver.Version) []*semver.Version {
	var versions []*semver.Version
	for patch := range uint64(100) {
		for _, v := range []*semver.Version{semver.New(0, 0, patch+5, "", ""), semver.New(0, 1, patch, "", "")} {
			if v.LessThan(fixed) {
				versions = append(versions, v)
			}
		}
	}
	return versions
}

func (s *Server) mapBridge(args []string) *observation.Failure {
	address := ""
	// The entry's own variables are part of the configuration, unlike the user's.
	expand := func(text string) string {
		for variable, literal := range s.Request.Env {
			text = strings.ReplaceAll(text, "${"+variable+"}", literal)
		}
		return text
	}
	for i := 0; i < len(args); i++ {
		switch last := i == len(args)-1; {
		case args[i] == "--header" && !last:
			i++
			name, value, _ := strings.Cut(args[i], ":")
			s.addHeader(name, expand(value))
		case args[i] == "--oauth2Bearer" && !last:
			i++
			s.addHeader("Authorization", "Bearer "+expand(args[i]))
		case address != "": // the first address counts
		case isURL(args[i]), i == 0 && hasVariable(args[i]):
			address = args[i]
		}
	}
	if address == "" {
		return unmapped(probeByHand, "it is a relay, and what it relays to cannot be made out")
	}
	s.Range, s.Unpinned = "", false
	return s.mapURL(address)
}
