package clientconfig

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func quote(text string) string { return observation.Text(text).String() }

// Codex names the variable that holds a remote's token, and lists those that a command may read.
const bearerKey, passedKey = "bearer_token_env_var", "env_vars"

func bearerHeader(variable string) string { return "Authorization: Bearer ${env:" + variable + "}" }

var namePattern = lazy(`\w+`)

// hasCredential holds for a remote's entry that gives a secret, or the variable that
// holds one. A header or a query that only chooses a project says nothing of signing in.
func (s Server) hasCredential() bool {
	given := pairs(first(s.entry, headerKeys))
	_, query, _ := strings.Cut(first(s.entry, urlKeys).Text, "?")
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		given = append(given, observation.Member{Key: name, Value: observation.Text(value)})
	}
	keyed := s.Request.Target.HasSecrets() || s.entry.Get(bearerKey).Str() != ""
	return keyed || slices.ContainsFunc(given, func(m observation.Member) bool {
		if prober.SecretName(m.Key) || plainSecret(m.Key, m.Value.Text) {
			return true
		}
		return hasVariable(m.Value.Text) &&
			slices.ContainsFunc(namePattern().FindAllString(m.Value.Text, -1), prober.SecretName)
	})
}

// dialect holds a client's words for an entry. With no args, the command is one list.
type dialect struct{ stdio, command, args, env, headers string }

// dialectOf tells the client by the key of a remote's address, and by its type.
func (d document) dialectOf(key, kind string) dialect {
	switch {
	case kind == "remote": // opencode
		return dialect{"local", "command", "", "environment", "headers"}
	case d.toml: // Codex
		return dialect{"stdio", "command", "args", "env", "http_headers"}
	case key == "uri" && !d.json: // Goose
		return dialect{"stdio", "cmd", "args", "envs", "headers"}
	}
	return dialect{"stdio", "command", "args", "env", "headers"}
}

// respelling gathers edits that put one word for another, in the quotes that it has.
type respelling struct {
	document
	edits []edit
	err   error
}

func (r *respelling) spelled(at span, was, now string) string {
	if !strings.Contains(at.in(r.text), was) {
		r.err = errLayout
	}
	return strings.Replace(at.in(r.text), was, now, 1)
}

func (r *respelling) swap(at span, was, now string) {
	r.edits = append(r.edits, edit{at, r.spelled(at, was, now)})
}

func (r *respelling) rename(table, was, now string) { r.swap(r.spots[below(table, was)].key, was, now) }

// between returns what parts a member from another that is put before it.
func (d document) between(member spot) string {
	newline, before := lineBefore(d.text, member.key.start)
	switch {
	case d.json:
		return separatorAt(d.text, member.key.start)
	case member.braced:
		return ", "
	case d.toml:
		return newline + before // which may be the start of a dotted key
	default:
		return newline + strings.Repeat(" ", len(before))
	}
}

// wrapRemote turns a remote into a command. Its headers become variables, so that
// the client still fills them in and no other user can read them off a command line.
func (w Wrapping) wrapRemote(d document, s Server, at string) ([]edit, error) {
	e := s.entry
	key, kindKey := keyAmong(e, urlKeys...), keyAmong(e, kindKeys...)
	kind := e.Get(kindKey).Str()
	words, address := d.dialectOf(key, kind), d.spots[below(at, key)]
	headers, env, bearer := e.Get(words.headers), e.Get(words.env), e.Get(bearerKey).Str()
	switch {
	case keyAmong(e, "oauth", "auth", "authProviderType", "headersHelper") != "" && e.Get("oauth").BoolOr(true):
		return nil, errors.New("its client signs in to it, which a guard cannot do")
	case !s.hasCredential() && !w.Open(s.Request.Target.Server()):
		return nil, errors.New("its client may sign in to it with OAuth, which a guard cannot do; " +
			"once it is allowed and known to need no sign-in, wrap again")
	case key == "", e.Get(kindKey).Type == observation.Object, !words.canKeep(e):
		return nil, errors.New("it has settings that a command could not keep, so make it one by hand")
	case address.key.end == 0 || address.value.end == 0:
		return nil, errLayout
	}
	r, was := respelling{document: d}, strings.TrimSuffix(key+","+kind, ",")
	if kindKey != "" {
		r.swap(d.spots[below(at, kindKey)].value, kind, words.stdio)
	}
	if env.Exists() {
		was = key + "," + kind + ",env"
	} else if headers.Type == observation.Object {
		r.rename(at, words.headers, words.env)
	}
	args := append(slices.Clone(w.Guard), "--was", was)
	for _, h := range headers.Members {
		args = append(args, "--header-from-env", h.Key)
		r.rename(below(at, words.headers), h.Key, HeaderVariable(h.Key))
	}
	if bearer != "" {
		token := d.spots[below(at, bearerKey)].value
		args = append(args, "-H", bearerHeader(bearer))
		r.rename(at, bearerKey, passedKey)
		r.edits = append(r.edits, edit{token, "[" + token.in(d.text) + "]"})
	}
	args, written := quotedAll(args), address.value.in(d.text)
	if written == e.Get(key).Text && strings.ContainsAny(written, ",[]{}?") {
		written = quote(written) // YAML reads these differently within a list
	}
	lead := r.spelled(address.key, key, words.command)
	if words.args != "" {
		sign := span{address.key.end, address.value.start}.in(d.text)
		if d.json {
			sign = ": "
		}
		lead, args = lead+sign+args[0]+d.between(address)+r.spelled(address.key, key, words.args), args[1:]
	}
	list := "[" + strings.Join(append(args, written), ", ") + "]"
	return slices.Compact(append(r.edits, edit{address.key, lead}, edit{address.value, list})), r.err
}

