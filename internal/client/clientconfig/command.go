package clientconfig

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/shlex"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// program names what a command runs, whatever its folder, case and extension.
func program(word string) string {
	name := strings.ToLower(path.Base(strings.ReplaceAll(word, `\`, "/")))
	for _, extension := range []string{".exe", ".cmd", ".bat", ".ps1"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}

// commandWords splits the whole command line that some clients allow as the
// command. A path may have spaces too.
func commandWords(command observation.Value) []string {
	if command.Type == observation.Array {
		return texts(command)
	}
	head, _, _ := strings.Cut(strings.TrimSpace(command.Text), " ")
	words, err := shlex.Split(command.Text)
	if err == nil && (!strings.ContainsAny(head, `/\`) || launchers[program(head)] != "") {
		return words
	}
	return []string{command.Text}
}

// launchers maps the words that start a package to its kind.
var launchers = map[string]prober.Kind{
	"npx":                  prober.KindNPM,
	"bunx":                 prober.KindNPM,
	"pnpx":                 prober.KindNPM,
	"npm exec":             prober.KindNPM,
	"npm x":                prober.KindNPM,
	"pnpm dlx":             prober.KindNPM,
	"yarn dlx":             prober.KindNPM,
	"bun x":                prober.KindNPM,
	"uvx":                  prober.KindPyPI,
	"uv tool run":          prober.KindPyPI,
	"pipx run":             prober.KindPyPI,
	"docker run":           prober.KindOCI,
	"docker container run": prober.KindOCI,
	"podman run":           prober.KindOCI,
	"nerdctl run":          prober.KindOCI,
}

func among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

func (s *Server) mapCommand(words []string) *observation.Failure {
	words, failure := s.unwrap(words)
	if failure != nil {
		return failure
	}
	name := program(words[0])
	if isGuard(words) && s.wrappers < mostWrappers {
		return s.mapGuarded(words[2:])
	}
	if isWrapper(name) || isCatalogue(name) {
		if failure, relayed := s.mapRelay(name, "", words[1:]); relayed {
			return failure
		}
	}
	// A program's own flags may come before its subcommand, as in "pnpm --silent dlx".
	_, rest := options(words[1:], func(flag string) bool {
		return among(flag, "--context -c --host -H --config --log-level -l --connection --namespace") ||
			knownFlag(prober.KindNPM, flag+"=") || knownFlag(prober.KindPyPI, flag+"=")
	})
	for n := range min(2, len(rest)) + 1 {
		args := slices.Concat(words[1:len(words)-len(rest)], rest[n:])
		switch launchers[strings.Join(append([]string{name}, rest[:n]...), " ")] {
		case prober.KindNPM:
			return s.mapNPM(args)
		case prober.KindPyPI:
			return s.mapPyPI(args)
		case prober.KindOCI:
			return s.mapImage(rest[n:])
		default:
		}
	}
	if !wordLike(strings.TrimRight(name, "0123456789.")) {
		name = "a command"
	}
	return s.notRun(words, name+" starts a program on this host")
}

// unwrap looks through the programs that only start another.
func (s *Server) unwrap(words []string) ([]string, *observation.Failure) {
	for range 8 {
		if len(words) == 0 {
			break
		}
		name, rest := program(words[0]), words[1:]
		script := slices.IndexFunc(
			rest,
			func(w string) bool { return among(strings.ToLower(w), "/c /k -c -lc -ic -command") },
		)
		switch variable, value, assigns := strings.Cut(words[0], "="); {
		case assigns && identifier(variable):
			s.Request.Env[variable], words = value, rest
		case among(name, "env exec sudo wsl -e --exec -i --"):
			words = rest
		case among(name, "-u --user --unset -d --distribution") && len(rest) > 0:
			words = rest[1:]
		// After a script's name, the flags are the script's.
		case among(name, "cmd sh bash zsh dash powershell pwsh") && script >= 0 &&
			!slices.ContainsFunc(rest[:script], func(w string) bool { return strings.Contains(w, ".") }):
			words = rest[script+1:]
			line := strings.Join(words, " ")
			if strings.ContainsAny(line, "|;`\n") || strings.Contains(line, "$(") || strings.Contains(line, "&&") ||
				strings.Contains(line, " &") || strings.Contains(line, "& ") {
				return nil, unmapped(probeByHand, "it is a shell script, which may run more than one program")
			}
			if len(words) == 1 {
				words, _ = shlex.Split(words[0]) // a line that cannot be split has no words
				s.findSecretArguments(words)
			}
		default:
			return words, nil
		}
	}
	return nil, unmapped(probeByHand, "its command cannot be made out")
}

// options splits a launcher's own flags from what follows them.
func options(words []string, takesValue func(flag string) bool) (flags map[string][]string, rest []string) {
	flags = map[string][]string{}
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		flag, value, joined := strings.Cut(words[0], "=")
		if words = words[1:]; flag == "--" {
			break
		}
		if !joined && takesValue(flag) && len(words) > 0 {
			value, words = words[0], words[1:]
		}
		flags[flag] = append(flags[flag], value)
	}
	return flags, words
}

// hostFlags holds, as [launcherFlags] does, the further flags with which a launcher
// installs the same releases. They concern the host, which a probe does not copy.
var hostFlags = map[prober.Kind]string{
	prober.KindNPM: `--cache= --prefix= --node-options= -w= --workspace= --shell= --script-shell= --reporter=
		--allow-build= --verbose -f --force --ignore-existing --legacy-peer-deps --no-cache --no-color --no-warnings`,
	prober.KindPyPI: `--directory= --project= --env-file= --cache-dir= --index-strategy= --keyring-provider=
		--allow-insecure-host= --trusted-host= -U --upgrade -P= --upgrade-package= --reinstall --reinstall-package=
		--force-reinstall --compile-bytecode --no-managed-python --no-python-downloads --no-sources --preview -qq -vv`,
}

// registryFlags holds those that name a registry, whose value must not be taken for a subcommand.
var registryFlags = map[prober.Kind]string{
	prober.KindNPM:  `--registry=`,
	prober.KindPyPI: `--index= --index-url= --default-index= --extra-index-url= -i=`,
}

func knownFlag(kind prober.Kind, flag string) bool {
	return among(flag, launcherFlags[kind]) || among(flag, hostFlags[kind]) || among(flag, registryFlags[kind])
}

// launcherOptions is [options] for a launcher of packages. An unknown flag may choose
// other releases, or take a value that would be mistaken for the package.
func (s *Server) launcherOptions(
	kind prober.Kind, words []string,
) (flags map[string][]string, rest []string, failure *observation.Failure) {
	flags, rest = options(words, func(flag string) bool { return knownFlag(kind, flag+"=") })
	if failure := s.otherRegistry(flags); failure != nil && !s.Guarded {
		return nil, nil, failure
	}
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		if !knownFlag(kind, flag) && !knownFlag(kind, flag+"=") {
			return nil, nil, unmapped(probeByHand, "%v", unknownFlag(flag))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Request.Env)) {
		if !s.Guarded && among(strings.ToUpper(name), `UV_OVERRIDE UV_CONSTRAINT UV_FIND_LINKS UV_EXCLUDE_NEWER UV_PRERELEASE
			UV_RESOLUTION PIP_CONSTRAINT PIP_FIND_LINKS NPM_CONFIG_TAG NPM_CONFIG_BEFORE`) {
			return nil, nil, unmapped(probeByHand, "its variable %s changes which releases are installed", name)
		}
	}
	return flags, rest, nil
}

