package pypi

import (
	"errors"
	"fmt"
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
	Extras, With       []string
	AllExtras          bool
	// Command is what it starts, in an environment whose programs come first in PATH.
	Command []string
	// Script is the file that it starts, if any, which may declare its own dependencies.
	Script string
}

// uvValued holds the options of uv and uv run that take a value and change nothing that a probe does.
const uvValued = "-p --python --env-file --cache-dir --config-file --color --group --no-group --only-group " +
	"--no-extra --link-mode --python-preference --refresh-package --reinstall-package -P --upgrade-package " +
	"--prerelease --resolution --exclude-newer --index-strategy --keyring-provider --allow-insecure-host"

// uvUnsupported holds those that install from somewhere that a probe does not look.
const uvUnsupported = "--with-editable --with-requirements --package --all-packages --index --default-index " +
	"-i --index-url --extra-index-url -f --find-links"

// ParseUVRun reads the words that follow "uv".
func ParseUVRun(words []string) (r UVRun, err error) {
	running, module, script := false, false, false
	for len(words) > 0 && (!running || strings.HasPrefix(words[0], "-")) {
		flag, value, joined := strings.Cut(words[0], "=")
		words = words[1:]
		among := func(list string) bool { return slices.Contains(strings.Fields(list), flag) }
		if !joined && len(words) > 0 && among("--directory --project --extra --with -w "+uvValued) {
			value, words = words[0], words[1:]
		}
		switch {
		case flag == "run":
			running = true
		case !strings.HasPrefix(flag, "-"):
			return r, errors.New("of uv's commands only `uv run` starts a program on this host")
		case among(uvUnsupported):
			return r, fmt.Errorf("uv's %s cannot be followed: run `uv sync`, and give the program in .venv/bin", flag)
		case flag == "--directory":
			r.Directory = value
		case flag == "--project":
			r.Project = value
		case flag == "--extra":
			r.Extras = append(r.Extras, strings.Split(value, ",")...)
		case among("--with -w"):
			r.With = append(r.With, SplitRequirements(value)...)
		default:
			r.NoProject, r.AllExtras = r.NoProject || among("--no-project"), r.AllExtras || among("--all-extras")
			module, script = module || among("-m --module"), script || among("-s --script")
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
