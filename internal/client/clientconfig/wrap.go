package clientconfig

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Wrapping says how to put a guard round entries.
type Wrapping struct {
	// Guard is the guard's command and flags, such as `mcpsonde guard --daemon URL`.
	Guard []string
	// Open reports whether a remote is known to answer a client that has not signed in.
	Open func(server string) bool
}

// Rewritten is a file's new text, and what became of its entries.
type Rewritten struct {
	Text []byte `json:"-"`
	// Were and Are hold the entries of the old text and of the new, in one order.
	Were []Server `json:"-"`
	Are  []Server `json:"-"`
	// Before and After are the old and the new text with the entries' secrets masked.
	Before  string    `json:"-"`
	After   string    `json:"-"`
	Changed []string  `json:"changed"`
	Skipped []Skipped `json:"skipped"`
}

// Skipped is an entry that was left as it is.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// document is a file being rewritten.
type document struct {
	text       []byte
	json, toml bool
	spots      spots
}

var errLayout = errors.New("it is written in a way that cannot be edited safely, so change it by hand")

// Wrap puts a guard round each entry of a file that would go on working behind one.
func (w Wrapping) Wrap(file string, text []byte) (Rewritten, error) {
	if !isGuard(w.Guard) {
		const why = "a guard is known by a program name that begins with mcpsonde, so rename %s or give --program"
		return Rewritten{}, fmt.Errorf(why, w.Guard[0])
	}
	return rewrite(file, text, func(d document, s Server, at string) ([]edit, error) {
		if isGuard(s.words) {
			return nil, errors.New("it has a guard already")
		}
		if s.words == nil {
			return w.wrapRemote(d, s, at)
		}
		return w.wrapCommand(d, s, at)
	})
}

// Unwrap undoes [Wrapping.Wrap].
func Unwrap(file string, text []byte) (Rewritten, error) {
	return rewrite(file, text, func(d document, s Server, at string) ([]edit, error) {
		if !isGuard(s.words) {
			return nil, nil
		}
		if dash := slices.Index(s.words, "--"); dash >= 0 && dash+1 < len(s.words) {
			return d.unwrapCommand(s, at, dash+1)
		}
		return d.unwrapRemote(s, at)
	})
}

// rewrite applies change to each entry, given with its path. The result is read
// again, and must hold the same servers.
func rewrite(file string, text []byte, change func(document, Server, string) ([]edit, error)) (Rewritten, error) {
	out := Rewritten{Text: text, Changed: []string{}, Skipped: []Skipped{}}
	servers, err := read(file, text)
	if err != nil || len(servers) == 0 {
		return out, err
	}
	root, _ := parse(file, text) // it has just been read
	d := document{text, isJSON(file), strings.EqualFold(filepath.Ext(file), ".toml"), spotsIn(file, text)}
	paths := map[string][]string{}
	findEntries(paths, "", "", root)
	var all []edit
	for _, s := range servers {
		key := s.Name + s.entry.String()
		edits, err := []edit(nil), errLayout
		if s.words == nil && s.Unmapped != nil {
			err = errors.New(s.Unmapped.Message)
		} else if len(paths[key]) > 0 {
			edits, err = change(d, s, paths[key][0])
			paths[key] = paths[key][1:]
		}
		if err != nil {
			out.Skipped = append(out.Skipped, Skipped{s.Name, err.Error()})
		} else if len(edits) > 0 {
			out.Changed, all = append(out.Changed, s.Name), append(all, edits...)
		}
	}
	out.Text = applied(text, all)
	out.Were = servers
	if out.Are, err = read(file, out.Text); err != nil || !slices.EqualFunc(servers, out.Are, func(a, b Server) bool {
		return a.Request.Target == b.Request.Target && slices.Equal(a.Request.Args, b.Request.Args)
	}) {
		return out, errors.New("it is laid out in a way that cannot be edited safely, so change it by hand")
	}
	out.Before, out.After = masked(text, servers), masked(out.Text, servers)
	return out, nil
}

