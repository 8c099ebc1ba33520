package pypi

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// UVRun is what a "uv run" command asks for.
type UVRun struct {
	// Directory is the working directory and Project the project's folder, if it names them.
	Directory, Project string
	NoProject          bool
	// Workspace, if set, is the top of the workspace that the project is a member of.
	Workspace    fs.FS
	Extras, With []string
	AllExtras    bool
	// Command is what it starts, in an environment whose programs come first in PATH.
	Command []string
	// Script is the file that it starts, if any, which may declare its own dependencies.
	Script string
}

// uvValued holds the options of uv and uv run that take a value. Only those on the first line affect a probe.
var uvValued = []string{
	"--directory", "--project", "--extra", "--with", "-w",
	"-p", "--python", "--env-file", "--cache-dir", "--config-file", "--color", "--group", "--no-group", "--only-group",
	"--no-extra", "--link-mode", "--python-preference", "--refresh-package", "--reinstall-package",
	"-P", "--upgrade-package", "--no-build-package", "--no-binary-package", "--index-strategy", "--keyring-provider",
	"--allow-insecure-host",
}

// uvUnsupported holds the options that install from somewhere that a probe does not look, or choose other releases.
var uvUnsupported = []string{
	"--with-editable", "--with-requirements", "--package", "--all-packages", "--index", "--default-index",
	"-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--prerelease", "--resolution", "--exclude-newer",
}

// ParseUVRun reads the words that follow "uv".
func ParseUVRun(words []string) (r UVRun, err error) {
	running, module, script := false, false, false
	for len(words) > 0 && (!running || strings.HasPrefix(words[0], "-")) {
		flag, value, joined := strings.Cut(words[0], "=")
		if strings.HasPrefix(flag, "-w") && flag != "-w" {
			flag, value, joined = "-w", words[0][2:], true
		}
		words = words[1:]
		if !joined && len(words) > 0 && slices.Contains(uvValued, flag) {
			value, words = words[0], words[1:]
		}
		switch {
		case flag == "run":
			running = true
		case !strings.HasPrefix(flag, "-"):
			return r, errors.New("of uv's commands only `uv run` starts a program on this host")
		case slices.Contains(uvUnsupported, flag):
			return r, fmt.Errorf("uv's %s cannot be followed: %w", flag, ErrOwnSource)
		case flag == "--directory":
			r.Directory = value
		case flag == "--project":
			r.Project = value
		case flag == "--extra":
			r.Extras = append(r.Extras, strings.Split(value, ",")...)
		case flag == "--with", flag == "-w":
			r.With = append(r.With, SplitRequirements(value)...)
		case flag == "--no-project":
			r.NoProject = true
		case flag == "--all-extras":
			r.AllExtras = true
		case flag == "-m", flag == "--module":
			module = true
		case flag == "-s", flag == "--script":
			script = true
		}
	}
	switch {
	case len(words) == 0:
		return r, errors.New("`uv run` names no program")
	case module:
		r.Command = append([]string{"python", "-m"}, words...)
	case script || path.Ext(words[0]) == ".py":
		r.Command, r.Script = append([]string{"python"}, words...), words[0]
	default:
		r.Command = words
	}
	return r, nil
}

// SplitRequirements splits a value of --with as uv does: at each comma that is
// neither among extras nor before a further bound.
func SplitRequirements(list string) []string {
	return regexp.MustCompile(`(?:\[[^\]]*\]|,\s*[<>=!~]|[^,])+`).FindAllString(list, -1)
}

// uvSettings is the [tool.uv] table of a project or a script.
type uvSettings struct {
	Package      *bool
	Sources      map[string]ownSource
	Index        []ownIndex
	IndexURL     string   `toml:"index-url"`
	ExtraIndexes []string `toml:"extra-index-url"`
	FindLinks    []string `toml:"find-links"`
	Constraints  []string `toml:"constraint-dependencies"`
	Overrides    []string `toml:"override-dependencies"`
	Workspace    *struct{}
}

// ownSource is where uv is told to get a dependency: a table or a list of them, which is never followed.
type ownSource = any

// ownIndex is used for every dependency, unless it is explicit: then only for those whose source names it.
type ownIndex struct{ Explicit bool }

// apply adds the constraints to n, or says why the index would not give what uv installs.
func (s uvSettings) apply(n *Needs, file string) error {
	for _, name := range slices.Sorted(maps.Keys(s.Sources)) {
		// The index's package of that name could be anybody's.
		if slices.ContainsFunc(n.Requirements, func(r string) bool { return required(r) == normalise(name) }) {
			return fmt.Errorf("%s takes %.100s from a source of its own: %w", file, name, ErrOwnSource)
		}
	}
	switch {
	case len(n.Requirements) == 0 && n.Package == nil:
	case slices.Contains(s.Index, ownIndex{}) || len(s.IndexURL)+len(s.ExtraIndexes)+len(s.FindLinks) > 0:
		return fmt.Errorf("%s names an index of its own: %w", file, ErrOwnSource)
	case len(s.Overrides) > 0 && len(n.Pins) == 0:
		return fmt.Errorf("%s overrides dependencies, and has no uv.lock: %w", file, ErrOwnSource)
	}
	// A line that begins with a dash would be an option of the installer's.
	for _, constraint := range s.Constraints {
		if !strings.ContainsAny(constraint, "\r\n") && validName(required(constraint)) &&
			!strings.HasPrefix(strings.TrimSpace(constraint), "-") {
			n.Pins = append(n.Pins, constraint)
		}
	}
	return nil
}
