package clientconfig

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	variablePattern   = lazy(`\$\{|\$[A-Z_][A-Z0-9_]*\b|%[A-Z_][A-Z0-9_]{2,}%|\{(env|file):`)
	defaultPattern    = lazy(`\$\{\w+:-([^${}]*)\}`)
	identifierPattern = lazy(`^[A-Za-z_]\w*$`)
	wordsPattern      = lazy(`^([a-z]{1,16}([-_.,:][a-z]{1,16})*(-\d)?|[A-Z]{1,8}|\d{1,5}|True|False)$`)
	switchPattern     = lazy(`^(?i:true|false|yes|no|on|off|\d{1,5})$`)
	flagPattern       = lazy(`^(-[A-Za-z]|--?[a-z][A-Za-z]*([-_.][A-Za-z][a-z0-9]*)*|--)$`)
)

func hasVariable(text string) bool { return variablePattern().MatchString(text) }
func identifier(text string) bool  { return identifierPattern().MatchString(text) }
func wordLike(text string) bool    { return len(text) < 200 && wordsPattern().MatchString(text) }

// withDefaults reads ${NAME:-default} as if the variable were not set.
func withDefaults(text string) string { return defaultPattern().ReplaceAllString(text, "$1") }

// plainSecret reports whether a named value is a secret that is written out.
func plainSecret(name, value string) bool {
	return observation.WeighSecret(name, withDefaults(value)) >= observation.LikelySecret
}

