package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// environment is a list of NAME=VALUE, in which a later one wins.
type environment []string

// get ignores case, as npm does.
func (e environment) get(name string) string {
	for _, pair := range slices.Backward(e) {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// without leaves out the variables in a list of upper-case names.
func (e environment) without(names ...string) environment {
	return slices.DeleteFunc(slices.Clone(e), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(names, strings.ToUpper(name))
	})
}

func (e environment) with(pairs ...string) environment { return slices.Concat(e, pairs) }

func (e environment) withPath(folders ...string) environment {
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })
	return e.with("PATH=" + strings.Join(folders, string(os.PathListSeparator)))
}

// hostPath returns the folders of PATH that no project fills.
func (e environment) hostPath() []string {
	return slices.DeleteFunc(filepath.SplitList(e.get("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder) || strings.HasSuffix(filepath.Clean(folder), "/node_modules/.bin")
	})
}

// findIn returns the path of a program in the first of the folders that has it, or "".
func findIn(name string, folders ...string) string {
	if filepath.IsAbs(name) {
		folders, name = []string{filepath.Dir(name)}, filepath.Base(name)
	}
	for _, folder := range folders {
		file := filepath.Join(folder, name)
		if folder != "" && isExecutable(file) {
			return file
		}
	}
	return ""
}

func isExecutable(file string) bool {
	info, err := os.Stat(file)
	return err == nil && !info.IsDir() && info.Mode()&0o111 != 0
}

func (o Order) launcherName() string { return strings.ToLower(filepath.Base(o.Launcher)) }

// launcherFolder returns the folder in which the launcher is found, or "". Related programs, such as npm beside npx,
// are usually there too.
func (o Order) launcherFolder() string {
	if file := findIn(o.Launcher, environment(o.Env).hostPath()...); file != "" {
		return filepath.Dir(file)
	}
	return ""
}

// besideLauncher finds a program in the launcher's folder, or else in PATH.
func (o Order) besideLauncher(name string) string {
	return cmp.Or(findIn(name, o.launcherFolder()), findIn(name, environment(o.Env).hostPath()...))
}

// flag returns the value of the last of the launcher's flags that is in a list, or "".
func (o Order) flag(names ...string) string {
	for _, word := range slices.Backward(o.Flags) {
		if name, value, _ := strings.Cut(word, "="); slices.Contains(names, name) {
			return value
		}
	}
	return ""
}

// flags returns those of the launcher's flags that are in a list. Installers run in
// another folder, so a value that names a file is made absolute.
func (o Order) flags(names ...string) (words []string) {
	for _, word := range o.Flags {
		name, value, _ := strings.Cut(word, "=")
		if !slices.Contains(names, name) {
			continue
		}
		if file, err := filepath.Abs(value); value != "" && err == nil && exists(file) {
			word = name + "=" + file
		}
		words = append(words, word)
	}
	return words
}

// run runs an installer in a folder, and returns what it printed. The error ends with the last of its output.
func run(ctx context.Context, dir string, env environment, words ...string) ([]byte, error) {
	const mostSaid = 1500
	var said strings.Builder
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env.with("PWD="+dir), &said
	cmd.WaitDelay = time.Second // a script may leave a process behind
	out, err := cmd.Output()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return out, nil
	}
	text := strings.Join(strings.Fields(cmp.Or(said.String(), string(out))), " ")
	text = strings.ToValidUTF8(text[max(0, len(text)-mostSaid):], "")
	return nil, fmt.Errorf("%s failed (%w): %s", filepath.Base(words[0]), err, text)
}