// otherRegistry holds when the name would be looked up somewhere other than where
// a probe looks, and so might be another package altogether.
func (s *Server) otherRegistry(flags map[string][]string) *observation.Failure {
	other := false
	for flag := range flags {
		other = other ||
			among(flag, "--registry --userconfig --index --index-url --default-index --extra-index-url --find-links -i") ||
			strings.HasSuffix(flag, ":registry")
	}
	for name := range s.Request.Env {
		other = other ||
			among(
				strings.ToUpper(name),
				"NPM_CONFIG_REGISTRY UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL PIP_INDEX_URL PIP_EXTRA_INDEX_URL",
			)
	}
	if other {
		return unmapped(
			"Name that registry in mcpsonde's configuration, and probe the package with `mcpsonde probe`.",
			"it installs from a registry of its own choosing",
		)
	}
	return nil
}

func (s *Server) mapNPM(words []string) *observation.Failure {
	flags, rest, failure := s.launcherOptions(prober.KindNPM, words)
	if failure != nil {
		return failure
	}
	packages := slices.Concat(flags["-p"], flags["--package"])
	if len(rest) == 0 || len(packages) > 1 {
		return unmapped(probeByHand, "it does not start one npm package")
	}
	spec, bin := rest[0], ""
	if len(packages) == 1 {
		spec, bin = packages[0], rest[0]
	}
	name, version := withDefaults(spec), ""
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
	return s.mapPackage(prober.KindNPM, name, version, bin, rest[1:])
}

func (s *Server) mapPyPI(words []string) *observation.Failure {
	flags, rest, failure := s.launcherOptions(prober.KindPyPI, words)
	if failure != nil {
		return failure
	}
	if len(rest) == 0 {
		return unmapped(probeByHand, "it names no Python package")
	}
	spec, bin := rest[0], ""
	if from := slices.Concat(flags["--from"], flags["--spec"]); len(from) > 0 {
		spec, bin = from[0], rest[0]
	}
	spec = strings.ReplaceAll(withDefaults(spec), " ", "")
	name, constraint := spec, ""
	if i := strings.IndexAny(spec, "@=<>~!"); i >= 0 {
		name, constraint = spec[:i], spec[i:]
	}
	version := strings.TrimLeft(constraint, "@=")
	if strings.ContainsAny(version, "<>~!*,") {
		s.Range, version = constraint, ""
	}
	s.Unpinned = version == "" || version == "latest"
	return cmp.Or(s.mapPackage(prober.KindPyPI, name, version, bin, rest[1:]), s.installBeside(flags))
}

func (s *Server) mapPackage(kind prober.Kind, name, version, bin string, args []string) *observation.Failure {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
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
	if bin != "" && bin != path.Base(strings.TrimPrefix(target.Server(), string(kind)+":")) {
		s.Request.Program = bin
	}
	return nil
}

// runsOtherCode holds for a package that is only the means of starting what its arguments name.
func runsOtherCode(program string, args []string) bool {
	return among(program, "node tsx ts-node vite-node bun deno") ||
		len(args) > 0 && (among(program, "mcp fastmcp") && among(args[0], "run dev") ||
			slices.ContainsFunc(args[:min(2, len(args))], isScript) && !strings.HasPrefix(args[0], "-"))
}

func isScript(word string) bool {
	return among(path.Ext(word), ".ts .mts .mjs .cjs .py .tgz .whl") ||
		path.Ext(word) == ".js" && strings.ContainsAny(word, `/\`)
}
