package mcpb

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
	"github.com/mcpsonde/mcpsonde/prober/internal/boot"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/pypi"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// manifest is a bundle's manifest.json, of any version so far.
type manifest struct {
	observation.Value
	files fs.FS
}

func readManifest(files fs.FS) (m manifest, err error) {
	m.files = files
	text, err := source.Head(files, "manifest.json", 8<<20)
	if err == nil {
		m.Value, err = observation.ParseValue(bom.Trim(text), observation.MaxDepth)
		m.Value = m.LastOfRepeats()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return m, fmt.Errorf("%w: it has no manifest.json at its top", archive.ErrMalformed)
	case err == nil && (m.Get("name").Str() == "" || m.kind() == ""):
		err = errors.New(`it lacks "name" or "server.type"`)
	case err == nil && len(m.Get("server").String()) > longest, err == nil && len(m.Get("user_config").Members) > 1000:
		err = errors.New(`its "server" is over 64 KiB, or it has over 1,000 settings`)
	case err == nil && strings.Contains(m.Without("long_description", "tools", "prompts").String(), `\u0000`):
		err = errors.New("it holds a zero byte")
	}
	if err != nil {
		return m, fmt.Errorf("%w: manifest.json is not valid: %w", archive.ErrMalformed, err)
	}
	return m, nil
}

func (m manifest) kind() string { return m.Get("server").Get("type").Str() }

func texts(list observation.Value) (all []string) {
	for _, item := range list.Items {
		all = append(all, cmp.Or(item.Str(), item.Get("name").Str(), item.Text))
	}
	return all
}

func (m manifest) describe(p *source.Package) {
	f := &p.Facts
	p.Version, f.Name, f.Unpacked = m.Get("version").Str(), m.Get("name").Str(), true
	f.Description, f.Keywords = m.Get("description").Str(), texts(m.Get("keywords"))
	f.License, f.Homepage = m.Get("license").Str(), m.Get("homepage").Str()
	f.Repository = cmp.Or(m.Get("repository").Str(), m.Get("repository").Get("url").Str())
	if !m.Get("tools_generated").BoolOr(false) {
		f.DeclaredTools = texts(m.Get("tools"))
	}
}

// check refuses a bundle that cannot be started here.
func (m manifest) check() error {
	var why string
	version := cmp.Or(m.Get("manifest_version").Str(), m.Get("dxt_version").Str(), "0.1")
	switch platforms := texts(m.Get("compatibility").Get("platforms")); {
	case !strings.HasPrefix(version, "0."):
		why = fmt.Sprintf("its manifest is of the unknown version %.20q", version)
	case !slices.Contains([]string{"node", "python", "uv", "binary"}, m.kind()):
		why = fmt.Sprintf("its server is of the unknown type %.30q", m.kind())
	// Scripts mostly run anywhere, whichever desktops their publisher had in mind.
	case m.kind() == "binary" && len(platforms) > 0 && !slices.Contains(platforms, "linux"):
		why = fmt.Sprintf("its program is built only for %.60s", strings.Join(platforms, " and "))
	default:
		return nil
	}
	return fault.New(
		observation.Unsupported,
		why,
		"Start it where it does run, and probe its URL or score its saved tool list.",
	)
}

func (m manifest) runtime(name string) string {
	return m.Get("compatibility").Get("runtimes").Get(name).Str()
}

// launch is how a client would start the server if its user entered only what is required.
type launch struct {
	args, env []string
	// placeholders are the variables whose values had to be made up.
	placeholders []observation.Placeholder
	// uv is what it asks of uv, if anything.
	uv pypi.UVRun
	// project is the folder of the bundle that uv takes for the project.
	project string
	// unfollowed is set if it has uv install from where a probe does not look.
	unfollowed error
}

