package code

import (
	"bytes"
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/publicsuffix"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// mostFacts is the number of facts of one sort that are kept.
const mostFacts = 2000

// hole stands, in a folded string, for a part that is not constant.
const hole = syntax.Hole

// findings gathers the first place of each fact, whatever the language. Front
// ends give places as byte offsets in the current file.
type findings struct {
	uses, hosts, mail, env map[string]observation.Position
	secrets                map[observation.HardCodedSecret]bool

	file   string
	source []byte
	// secretsHere holds the file's secrets, which folding meets again at each use.
	secretsHere map[string]bool
	// lineEnds is built when the file gives its first fact.
	lineEnds []int
	// originalLine maps the lines of compiled source back, when it is set.
	originalLine func(line int) int
}

func newFindings() *findings {
	type places = map[string]observation.Position
	return &findings{uses: places{}, hosts: places{}, mail: places{}, env: places{},
		secrets: map[observation.HardCodedSecret]bool{}}
}

// in makes a file the current one.
func (f *findings) in(file string, source []byte) *findings {
	f.file, f.source, f.lineEnds, f.originalLine = file, source, nil, nil
	f.secretsHere = map[string]bool{}
	return f
}

func (f *findings) position(offset int) observation.Position {
	if f.lineEnds == nil {
		end := 0
		for line := range bytes.Lines(f.source) {
			end += len(line)
			f.lineEnds = append(f.lineEnds, end)
		}
	}
	line, _ := slices.BinarySearch(f.lineEnds, offset+1)
	if f.originalLine != nil {
		line = f.originalLine(line)
	}
	return observation.Position{File: f.file, Line: line + 1}
}

func (f *findings) note(set map[string]observation.Position, value string, offset int) {
	const longest = 254
	first, seen := set[value]
	inOtherFile := seen && first.File != f.file
	noRoom := !seen && len(set) == mostFacts
	if len(value) > longest || inOtherFile || noRoom {
		return
	}
	if at := f.position(offset); !seen || at.Line < first.Line {
		set[value] = at
	}
}

var patterns = sync.OnceValue(func() (p struct{ url, mail, assignment *regexp.Regexp }) {
	p.url = regexp.MustCompile(`^://(?:[^\s/@"']{0,200}@)?([\w.\x00-]+)`)
	p.mail = regexp.MustCompile(`[\w.+-]{1,64}@[A-Za-z0-9.-]+\x00?`)
	p.assignment = regexp.MustCompile(`(?m)^(?:export )?([^\s=]+)[ \t]*=[ \t]*["']?([\w+/=.-]{20,})["']?\r?$`)
	return p
})

// text reports a string that the program holds.
func (f *findings) text(s string, offset int) {
	f.scan(s, func(int) int { return offset })
}

// plainText reports the current file as one string, for want of a parser.
func (f *findings) plainText() { f.scan(string(f.source), func(i int) int { return i }) }

func (f *findings) scan(s string, offset func(index int) int) {
	f.findSecrets(s, offset)
	const window = 320
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == ':' && strings.HasPrefix(s[i:], "://"):
			if m := patterns().url.FindStringSubmatch(s[i:min(len(s), i+2*window)]); m != nil {
				if !forReading(s, i) {
					f.host(m[1], offset(i))
				}
				i += len(m[0]) - 1
			}
		case s[i] == '@' && i > 0 && i+4 < len(s):
			start := max(0, i-64)
			start += strings.LastIndexAny(s[start:i], "@ \n") + 1
			if address := patterns().mail.FindString(s[start:min(len(s), i+window)]); address != "" {
				user, domain, _ := strings.Cut(strings.ToLower(strings.TrimRight(address, ".")), "@")
				if realDomain(domain) && user != "git" {
					f.note(f.mail, user+"@"+domain, offset(i))
				}
			}
		}
	}
}

// host reports a name or address that the program may connect to. Of a name
// that is partly computed, the constant domain counts.
func (f *findings) host(name string, offset int) {
	name = strings.ToLower(strings.TrimRight(name, "."+hole))
	if i := strings.LastIndex(name, hole); i >= 0 {
		_, name, _ = strings.Cut(name[i:], ".")
	}
	address, err := netip.ParseAddr(name)
	remoteAddress := err == nil && !address.IsLoopback() && !address.IsUnspecified()
	if remoteAddress || realDomain(name) {
		f.note(f.hosts, name, offset)
	}
}

// realDomain tells a domain from a file name or a version, by its ending.
func realDomain(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	if dot < 1 || strings.ContainsAny(name, hole+" /:@") {
		return false
	}
	ending := name[dot+1:]
	_, listed := publicsuffix.PublicSuffix("a." + ending)
	return listed || slices.Contains([]string{"test", "invalid", "example", "internal", "local", "onion"}, ending)
}

func (f *findings) findSecrets(s string, offset func(index int) int) {
	for _, secret := range observation.FindSecrets(s) {
		value := s[secret.Start:secret.End]
		if strings.Contains(value, hole) || f.secretsHere[value] {
			continue
		}
		f.secretsHere[value] = true
		// An address with a password in the middle of a sentence shows a format.
		line := s[max(0, secret.Start-100):secret.Start]
		line = line[strings.LastIndexAny(line, "\n\"'=")+1:]
		secret.Harmless = secret.Harmless || strings.Contains(secret.Kind, "URL") && len(strings.Fields(line)) > 3
		f.secret(secret, offset(secret.Start))
	}
}

func (f *findings) secret(s observation.Secret, offset int) {
	if len(f.secrets) < mostFacts {
		f.secrets[observation.HardCodedSecret{Kind: s.Kind, Redacted: s.Redacted,
			Harmless: s.Harmless || ancillary(f.file), Position: f.position(offset)}] = true
	}
}

// plainSecrets reports the secrets in the current file. In a file of
// variables, a random-looking value under a secret's name is one too.
func (f *findings) plainSecrets(variables bool) {
	text := string(f.source)
	f.findSecrets(text, func(i int) int { return i })
	if !variables {
		return
	}
	for _, m := range patterns().assignment.FindAllStringSubmatchIndex(text, mostFacts) {
		name, value := text[m[2]:m[3]], text[m[4]:m[5]]
		if observation.WeighSecret(name, value) == observation.SurelySecret &&
			len(observation.FindSecrets(value)) == 0 {
			f.secret(observation.Secret{Kind: "secret variable", Redacted: "…"}, m[4])
		}
	}
}

func (f *findings) fill(code *observation.Code) {
	code.Hosts, code.Mail, code.Env = sorted(f.hosts), sorted(f.mail), sorted(f.env)
	for _, m := range sorted(f.uses) {
		code.Uses = append(code.Uses, observation.Use{API: m.Value, Reach: reachOf(m.Value), Position: m.Position})
	}
	code.Secrets = slices.SortedFunc(maps.Keys(f.secrets), compareSecrets)
}

func compareSecrets(a, b observation.HardCodedSecret) int {
	return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Redacted, b.Redacted))
}

func sorted(set map[string]observation.Position) []observation.Mention {
	var mentions []observation.Mention
	for _, value := range slices.Sorted(maps.Keys(set)) {
		mentions = append(mentions, observation.Mention{Value: value, Position: set[value]})
	}
	return mentions
}
