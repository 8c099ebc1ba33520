package clientconfig

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Server is one entry of a configuration.
type Server struct {
	Name, Source string
	// Line is 0, and Client "", where they are not known.
	Line   int
	Client string
	// Project is the folder that the entry applies in, if the file says.
	Project  string
	Disabled bool

	// Unmapped says why there is nothing to probe. Otherwise Request is ready: its
	// Args and Env hold placeholders for whatever might be secret, while a
	// remote's URL and Headers are as its client would send them.
	Unmapped *observation.Failure
	Request  prober.Request
	// Range is the constraint on a package's version, such as "^1.2".
	Range string
	// Unpinned is set for a package whose next release would be run unasked.
	Unpinned bool
	// Guarded is set for an entry that a guard enforces, rather than only audits.
	Guarded bool
	// Secrets names the places that hold a secret in plain text.
	Secrets []string

	// advisory, privileges and mounts are as in a policy's Configured.
	advisory           string
	privileges, mounts []string
	// installer is set if the launcher would choose among releases by this host's Node or Python.
	installer *prober.Installer
	// pluginRoot is the folder of the plugin that the entry came with, or "".
	pluginRoot string
	// wrappers counts the programs that have been looked through.
	wrappers int

	local localCommand
	// entry is as it was read, and words its command if it has one.
	entry observation.Value
	words []string
}

var (
	commandKeys = []string{"command", "cmd"}
	urlKeys     = []string{"httpUrl", "url", "serverUrl", "uri", "baseUrl"}
	kindKeys    = []string{"type", "transport", "transportType"}
	envKeys     = []string{"env", "envs", "environment"}
	headerKeys  = []string{"headers", "http_headers"}
)

func first(v observation.Value, keys []string) observation.Value {
	for _, key := range keys {
		if m := v.Get(key); m.Text != "" && m.Type != observation.Null || len(m.Members)+len(m.Items) > 0 {
			return m
		}
	}
	return observation.Value{}
}

func texts(v observation.Value) []string {
	var all []string
	for _, item := range v.Items {
		all = append(all, cmp.Or(item.Text, item.Get("name").Str()))
	}
	return all
}

// pairs reads variables or headers from an object, or from a list of names with values.
func pairs(v observation.Value) []observation.Member {
	all := v.Members
	for _, item := range v.Items {
		name, value, _ := strings.Cut(item.Str(), "=")
		all = append(all, observation.Member{
			Key: cmp.Or(name, item.Get("name").Str()), Value: observation.Text(cmp.Or(value, item.Get("value").Text)),
		})
	}
	return all
}

func unmapped(hint, format string, args ...any) *observation.Failure {
	return &observation.Failure{Code: observation.Unsupported, Message: fmt.Sprintf(format, args...), Hint: hint}
}

const probeByHand = "Probe its package, URL or folder with `mcpsonde probe`."

var localTypes = []string{"stdio", "local"}