// launch reads the server's configuration, with Linux's overrides. interpreter
// stands in for whichever Node, Python or uv it names.
func (m manifest) launch(interpreter string) (l launch) {
	base := m.Get("server").Get("mcp_config")
	linux := base.Get("platform_overrides").Get("linux")
	command, args := cmp.Or(linux.Get("command").Str(), base.Get("command").Str()), base.Get("args")
	if linux.Get("args").Exists() {
		args = linux.Get("args")
	}
	for _, arg := range append([]string{command}, texts(args)...) {
		values, _, _ := m.expand(arg, "")
		l.args = append(l.args, values...)
	}
	entry, _, _ := m.expand(m.Get("server").Get("entry_point").Str(), "")
	run, notRun := pypi.ParseUVRun(l.args[1:])
	program := strings.TrimRight(path.Base(l.args[0]), "0123456789.")
	namesInterpreter := program == "node" || program == "python"
	switch {
	case program == "uv" && notRun == nil && interpreter == pypi.Interpreter:
		l.uv, l.args = run, run.Command
	case program == "uv" && errors.Is(notRun, pypi.ErrOwnSource):
		l.unfollowed = notRun
	case command == "" || program == "uv":
		l.uv.Script, l.args = entry[0], slices.Concat(strings.Fields(interpreter), entry, after(l.args, entry[0]))
	case interpreter != "" && namesInterpreter && !strings.HasPrefix(l.args[0], bundleDir):
		l.args[0] = interpreter
	}
	dir := inBundle(l.uv.Directory)
	locate := func(place string) string {
		if path.IsAbs(place) {
			return inBundle(place)
		}
		return path.Join(dir, place)
	}
	if l.uv.Script != "" {
		l.uv.Script = locate(l.uv.Script)
	}
	// uv looks upwards for a project.
	for l.project = locate(l.uv.Project); l.project != "."; l.project = path.Dir(l.project) {
		if !fs.ValidPath(l.project) {
			l.project = "."
		} else if _, err := fs.Stat(m.files, path.Join(l.project, "pyproject.toml")); err == nil {
			break
		}
	}
	// The working directory is not the bundle, yet some name their files as if it were.
	for i, arg := range l.args {
		// A program of the environment's may be named like a file of the bundle's.
		installed := i == 0 && l.uv.Command != nil && !strings.Contains(arg, "/")
		if installed || path.IsAbs(arg) {
			continue
		}
		if info, err := fs.Stat(m.files, locate(arg)); err == nil && !info.IsDir() {
			l.args[i] = path.Join(bundleDir, locate(arg))
		}
	}
	for _, v := range slices.Concat(base.Get("env").Without(keys(linux.Get("env"))...).Members, linux.Get("env").Members) {
		switch values, madeUp, optional := m.expand(cmp.Or(v.Value.Str(), v.Value.Text), v.Key); {
		case optional || v.Key == "" || strings.Contains(v.Key, "="):
		case madeUp:
			l.placeholders = append(l.placeholders, observation.Placeholder{Name: v.Key, Value: strings.Join(values, ",")})
		default:
			l.env = append(l.env, v.Key+"="+strings.Join(values, ","))
		}
	}
	return l
}

func keys(object observation.Value) (names []string) {
	for _, member := range object.Members {
		names = append(names, member.Key)
	}
	return names
}

// after returns the arguments that follow the entry point.
func after(args []string, entry string) []string {
	if i := slices.IndexFunc(args, func(arg string) bool { return path.Base(arg) == path.Base(entry) }); i >= 0 {
		return args[i+1:]
	}
	return nil
}

// longest bounds the description of a server, and what a text may expand to.
const longest = 64 << 10

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^{}]+\}`) })

// expand replaces the references in a text. It gives at least one value, and
// several for a text that is just one setting whose default is a list. optional
// says that a user could have left it empty. variable names what it is for, if anything.
func (m manifest) expand(text, variable string) (values []string, madeUp, optional bool) {
	fixed := strings.NewReplacer("${__dirname}", bundleDir, "${HOME}", sandbox.Home, "${/}", "/", "${pathSeparator}", "/",
		"${DESKTOP}", sandbox.WorkDir, "${DOCUMENTS}", sandbox.WorkDir, "${DOWNLOADS}", sandbox.WorkDir)
	room := longest
	expanded := reference().ReplaceAllStringFunc(text, func(match string) string {
		key, isSetting := strings.CutPrefix(match[2:len(match)-1], "user_config.")
		if !isSetting || room < 0 {
			return match
		}
		setting := m.Get("user_config").Get(key)
		given := append(texts(setting.Get("default")), setting.Get("default").Text)
		given = slices.DeleteFunc(given, func(s string) bool { return s == "" || s == "null" })
		if len(given) == 0 {
			given = []string{placeholder(setting, cmp.Or(variable, key))}
			madeUp, optional = true, !setting.Get("required").BoolOr(false)
		}
		for i := range given {
			given[i] = existing(setting, fixed.Replace(given[i]))
			room -= len(given[i])
		}
		if match == text {
			values = given
		}
		return strings.Join(given, ",")
	})
	if values == nil {
		values = []string{fixed.Replace(expanded)}
	}
	return values, madeUp, optional
}

// existing swaps a default folder in the user's home, which a sandbox lacks, for one that it has.
func existing(setting observation.Value, value string) string {
	if setting.Get("type").Str() == "directory" && strings.HasPrefix(value, sandbox.Home+"/") {
		return sandbox.WorkDir
	}
	return value
}

func placeholder(setting observation.Value, name string) string {
	switch setting.Get("type").Str() {
	case "number":
		return cmp.Or(setting.Get("min").Text, "1")
	case "boolean":
		return "false"
	case "directory":
		return sandbox.WorkDir
	case "file":
		return "/dev/null"
	}
	return boot.Placeholder(name)
}
