package clientconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const probeLocally = "Run it in the sandbox with `mcpsonde scan --local`."

// localCommand is an entry that starts a program on this host, as it is written.
type localCommand struct {
	words []string
	env   map[string]string
	cwd   string
}

// notRun keeps a local program for [Server.AsProgram], and says why it is not probed otherwise.
func (s *Server) notRun(words []string, why string) *observation.Failure {
	s.local.words, s.local.env = words, s.Request.Env
	return unmapped(probeLocally, "%s, which is run only with --local", why)
}

// AsProgram returns the entry with its local program as the target, to be run
// in the sandbox. Any other entry is returned as it is.
func (s Server) AsProgram() Server {
	if s.local.words == nil {
		return s
	}
	project := s.projectDir()
	// A plugin's program lies in the plugin's own folder.
	base := project
	if s.pluginRoot != "" {
		base, _ = filepath.Abs(s.pluginRoot) // it has been read
	}
	home, _ := os.UserHomeDir() // then a path in it is not found
	// These name places, and are all that is ever looked up.
	places := strings.NewReplacer(
		"${workspaceFolder}", project, "${workspaceRoot}", project, "${CLAUDE_PROJECT_DIR}", project,
		"${CLAUDE_PLUGIN_ROOT}", base, "${userHome}", home, "${env:HOME}", home, "${HOME}", home, "$HOME/", home+"/",
		"${/}", "/", "${pathSeparator}", "/",
	)
	expand := func(text string) string {
		text = withDefaults(places.Replace(text))
		if strings.HasPrefix(text, "~/") {
			return home + text[1:]
		}
		return text
	}
	words := make([]string, len(s.local.words))
	for i, word := range s.local.words {
		words[i] = expand(word)
	}
	dir, launcher := from(base, expand(s.local.cwd)), launcherLength(words)
	if slices.ContainsFunc(append([]string{dir}, words[:launcher]...), hasVariable) {
		s.Unmapped = unmapped(
			"Variables are never looked up. Give the command to `mcpsonde probe --`.",
			"its command depends on a variable",
		)
		return s
	}
	target, err := prober.ParseTarget("run:" + dir)
	if err != nil {
		s.Unmapped = unmapped(`Correct its "cwd".`, "its working directory is not a folder on this host")
		return s
	}
	// A file keeps its name, since it is shown if it is the project's.
	args := safeArguments(words[launcher:])
	for i, word := range words[launcher:] {
		if info, err := os.Stat(from(dir, word)); err == nil && info.Mode().IsRegular() {
			args[i] = word
		}
	}
	s.Unmapped = nil
	s.Request = prober.Request{
		Target: target,
		Args:   append(words[:launcher:launcher], args...),
		Env:    safeVariables(s.local.env),
	}
	if path := expand(s.local.env["PYTHONPATH"]); path != "" && !hasVariable(path) {
		s.Request.Env["PYTHONPATH"] = path
	}
	return s
}

func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

var clientFolders = []string{
	".vscode", ".cursor", ".codex", ".gemini", ".zed", ".devin", ".claude", ".github",
}

// projectDir is the folder that the entry's client would have open.
func (s Server) projectDir() string {
	file, _ := filepath.Abs(s.Source) // it has been read
	dir := filepath.Dir(file)
	if slices.Contains(clientFolders, filepath.Base(dir)) {
		dir = filepath.Dir(dir)
	}
	return cmp.Or(s.Project, dir)
}

var (
	interpreters = []string{
		"node", "nodejs", "tsx", "ts-node", "npx", "npm", "bun", "deno", "python", "uv", "sh", "bash", "dash", "ruby",
		"perl", "php",
	}
	otherScriptExtensions = []string{".js", ".sh", ".rb", ".pl", ".php"}
	runnerValueFlags      = []string{
		"--directory", "--project", "--prefix", "--with", "-w", "--extra", "--python", "-p", "--env-file", "--group",
		"-r", "--require", "--import",
	}
	preloadFlags = []string{"-r", "--require", "--import", "--loader"}
)

// launcherLength counts the words that say which program to start. The rest are
// the server's own arguments, which may be secrets.
func launcherLength(words []string) int {
	name := strings.TrimRight(program(words[0]), "0123456789.")
	if !slices.Contains(interpreters, name) {
		return 1
	}
	names := func(word string) bool {
		file, _, _ := strings.Cut(word, ":")
		return isScript(file) || slices.Contains(otherScriptExtensions, filepath.Ext(file))
	}
	// A runner may come before its script, as in "uv run mcp run server.py".
	first := 0
	for i := 1; i < len(words) && !prober.SecretName(words[i-1]); i++ {
		word := words[i]
		positional := !strings.HasPrefix(word, "-") && !slices.Contains(runnerValueFlags, words[i-1])
		switch {
		case names(word) && !slices.Contains(preloadFlags, words[i-1]), words[i-1] == "-m":
			return i + 1
		case first == 0 && positional && word != "run":
			first = i + 1
		}
	}
	return max(first, 1)
}