func isPath(value string) bool {
	for _, prefix := range []string{"/", "~", "./", "../", `\\`} {
		if strings.HasPrefix(value, prefix) {
			return true
		}
	}
	hasDrive := len(value) > 2 && (value[1:3] == `:\` || value[1:3] == ":/")
	return value == "." || hasDrive
}

// findSecrets looks at every named value of an entry, whichever client's it is.
func (s *Server) findSecrets(place string, v observation.Value) {
	members := v.Members
	if slices.Contains(envKeys, place) || slices.Contains(headerKeys, place) {
		members = pairs(v)
	}
	for _, m := range members {
		at := strings.TrimPrefix(place+"."+m.Key, ".")
		// These hold the names of variables, or are looked at as what they are.
		if m.Key == "env_http_headers" || m.Key == bearerKey || slices.Contains(urlKeys, at) {
			continue
		}
		if plainSecret(m.Key, m.Value.Str()) || slices.Contains(envKeys, place) && secretURL(m.Value.Str()) {
			s.Secrets = append(s.Secrets, observation.RedactSecrets(at))
		}
		s.findSecrets(at, m.Value)
	}
}

func secretURL(text string) bool {
	if !isURL(text) || hasVariable(text) {
		return false
	}
	target, err := prober.ParseTarget(text)
	return err == nil && target.HasSecrets()
}

// keyPattern matches a long run of letters and digits, with at most a vendor's prefix and padding.
var keyPattern = lazy(`^([A-Za-z0-9]{1,12}[-_.]){0,3}[A-Za-z0-9]{20,}([-_+][\w+-]*)?={0,2}$`)

// looksLikeKey holds for an argument that has no name to go by, and that would be a secret under a key's name.
func looksLikeKey(word string) bool {
	return keyPattern().MatchString(word) && observation.WeighSecret("token", word) == observation.SurelySecret
}

func (s *Server) findSecretArguments(words []string) {
	for i, word := range words {
		name, value := "", word
		if at := strings.IndexAny(word, "=:"); at > 0 && !strings.HasPrefix(word[at:], "://") &&
			!strings.Contains(word[:at], " ") {
			name, value = word[:at], strings.TrimSpace(word[at+1:])
		} else if i > 0 && isValueOf(words[i-1], word) {
			name = words[i-1]
		}
		nameless := i > 0 && (takesNoValue(words[i-1]) || slices.Contains(shortSecretFlags, words[i-1]))
		writtenOut := plainSecret(name, value) || value != word && plainSecret("", word)
		if writtenOut || nameless && looksLikeKey(word) {
			s.Secrets = append(s.Secrets, "args")
		}
	}
}

var authSwitches = []string{"--no-auth", "--disable-auth", "--auth"}

// isValueOf reports whether a word may be the value of the flag before it.
func isValueOf(flag, word string) bool {
	return flagPattern().MatchString(flag) && !strings.HasPrefix(word, "-") && !slices.Contains(authSwitches, flag)
}

var usualSwitch = lazy(`^--(?:|stdio|debug|verbose|quiet|headless|read-?only|(?:no|enable|disable)-[\w-]+)$`)

// takesNoValue reports whether the word after this one stands on its own.
func takesNoValue(word string) bool {
	if usualSwitch().MatchString(word) {
		return true
	}
	return !strings.HasPrefix(word, "-") || strings.Contains(word, "=")
}

var (
	hostPrefixes = []string{
		"PATH", "HOME", "NODE", "NPM", "NVM", "UV", "PIP", "LD", "SSL", "TMPDIR", "SYSTEMROOT", "APPDATA",
		"USERPROFILE",
	}
	settingSuffixes = []string{
		"MODE", "LEVEL", "TOOLS", "TOOLSETS", "GROUPS", "FEATURES", "CAPS", "TRANSPORT", "FORMAT", "TYPE", "ENV",
		"REGION",
	}
)

// safeVariables keeps the names, and only those values that plainly choose what
// the server does. Variables that address the launcher or the host are left out.
func safeVariables(env map[string]string) map[string]string {
	safe := map[string]string{}
	for name, value := range env {
		upper := strings.ToUpper(name)
		prefix, _, _ := strings.Cut(upper, "_")
		last := upper[strings.LastIndex(upper, "_")+1:]
		ofHost := slices.Contains(hostPrefixes, prefix) && !prober.SecretName(name)
		ofRuntime := strings.HasPrefix(upper, "PYTHON") || last == "PROXY"
		if !identifier(name) || ofHost || ofRuntime {
			continue
		}
		value = withDefaults(value)
		setting := slices.Contains(settingSuffixes, last) &&
			wordLike(value)
		if prober.SecretName(name) || !setting && !switchPattern().MatchString(value) {
			value = standIn(name, value)
		}
		safe[name] = value
	}
	return safe
}

// safeArguments keeps flags, and the plain words that are not a secret's value.
func safeArguments(args []string) []string {
	var safe []string
	flag := ""
	for _, arg := range args {
		arg = withDefaults(arg)
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case joined && flagPattern().MatchString(name):
			safe, flag = append(safe, name+"="+safeValue(name, value)), ""
		case flagPattern().MatchString(arg):
			safe, flag = append(safe, arg), arg
		default:
			safe, flag = append(safe, safeValue(flag, arg)), ""
		}
	}
	return safe
}

var shortSecretFlags = []string{"-p", "-P", "-k"}

func safeValue(flag, value string) string {
	// -p and -k may well be a password and a key.
	suspect := prober.SecretName(flag) || slices.Contains(shortSecretFlags, flag) && !switchPattern().MatchString(value)
	if !suspect && wordLike(value) {
		return value
	}
	return standIn(flag, value)
}

// standIn has the shape of a value and nothing of its content.
func standIn(name, value string) string {
	lower := strings.ToLower(name)
	if u, err := url.Parse(value); err == nil && u.Scheme != "" && u.Host != "" {
		return u.Scheme + "://" + config.Placeholder + ".invalid/"
	}
	switch extension := path.Ext(value); {
	case prober.SecretName(name):
	case isPath(value) && isPlainExtension(extension) && !strings.HasSuffix(value, "/"+extension):
		return "/tmp/" + config.Placeholder + extension
	case isPath(value), strings.HasPrefix(value, "${workspace"), strings.HasPrefix(value, "${userHome"),
		strings.HasPrefix(value, "${HOME"), strings.HasPrefix(value, "${CLAUDE_P"):
		return "/tmp"
	case strings.HasSuffix(lower, "url"), strings.HasSuffix(lower, "uri"), strings.HasSuffix(lower, "endpoint"):
		return "https://" + config.Placeholder + ".invalid/"
	}
	return config.Placeholder
}

func isPlainExtension(extension string) bool {
	return len(extension) > 1 && len(extension) < 9 && wordLike(extension[1:])
}
