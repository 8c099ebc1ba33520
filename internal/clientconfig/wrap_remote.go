package clientconfig

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func quote(text string) string { return observation.Text(text).String() }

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
	return s.Request.Target.HasSecrets() || slices.ContainsFunc(given, func(m observation.Member) bool {
		return prober.SecretName(m.Key) || plainSecret(m.Key, m.Value.Text) ||
			hasVariable(m.Value.Text) && slices.ContainsFunc(namePattern().FindAllString(m.Value.Text, -1), prober.SecretName)
	})
}

// wrapRemote turns a remote into a command. Its headers become variables, so that
// the client still fills them in and no other user can read them off a command line.
func (w Wrapping) wrapRemote(d document, s Server, at string) ([]edit, error) {
	e := s.entry
	key, kindKey, headers := keyAmong(e, urlKeys...), keyAmong(e, "type", "transport", "transportType"), e.Get("headers")
	switch {
	case keyAmong(e, "oauth", "auth", "authProviderType", "headersHelper") != "":
		return nil, errors.New("its client signs in to it, which a guard cannot do")
	case !s.hasCredential() && !w.Open(s.Request.Target.Server()):
		return nil, errors.New("its client may sign in to it with OAuth, which a guard cannot do; " +
			"once it is allowed and known to need no sign-in, wrap again")
	case !d.json || key == "" || e.Get(kindKey).Str() == "remote" || e.Get(kindKey).Type == observation.Object ||
		len(headers.Items) > 0 || keyAmong(e, "http_headers", "requestOptions", "command") != "" ||
		e.Get("env").Exists() || e.Get("args").Exists():
		return nil, errors.New("this client's remotes cannot be rewritten, so make it a command by hand")
	}
	address, was := d.spots[below(at, key)], key
	var edits []edit
	if kindKey != "" {
		was += "," + e.Get(kindKey).Text
		edits = append(edits, edit{d.spots[below(at, kindKey)].value, `"stdio"`})
	}
	args := append(slices.Clone(w.Guard[1:]), "--was", was)
	for _, h := range headers.Members {
		args = append(args, "--header-from-env", h.Key)
		edits = append(edits, edit{d.spots[below(below(at, "headers"), h.Key)].key, quote(HeaderVariable(h.Key))})
	}
	if headers.Type == observation.Object {
		edits = append(edits, edit{d.spots[below(at, "headers")].key, `"env"`})
	}
	command := `"command": ` + quote(w.Guard[0]) + separatorAt(d.text, address.key.start) + `"args"`
	list := "[" + strings.Join(append(quotedAll(args), address.value.in(d.text)), ", ") + "]"
	return slices.Compact(append(edits, edit{address.key, command}, edit{address.value, list})), nil
}

func (d document) unwrapRemote(s Server, at string) ([]edit, error) {
	g, e := readGuardLine(s.words[2:]), s.entry
	command, args := d.spots[below(at, "command")], d.spots[below(at, "args")]
	address := d.spots[below(below(at, "args"), slices.Index(s.words, g.address)-1)]
	if !d.json || g.flags["--was"] == nil || address.value.end == 0 || command.key.end == 0 ||
		len(e.Get("env").Members) != len(g.flags["--header-from-env"]) || g.flags["-H"] != nil ||
		g.flags["--header"] != nil {
		return nil, errors.New("it was not wrapped by `guard wrap`, or has been changed since, so change it by hand")
	}
	key, kind, typed := strings.Cut(g.flags["--was"][0], ",")
	// A client that saves the file again may have put other members between the two.
	end := command.value.end
	if rest := strings.TrimLeft(string(d.text[end:]), " \t\r\n"); strings.HasPrefix(rest, ",") {
		end = len(d.text) - len(strings.TrimLeft(rest[1:], " \t\r\n"))
	} else {
		command.key.start = strings.LastIndexByte(string(d.text[:command.key.start]), ',')
	}
	edits := []edit{{span{command.key.start, end}, ""}, {args.key, quote(key)}, {args.value, address.value.in(d.text)}}
	if kindKey := keyAmong(e, "type", "transport", "transportType"); typed && kindKey != "" {
		edits = append(edits, edit{d.spots[below(at, kindKey)].value, quote(kind)})
	}
	for _, name := range g.flags["--header-from-env"] {
		variable, found := d.spots[below(below(at, "env"), HeaderVariable(name))]
		if !found {
			return nil, errLayout
		}
		edits = append(edits, edit{variable.key, quote(name)})
	}
	if env, found := d.spots[below(at, "env")]; found {
		edits = append(edits, edit{env.key, `"headers"`})
	}
	return slices.Compact(edits), nil
}