// fill maps an entry. It is false for one that is part of the client itself.
func (s *Server) fill(entry observation.Value) bool {
	if slices.Contains([]string{"builtin", "platform", "frontend"}, entry.Get("type").Str()) && !isEntry(entry) {
		return false
	}
	s.Disabled = entry.Get("disabled").BoolOr(false) || !entry.Get("enabled").BoolOr(true)
	s.Request = prober.Request{Env: map[string]string{}, Headers: map[string]string{}}
	s.entry = entry
	s.findSecrets("", entry)

	launch, transport := entry, entry.Get("transport")
	if key := nestedLaunch(entry); key != "" {
		launch = entry.Get(key)
	}
	command, address := first(launch, append([]string{"path"}, commandKeys...)), first(launch, urlKeys).Str()
	args := launch.Get("args")
	kind := strings.ToLower(cmp.Or(first(entry, kindKeys).Str(), first(transport, kindKeys).Str()))
	switch {
	case isEntry(entry) && isEntry(transport) && startedBy(entry) != startedBy(transport):
		s.Unmapped = unmapped(
			"Remove one of the two.",
			`it and its "transport" name different servers, and clients differ on which they use`,
		)
	case address != "" && command.Exists() && kind == "":
		s.Unmapped = unmapped(
			`Say which it is with "type".`,
			"it has both a command and a URL, and clients differ on which they use",
		)
	case address != "" && (!command.Exists() || !slices.Contains(localTypes, kind)):
		for _, h := range slices.Concat(pairs(first(entry, headerKeys)), pairs(first(transport, headerKeys)),
			pairs(entry.Get("requestOptions").Get("headers")), pairs(transport.Get("requestOptions").Get("headers"))) {
			s.addHeader(h.Key, h.Value.Text)
		}
		s.Unmapped = s.mapURL(address)
	case !command.Exists():
		s.Unmapped = unmapped(probeByHand, "it has neither a command nor a URL")
	case args.Text != "" && args.Type != observation.Null:
		s.Unmapped = unmapped("Write each argument as one item of a list.", `its "args" are not a list`)
	default:
		for _, v := range slices.Concat(pairs(first(entry, envKeys)), pairs(first(launch, envKeys))) {
			s.Request.Env[v.Key] = v.Value.Text
		}
		for _, name := range slices.Concat(texts(entry.Get("env_keys")), texts(entry.Get("env_vars"))) {
			s.Request.Env[name] = ""
		}
		words := slices.Concat(commandWords(command), texts(args))
		s.words = slices.Clone(words)
		s.findSecretArguments(words)
		s.local.cwd = first(launch, []string{"cwd", "workingDirectory"}).Str()
		s.Unmapped = s.mapCommand(words)
	}
	if s.Unmapped != nil {
		s.Request, s.Unpinned = prober.Request{}, false
	}
	slices.Sort(s.Secrets)
	s.Secrets = slices.Compact(s.Secrets)
	return true
}

// nestedLaunch returns the key of the object within an entry that holds its command or its URL, or "".
// A "transport" may also say no more than its type.
func nestedLaunch(entry observation.Value) string {
	switch {
	case entry.Get("command").Type == observation.Object:
		return "command"
	case !isEntry(entry) && entry.Get("transport").Type == observation.Object:
		return "transport"
	}
	return ""
}

// startedBy returns all that says which server an entry is, as one text.
func startedBy(v observation.Value) string {
	return fmt.Sprintf("%q %q %q", first(v, urlKeys).Str(), commandWords(first(v, commandKeys)), texts(v.Get("args")))
}

// addHeader keeps a header that is written out. One that needs a variable is
// dropped, or a repository's configuration could have it sent anywhere.
func (s *Server) addHeader(name, value string) {
	value = strings.TrimSpace(withDefaults(value))
	if value != "" && !hasVariable(value) {
		s.Request.Headers[http.CanonicalHeaderKey(strings.TrimSpace(name))] = value
	}
}

func (s *Server) mapURL(address string) *observation.Failure {
	base, query, _ := strings.Cut(withDefaults(strings.TrimSpace(address)), "?")
	if hasVariable(base) {
		return unmapped(
			"Variables are never looked up. Probe the URL itself with `mcpsonde probe`.",
			"its URL depends on a variable",
		)
	}
	if !isURL(base) {
		return unmapped(probeByHand, "its URL does not begin with http:// or https://")
	}
	query = strings.Join(slices.DeleteFunc(strings.Split(query, "&"), hasVariable), "&")
	if query != "" {
		base += "?" + query
	}
	target, err := prober.ParseTarget(base)
	if err != nil {
		return unmapped(probeByHand, "its URL is not valid")
	}
	if target.HasSecrets() {
		s.Secrets = append(s.Secrets, "url")
	}
	s.Request.Target, s.Request.Env = target, nil
	return nil
}

func isURL(text string) bool {
	text = strings.ToLower(text)
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}