// canKeep reports whether a command in this dialect can keep every setting of a remote's entry.
func (words dialect) canKeep(e observation.Value) bool {
	headers, bearer := e.Get(words.headers), e.Get(bearerKey).Str()
	// Goose fills in a variable in a header, but not in another variable.
	unfilled := words.command == "cmd" && hasVariable(headers.String())
	switch {
	case len(headers.Items) > 0, unfilled,
		keyAmong(e, "env_http_headers", "requestOptions", "command", "oauth", passedKey) != "",
		keyAmong(e, headerKeys...) != words.headers && first(e, headerKeys).Exists(),
		e.Get(words.env).Exists() && len(headers.Members) > 0,
		e.Get("args").Exists(),
		bearer != "" && !identifier(bearer):
		return false
	}
	return true
}

var errChanged = errors.New("it was not wrapped by `guard wrap`, or has been changed since, so change it by hand")

func (d document) unwrapRemote(s Server, at string) ([]edit, error) {
	g, e, r := readGuardLine(s.words[2:]), s.entry, respelling{document: d}
	if g.flags["--was"] == nil || g.flags["--header"] != nil {
		return nil, errChanged
	}
	was := append(strings.Split(g.flags["--was"][0], ","), "", "")
	key, kind, hadEnv := was[0], was[1], was[2] != ""
	words, headers := d.dialectOf(key, kind), g.flags["--header-from-env"]
	if !hadEnv && len(e.Get(words.env).Members) != len(headers) {
		return nil, errChanged
	}
	if err := r.restoreAddress(at, words, key, slices.Index(s.words, g.address)); err != nil {
		return nil, err
	}
	if kindKey := keyAmong(e, kindKeys...); kind != "" && kindKey != "" {
		r.swap(d.spots[below(at, kindKey)].value, words.stdio, kind)
	}
	for _, name := range headers {
		r.rename(below(at, words.env), HeaderVariable(name), name)
	}
	if !hadEnv && e.Get(words.env).Exists() {
		r.rename(at, words.env, words.headers)
	}
	if given := g.flags["-H"]; given != nil {
		passed := texts(e.Get(passedKey))
		token := d.spots[below(below(at, passedKey), 0)].value
		list, bracketed := d.bracketed(token)
		if len(passed) != 1 || !slices.Equal(given, []string{bearerHeader(passed[0])}) || !bracketed {
			return nil, errChanged
		}
		r.rename(at, passedKey, bearerKey)
		r.edits = append(r.edits, edit{list, token.in(d.text)})
	}
	return slices.Compact(r.edits), r.err
}

// bracketed returns the list around some items, if its brackets stand right beside them.
func (d document) bracketed(items span) (span, bool) {
	whole := items.start > 0 && items.start < items.end && items.end < len(d.text) &&
		d.text[items.start-1] == '[' && d.text[items.end] == ']'
	return span{items.start - 1, items.end + 1}, whole
}

// restoreAddress puts the word at an index of an entry's command in the command's place.
func (r *respelling) restoreAddress(at string, words dialect, key string, index int) error {
	listKey := cmp.Or(words.args, words.command)
	if words.args != "" {
		index--
	}
	command, list := r.spots[below(at, words.command)], r.spots[below(at, listKey)]
	address, whole := r.spots[below(below(at, listKey), index)].value, true
	if !r.json {
		list.value, whole = r.bracketed(span{r.spots[below(below(at, listKey), 0)].value.start, address.end})
	}
	located := address.end != 0 && command.key.end != 0 && command.value.end != 0
	if !whole || !located {
		return errChanged
	}
	r.rename(at, listKey, key)
	r.edits = append(r.edits, edit{list.value, address.in(r.text)})
	// A client that saves the file again may have put other members between the two.
	gone := span{command.key.start, command.value.end}
	switch rest := strings.TrimLeft(string(r.text[gone.end:]), " \t\r\n"); {
	case words.args == "":
		return nil
	case gone.end+len(r.between(command)) == list.key.start:
		gone.end = list.key.start
	case !r.json:
		return errChanged
	case strings.HasPrefix(rest, ","):
		gone.end = len(r.text) - len(strings.TrimLeft(rest[1:], " \t\r\n"))
	default:
		gone.start = bytes.LastIndexByte(r.text[:gone.start], ',')
	}
	r.edits = append(r.edits, edit{gone, ""})
	return nil
}
