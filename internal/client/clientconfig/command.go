package clientconfig

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (s *Server) mapCommand(words []string) *observation.Failure {
	c, err := parseCommand(words)
	s.findSecretArguments(c.inShell)
	if err != nil {
		return unmapped(probeByHand, "%v", err)
	}
	for _, pair := range c.assigned {
		variable, value, _ := strings.Cut(pair, "=")
		s.Request.Env[variable] = value
	}
	if c.kind != "" {
		return s.mapLauncher(c)
	}
	name := program(c.words[0])
	if isGuard(c.words) && s.wrappers < mostWrappers {
		return s.mapGuarded(c.words[2:])
	}
	if isWrapper(name) || isCatalogue(name) {
		if failure, relayed := s.mapRelay(name, "", c.words[1:]); relayed {
			return failure
		}
	}
	if !wordLike(strings.TrimRight(name, "0123456789.")) {
		name = "a command"
	}
	return s.notRun(c.words, name+" starts a program on this host")
}

func (s *Server) mapLauncher(c commandLine) *observation.Failure {
	if c.kind == prober.KindOCI {
		return s.mapImage(c)
	}
	// A guard installs what was probed, whatever the launcher is told.
	if failure := s.otherReleases(c); failure != nil && !s.Guarded {
		return failure
	}
	if c.kind == prober.KindNPM {
		return s.mapNPM(c)
	}
	return s.mapPyPI(c)
}

var (
	registryVariables = []string{
		"NPM_CONFIG_REGISTRY", "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "PIP_INDEX_URL",
		"PIP_EXTRA_INDEX_URL",
	}
	releaseVariables = []string{
		"UV_OVERRIDE", "UV_CONSTRAINT", "UV_FIND_LINKS", "UV_EXCLUDE_NEWER", "UV_PRERELEASE", "UV_RESOLUTION",
		"PIP_CONSTRAINT", "PIP_FIND_LINKS", "NPM_CONFIG_TAG", "NPM_CONFIG_BEFORE",
	}
)

// otherReleases says why the launcher might install other releases than a probe does, or another package altogether.
func (s *Server) otherReleases(c commandLine) *observation.Failure {
	elsewhere := unmapped(
		"Name that registry in mcpsonde's configuration, and probe the package with `mcpsonde probe`.",
		"it installs from a registry of its own choosing",
	)
	for _, f := range c.flags {
		if f.effect == otherRegistry {
			return elsewhere
		}
		if f.effect == choosing {
			return unmapped(probeByHand, "%v", unknownFlag(f.name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Request.Env)) {
		switch upper := strings.ToUpper(name); {
		case slices.Contains(registryVariables, upper):
			return elsewhere
		case slices.Contains(releaseVariables, upper):
			return unmapped(probeByHand, "its variable %s changes which releases are installed", name)
		}
	}
	return nil
}

func (s *Server) mapNPM(c commandLine) *observation.Failure {
	name, version := withDefaults(c.packageSpec()), ""
	// The first @ after a scope's ends the name, as an alias shows: NAME@npm:OTHER@1.
	if at := strings.Index(name[min(1, len(name)):], "@") + 1; at > 0 {
		name, version = name[:at], strings.TrimLeft(name[at+1:], "=")
	}
	if exact, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err == nil {
		version = exact.Original()
	} else if _, err := semver.NewConstraint(version); err == nil && version != "" {
		s.Range, s.Unpinned, version = version, true, ""
	} else {
		s.Unpinned = true
	}
	// A tag names one release, and only npm weighs the others by the host's Node.
	s.installer = nil
	if launcher := program(c.words[0]); version == "" && (launcher == "npx" || launcher == "npm") {
		s.installer = &prober.Installer{}
	}
	return s.mapPackage(prober.KindNPM, name, version, c.bin, c.args)
}

func (s *Server) mapPyPI(c commandLine) *observation.Failure {
	spec := strings.ReplaceAll(withDefaults(c.packageSpec()), " ", "")
	name, constraint := spec, ""
	if i := strings.IndexAny(spec, "@=<>~!"); i >= 0 {
		name, constraint = spec[:i], spec[i:]
	}
	version := strings.TrimLeft(constraint, "@=")
	if strings.ContainsAny(version, "<>~!*,") {
		s.Range, version = constraint, ""
	}
	s.Unpinned = version == "" || version == "latest"
	s.installer = nil
	if version == "" {
		pythons := append([]string{s.Request.Env["UV_PYTHON"]}, c.values("-p", "--python")...)
		s.installer = &prober.Installer{Pip: program(c.words[0]) == "pipx", Python: pythons[len(pythons)-1]}
	}
	ofPackage := s.mapPackage(prober.KindPyPI, name, version, c.bin, c.args)
	ofOthers := s.installBeside(c.values("--with", "-w"))
	return cmp.Or(ofPackage, ofOthers)
}

func (s *Server) mapPackage(kind prober.Kind, name, version, bin string, args []string) *observation.Failure {
	// What follows an image's name runs within the image.
	if kind != prober.KindOCI || isBridge(name) {
		if failure, relayed := s.mapRelay(name, version, args); relayed {
			return failure
		}
	}
	if kind != prober.KindOCI && (isScript(name) || runsOtherCode(cmp.Or(bin, name), args)) {
		if kind == prober.KindNPM {
			return s.notRun(slices.Concat([]string{"npx", "-y", cmp.Or(bin, name)}, args), "it runs code on this host")
		}
		return unmapped(probeByHand, "it runs code on this host, which is not run and names no package")
	}
	target, err := prober.ParseTarget(strings.TrimSuffix(string(kind)+":"+name+"@"+version, "@"))
	if err != nil || strings.Contains(version, ":") {
		return unmapped(probeByHand, "it installs from a path, a repository, a URL or a variable, not from a registry")
	}
	s.Request.Target, s.Request.Args, s.Request.Env = target, safeArguments(args), safeVariables(s.Request.Env)
	bin = strings.TrimSuffix(bin, ".exe")
	// uvx starts the program that has the package's name in any case, while npx may prefer another.
	if kind != prober.KindPyPI || "pypi:"+bin != target.Server() {
		s.Request.Program = bin
	}
	return nil
}

var scriptRunners = []string{"node", "tsx", "ts-node", "vite-node", "bun", "deno"}

// runsOtherCode holds for a package that is only the means of starting what its arguments name.
func runsOtherCode(program string, args []string) bool {
	if slices.Contains(scriptRunners, program) {
		return true
	}
	if len(args) == 0 {
		return false
	}
	if program == "mcp" || program == "fastmcp" {
		if args[0] == "run" || args[0] == "dev" {
			return true
		}
	}
	return slices.ContainsFunc(args[:min(2, len(args))], isScript) && !strings.HasPrefix(args[0], "-")
}

var scriptExtensions = []string{".ts", ".mts", ".mjs", ".cjs", ".py", ".tgz", ".whl"}

func isScript(word string) bool {
	return slices.Contains(scriptExtensions, path.Ext(word)) ||
		path.Ext(word) == ".js" && strings.ContainsAny(word, `/\`)
}
