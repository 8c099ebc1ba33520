// Package npmrc reads npm's settings as npm does, for the prober and the guard.
// Asking npm itself would take longer than a launch.
package npmrc

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
)

// Settings holds each value by its key. The items of a list are parted by line breaks.
type Settings map[string]string

// Sources says where npm would run.
type Sources struct {
	// Env is a list of NAME=VALUE, in which a later one wins.
	Env []string
	// NodePrefix is the folder above the bin that has Node and npm, or "".
	NodePrefix string
	// Project is the folder whose .npmrc counts, or "" for none.
	Project string
	// Flags are those of the command line.
	Flags Settings
}

// Load returns the settings in force. From the weakest, they are npm's own file, the global
// one, the user's, the project's, the variables and the flags.
func Load(from Sources) Settings {
	env, given := variables{}, Settings{}
	for _, pair := range from.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
		if key := keyOf(name); key != "" && value != "" {
			given[key] = value
		}
	}
	maps.Copy(given, from.Flags)
	var own, project Settings
	if program, err := filepath.EvalSymlinks(filepath.Join(cmp.Or(from.NodePrefix, "/"), "bin/npm")); err == nil {
		own = env.read(filepath.Join(program, "../../npmrc"))
	}
	if from.Project != "" {
		project = env.read(filepath.Join(from.Project, ".npmrc"))
	}
	user := env.read(cmp.Or(given["userconfig"], project["userconfig"], own["userconfig"], "~/.npmrc"))
	// The others say where the global file is.
	setting := func(key string) string { return cmp.Or(given[key], project[key], user[key], own[key]) }
	prefix := cmp.Or(setting("prefix"), env["PREFIX"], from.NodePrefix, "/")
	global := env.read(cmp.Or(setting("globalconfig"), prefix+"/etc/npmrc"))

	all := Settings{}
	for _, layer := range []Settings{own, global, user, project, given} {
		maps.Copy(all, layer)
	}
	for _, key := range []string{"cache", "cafile"} {
		if all[key] != "" {
			all[key] = env.path(all[key])
		}
	}
	return all
}

// Read returns the settings in one file alone, with no variable filled in.
func Read(file string) Settings { return variables{}.read(file) }

// keyOf returns the setting that a variable gives, or "".
func keyOf(variable string) string {
	const prefix = "npm_config_"
	if len(variable) <= len(prefix) || !strings.EqualFold(variable[:len(prefix)], prefix) {
		return ""
	}
	key := variable[len(prefix):]
	if strings.HasPrefix(key, "//") {
		return key // a registry's address keeps its spelling
	}
	return strings.ToLower(key[:1] + strings.ReplaceAll(key[1:], "_", "-"))
}

type variables map[string]string

func (env variables) path(name string) string {
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		return filepath.Join(env["HOME"], rest)
	}
	return name
}

// read passes over a file that cannot be read, as npm does, and one that could block or never end.
func (env variables) read(file string) Settings {
	const largest = 8 << 20
	file = env.path(file)
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return nil
	}
	text, _ := os.ReadFile(file)
	return env.parse(string(text))
}

func (env variables) parse(text string) Settings {
	s, lists := Settings{}, map[string][]string{}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = strings.TrimSpace(bom.Trim(line))
		if strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") && !strings.Contains(line, "=") {
			break // what lies in a section is no setting
		}
		key, value, assigns := strings.Cut(line, "=")
		if !assigns {
			value = "true"
		}
		key, value = env.expand(unquote(key)), env.expand(unquote(value))
		if list, isItem := strings.CutSuffix(key, "[]"); isItem {
			lists[list] = append(lists[list], value)
		} else if key != "" {
			s[key] = value
		}
	}
	for key, items := range lists {
		s[key] = strings.TrimSpace(s[key] + "\n" + strings.Join(items, "\n"))
	}
	return s
}

func isQuoted(text string) bool {
	if len(text) < 2 {
		return false
	}
	first, last := text[0], text[len(text)-1]
	return first == last && (first == '"' || first == '\'')
}

// unquote returns a key or a value without its quotes, or else without its comment.
func unquote(text string) string {
	text = strings.TrimSpace(text)
	if isQuoted(text) {
		if text[0] == '\'' {
			text = text[1 : len(text)-1]
		}
		_ = json.Unmarshal([]byte(text), &text) // what is not JSON stands as it is
		return text
	}
	var plain strings.Builder
	for i := 0; i < len(text) && text[i] != ';' && text[i] != '#'; i++ {
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte(`\;#`, text[i+1]) >= 0 {
			i++
		}
		plain.WriteByte(text[i])
	}
	return strings.TrimSpace(plain.String())
}

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\\*)\$\{([^${}?]+)(\??)\}`) })

// expand fills in ${NAME}. One that is escaped or not set stays, unless it is written ${NAME?}.
func (env variables) expand(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return reference().ReplaceAllStringFunc(text, func(written string) string {
		match := reference().FindStringSubmatch(written)
		escapes, name, optional := match[1], match[2], match[3] != ""
		value, set := env[name]
		if len(escapes)%2 == 1 || !set && !optional {
			value = written[len(escapes):]
		}
		return escapes[:len(escapes)/2] + value
	})
}