func masked(text []byte, servers []Server) string {
	for _, s := range servers {
		r := prober.Request{Target: s.Request.Target, Args: s.words, Env: map[string]string{}}
		for _, m := range slices.Concat(pairs(first(s.entry, envKeys)), pairs(first(s.entry, headerKeys))) {
			if prober.SecretName(m.Key) && !hasVariable(m.Value.Text) || plainSecret(m.Key, m.Value.Text) {
				r.Env[m.Key] = m.Value.Text
			}
		}
		text = r.Masker()(text)
	}
	return observation.RedactSecrets(string(text))
}

// findEntries gathers the path of each entry under its name and content. Of two
// members with one key only the last has a spot, as only the last is run.
func findEntries(paths map[string][]string, at, name string, v observation.Value) {
	if isEntry(v) || v.Get("transport").Type == observation.Object {
		paths[name+v.String()] = append(paths[name+v.String()], at)
		return
	}
	seen := map[string]bool{}
	for _, m := range slices.Backward(v.Members) {
		if !seen[m.Key] {
			findEntries(paths, below(at, m.Key), m.Key, m.Value)
		}
		seen[m.Key] = true
	}
	for i, item := range v.Items {
		findEntries(paths, below(at, i), item.Get("name").Str(), item)
	}
}

func keyAmong(v observation.Value, keys ...string) string {
	for _, key := range keys {
		if first(v, []string{key}).Exists() {
			return key
		}
	}
	return ""
}

// wordSpans returns where each word of an entry's command is written. list is set
// when the program is an item of the same list as its arguments.
func (d document) wordSpans(s Server, at string) (words []span, list bool, err error) {
	launch := s.entry
	if key := nestedLaunch(launch); key != "" {
		launch, at = launch.Get(key), below(at, key)
	}
	key := keyAmong(launch, "path", "command", "cmd")
	paths := []string{below(at, key)}
	list = launch.Get(key).Type == observation.Array
	if list {
		paths = nil
		for i := range launch.Get(key).Items {
			paths = append(paths, below(below(at, key), i))
		}
	}
	for i := range launch.Get("args").Items {
		paths = append(paths, below(below(at, "args"), i))
	}
	for _, path := range paths {
		words = append(words, d.spots[path].value)
	}
	if len(words) != len(s.words) || len(words) < 2 {
		return nil, list, errors.New("its whole command is one string, so write its arguments as a list first")
	}
	return words, list, nil
}

func quotedAll(words []string) []string {
	all := make([]string, len(words))
	for i, word := range words {
		all[i] = observation.Text(word).String() // which TOML and YAML read alike
	}
	return all
}

func (w Wrapping) wrapCommand(d document, s Server, at string) ([]edit, error) {
	l, err := ParseLaunch(s.words)
	if errors.Is(err, ErrNoPackage) {
		return nil, errors.New("it starts a program on this host, which a guard would refuse")
	} else if err != nil {
		return nil, fmt.Errorf("a guard would refuse it, because %w", err)
	}
	if name := s.codeLoader(l, true); name != "" {
		return nil, fmt.Errorf("a guard would refuse it, because it sets %s", name)
	}
	words, list, err := d.wordSpans(s, at)
	if err != nil {
		return nil, err
	}
	if words[0].end == 0 || words[1].end == 0 {
		return nil, errLayout
	}
	guard, program := quotedAll(append(slices.Clone(w.Guard), "--")), words[0].in(d.text)
	if list {
		between := separatorAt(d.text, words[0].start)
		return []edit{{words[0], strings.Join(append(guard, program), between)}}, nil
	}
	between := separatorAt(d.text, words[1].start)
	inserted := strings.Join(append(guard[1:], program), between) + between
	return []edit{{words[0], guard[0]}, {span{words[1].start, words[1].start}, inserted}}, nil
}

// unwrapCommand takes out the words before the one at index inner.
func (d document) unwrapCommand(s Server, at string, inner int) ([]edit, error) {
	words, list, err := d.wordSpans(s, at)
	if err != nil {
		return nil, err
	}
	if inner+1 >= len(words) || slices.Contains(words[:inner+2], span{}) {
		return nil, errLayout
	}
	if list {
		return []edit{{span{words[0].start, words[inner].start}, ""}}, nil
	}
	return []edit{{words[0], words[inner].in(d.text)}, {span{words[1].start, words[inner+1].start}, ""}}, nil
}
