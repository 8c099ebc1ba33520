package clientconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (s *Server) mapImage(c commandLine) *observation.Failure {
	flags := c.containerFlags
	s.privileges, s.mounts = privilegesIn(flags), mountsIn(flags)
	if flags["--entrypoint"] != nil {
		return unmapped(probeByHand, "it does not start an image's own entry point")
	}
	// The entry's variables are docker's own, unless a flag passes them on.
	outer := s.Request.Env
	s.Request.Env = map[string]string{}
	for _, pair := range containerVariables(flags) {
		name, value, _ := strings.Cut(pair, "=")
		s.Request.Env[name] = cmp.Or(value, outer[name])
	}
	failure := s.mapPackage(prober.KindOCI, withDefaults(c.packageSpec()), "", "", c.args)
	tag := s.Request.Target.Version()
	s.Unpinned = !strings.HasPrefix(tag, "sha256:") && strings.Count(tag, ".") < 2
	return failure
}

// containerVariables returns the NAME or NAME=VALUE of each variable that a flag sets.
func containerVariables(flags map[string][]string) (pairs []string) {
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		values := flags[flag]
		short := strings.TrimLeft(flag[1:], "itdqP")
		switch {
		case flag == "--env", short == "e":
			pairs = append(pairs, values...)
		case strings.HasPrefix(short, "e"):
			pairs = append(pairs, short[1:]) // the name follows the letter at once
		}
	}
	return pairs
}

func containerFlagTakesValue(flag string) bool {
	if !strings.HasPrefix(flag, "--") {
		// In a cluster such as -ite, only the last letter can want the next word.
		return len(strings.TrimLeft(flag[1:], "itdqP")) == 1
	}
	// Two more are switches, although a guard does not run them.
	return !knownFlag(prober.KindOCI, flag) && flag != "--disable-content-trust" && flag != "--env-host"
}

// privilegesIn returns the options that lift a container's confinement.
func privilegesIn(flags map[string][]string) []string {
	var found []string
	for _, o := range []struct{ flag, values string }{
		{"--privileged", "true"}, {"--use-api-socket", "true"}, {"--pid", "host"},
		{"--cap-add", "all sys_admin sys_module sys_rawio dac_read_search"},
		{"--security-opt", "seccomp=unconfined seccomp:unconfined systempaths=unconfined"},
	} {
		for _, list := range flags[o.flag] {
			for value := range strings.SplitSeq(strings.ToLower(cmp.Or(list, "true")), ",") {
				value = strings.TrimPrefix(value, "cap_")
				if slices.Contains(strings.Fields(o.values), value) {
					found = append(found, strings.TrimSuffix(o.flag+"="+value, "=true"))
				}
			}
		}
	}
	return found
}

var homeVariable = lazy(`^(\$\{(env:)?(HOME|USERPROFILE)\}|\$HOME\b|\$\{userHome\}|\{env:HOME\}|%USERPROFILE%)`)

// mountsIn returns the host's side of each mount, with "~" for the user's home.
func mountsIn(flags map[string][]string) []string {
	var specs, sources []string
	for flag, values := range flags {
		short := strings.TrimLeft(flag[1:], "itdqP")
		switch {
		case flag == "--volume", short == "v":
			specs = append(specs, values...)
		case strings.HasPrefix(short, "v"):
			specs = append(specs, short[1:]) // the value follows the letter at once
		}
	}
	for _, spec := range specs {
		// A path alone is a new volume in the container.
		if source, _, paired := strings.Cut(hostPath(spec), ":"); paired {
			sources = append(sources, source)
		}
	}
	for _, spec := range flags["--mount"] {
		for field := range strings.SplitSeq(spec, ",") {
			if key, value, _ := strings.Cut(field, "="); key == "source" || key == "src" {
				sources = append(sources, hostPath(value))
			}
		}
	}
	return sources
}

// hostPath spells a path as Linux would, without its drive.
func hostPath(text string) string {
	text = strings.ReplaceAll(homeVariable().ReplaceAllString(withDefaults(text), "~"), `\`, "/")
	if len(text) > 2 && text[1:3] == ":/" && identifier(text[:1]) {
		return text[2:]
	}
	return text
}
