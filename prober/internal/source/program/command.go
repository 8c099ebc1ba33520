package program

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/pypi"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// command is a command line, read without running any part of it.
type command struct {
	// dir is the working directory, and words what to run in there.
	dir   string
	words []string
	// language is NPM, PyPI, or "" if the command does not tell.
	language observation.Ecosystem
	// entry is the file or folder that holds the program. It is "" for one that
	// is installed in a Python environment, which name then names.
	entry, name string
	// interpreter is a program to show beside the project, and venv the Python
	// environment that the command names.
	interpreter, venv string
	uv                *pypi.UVRun
}

var (
	scriptExtensions = []string{
		".js",
		".mjs",
		".cjs",
		".ts",
		".mts",
		".cts",
		".tsx",
		".py",
		".pyz",
		".sh",
		".rb",
		".pl",
		".php",
	}
	// scriptInterpreters take their first argument for a script, whatever it is called.
	scriptInterpreters = []string{"node", "python", "sh", "bash"}
	// preloadFlags are followed by a module to load, which is not the script.
	preloadFlags = []string{"-r", "--require", "--import", "--loader"}
)

// family names a program without its version.
func family(word string) string { return strings.TrimRight(filepath.Base(word), "0123456789.") }

func parse(dir string, words []string, pythonPath string) (*command, error) {
	if len(words) == 0 || words[0] == "" {
		return nil, errors.New("no command was given: write it after --")
	}
	c := &command{dir: dir, words: slices.Clone(words)}
	switch name := family(words[0]); name {
	case "uvx", "pipx":
		return nil, fmt.Errorf("%s starts a published package: probe that as pypi:NAME, or give its folder", name)
	case "docker", "podman", "nerdctl":
		return nil, fmt.Errorf("%s starts an image: probe that as oci:REF", name)
	case "pnpm", "pnpx", "yarn", "bunx":
		return nil, fmt.Errorf("%s is not in the sandbox: give the command that it would start, or npm:NAME", name)
	case "uv":
		return c, c.readUV()
	case "python":
		return c, c.readPython(pythonPath)
	case "node", "nodejs":
		c.language, c.words[0] = observation.NPM, "node"
		return c, c.findScript()
	case "npm", "npx", "tsx", "ts-node":
		c.language, c.words[0] = observation.NPM, name
		if at := slices.Index(c.words, "--prefix"); at > 0 && at+1 < len(c.words) {
			c.dir = c.locate(c.words[at+1])
			c.words = slices.Delete(c.words, at, at+2)
		}
		return c, c.findScript()
	case "sh", "bash", "dash", "ruby", "perl", "php", "bun", "deno":
		program, err := c.lookUp(words[0])
		if err != nil {
			return c, err
		}
		c.words[0] = filepath.Base(words[0])
		if !within(program, "/usr/bin") {
			c.interpreter = program
		}
		return c, c.findScript()
	}
	return c, c.readProgram()
}

// locate returns the place that a word names, whether or not anything is there.
func (c *command) locate(word string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(word, "~/") {
		word = filepath.Join(home, word[2:])
	} else if !filepath.IsAbs(word) {
		word = filepath.Join(c.dir, word)
	}
	if real, err := filepath.EvalSymlinks(word); err == nil {
		return real
	}
	return filepath.Clean(word)
}

// lookUp finds a program as a shell would. The last link to it is not followed.
func (c *command) lookUp(word string) (string, error) {
	if strings.Contains(word, "/") {
		word = filepath.Join(c.locate(filepath.Dir(word)), filepath.Base(word))
	}
	found, err := exec.LookPath(word)
	if err != nil {
		return "", fmt.Errorf("the command cannot be started: %w", err)
	}
	return found, nil
}

func isScript(word string) bool {
	return slices.Contains(scriptExtensions, filepath.Ext(word))
}

// findScript takes the entry from an interpreter's arguments: its script, or
// else its working directory.
func (c *command) findScript() error {
	c.entry = c.dir
	for i := 1; i < len(c.words); i++ {
		// MCP's own runners take FILE:OBJECT.
		file, object, _ := strings.Cut(c.words[i], ":")
		place := c.locate(file)
		info, err := os.Stat(place)
		first := i == 1 && slices.Contains(scriptInterpreters, c.words[0])
		runnable := err == nil && (info.IsDir() || info.Mode()&0o111 != 0)
		switch {
		case slices.Contains(preloadFlags, c.words[i]):
			i++
		case strings.HasPrefix(file, "-"), strings.ContainsAny(file, " \n") && err != nil:
		case err == nil && isScript(file), first && runnable:
			c.entry, c.words[i] = place, strings.TrimSuffix(place+":"+object, ":")
			return nil
		case first && isFile(place+".js"):
			c.entry, c.words[i] = place+".js", place+".js"
			return nil
		case err != nil && first, err != nil && isScript(file) && object == "":
			return fmt.Errorf("there is no script %s: build it first, or correct the path", place)
		case first:
			return fmt.Errorf("%s is not named as a script, and is not executable", place)
		}
	}
	return nil
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// venvOf returns the virtual environment that a program belongs to, or "".
func venvOf(program string) string {
	if dir := filepath.Dir(filepath.Dir(program)); filepath.IsAbs(dir) && isFile(filepath.Join(dir, "pyvenv.cfg")) {
		return dir
	}
	return ""
}

func (c *command) readPython(pythonPath string) error {
	// A host may have no "python" and still run this with its python3.
	program, err := c.lookUp(c.words[0])
	if err != nil && strings.Contains(c.words[0], "/") {
		return err
	}
	c.language, c.venv, c.words[0] = observation.PyPI, venvOf(program), "python"
	return c.findPython(pythonPath)
}

// findPython takes the entry from Python's arguments.
func (c *command) findPython(pythonPath string) error {
	at := slices.Index(c.words, "-m")
	if at < 0 || at+1 == len(c.words) || slices.ContainsFunc(c.words[:at], isScript) {
		return c.findScript()
	}
	c.name, _, _ = strings.Cut(c.words[at+1], ".")
	for _, dir := range slices.Concat([]string{"."}, filepath.SplitList(pythonPath), []string{"src"}) {
		for _, name := range []string{c.name + ".py", c.name} {
			place := c.locate(filepath.Join(dir, name))
			modules, _ := filepath.Glob(filepath.Join(place, "*.py")) // a bad pattern matches nothing
			isModule := isScript(place) && isFile(place) || len(modules) > 0
			if c.name != "" && isModule {
				c.entry = place
				return nil
			}
		}
	}
	return nil
}

func (c *command) readUV() error {
	run, err := pypi.ParseUVRun(c.words[1:])
	if errors.Is(err, pypi.ErrOwnSource) {
		return fmt.Errorf("%w; run `uv sync`, and give the program in .venv/bin", err)
	} else if err != nil {
		return err
	}
	c.language, c.uv, c.words, c.dir = observation.PyPI, &run, run.Command, c.locate(run.Directory)
	if _, err := os.Stat(c.dir); err != nil {
		return fmt.Errorf("uv's --directory: %w", err)
	}
	if family(c.words[0]) == "python" {
		c.words[0] = "python"
		err = c.findPython("")
	} else {
		err = c.findScript()
	}
	if run.Script != "" {
		run.Script = c.entry
	}
	if run.Project != "" || c.entry == "" {
		c.entry = c.locate(run.Project)
	}
	return err
}

// readProgram reads a command that is the server itself, whose first line may name its interpreter.
func (c *command) readProgram() error {
	program, err := c.lookUp(c.words[0])
	if err != nil {
		return err
	}
	c.entry = c.locate(program)
	c.words[0] = c.entry
	c.venv = venvOf(c.entry)
	if c.venv != "" {
		c.language, c.name, c.entry = observation.PyPI, filepath.Base(c.entry), ""
		c.words[0] = c.name
		return nil
	}
	start, err := source.Head(os.DirFS(filepath.Dir(c.entry)), filepath.Base(c.entry), 256)
	line, _, _ := bytes.Cut(start, []byte("\n"))
	line, found := bytes.CutPrefix(line, []byte("#!"))
	words := slices.DeleteFunc(
		strings.Fields(string(line)),
		func(w string) bool { return family(w) == "env" || w == "-S" },
	)
	switch {
	case !found || len(words) == 0:
	case family(words[0]) == "uv":
		c.words = append(words, c.words...)
		return c.readUV()
	case family(words[0]) == "python":
		interpreter, _ := c.lookUp(words[0]) // then it is in no environment
		c.language, c.venv = observation.PyPI, venvOf(interpreter)
		c.words = slices.Concat([]string{"python"}, words[1:], c.words)
	case family(words[0]) == "node", family(words[0]) == "tsx":
		c.language, c.words = observation.NPM, slices.Concat([]string{family(words[0])}, words[1:], c.words)
	}
	return err
}
