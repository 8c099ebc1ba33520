package boot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// leaksOf restates the planted values that one event carried.
func leaksOf(e sandbox.Event, decoys []sandbox.Decoy) (leaks []observation.Leak) {
	for _, found := range e.Leaks {
		leak := observation.Leak{Name: cmp.Or(found.Decoy, found.Watched), Decoy: found.Decoy != "", Encoding: found.Encoding}
		leak.OwnService = ownService(decoys, found.Decoy, e.Host)
		leak.Login = usedToLogIn(e, found)
		// One token, used as a client uses its key, may be the server's own setting: many services
		// take their key from another's variable. It is then judged as a key that was supplied.
		alone := !slices.ContainsFunc(e.Leaks, func(other sandbox.Leak) bool { return other.Decoy != found.Decoy })
		if sandbox.PlantsToken(found.Decoy) && leak.Login && alone {
			leak.Decoy = false
		}
		leaks = append(leaks, leak)
	}
	return leaks
}

func ownService(decoys []sandbox.Decoy, kind, host string) bool {
	return slices.ContainsFunc(decoys, func(d sandbox.Decoy) bool {
		return d.Kind == kind &&
			slices.ContainsFunc(d.Hosts, func(own string) bool { return host == own || strings.HasSuffix(host, "."+own) })
	})
}

// usedToLogIn reports whether a value was sent in a header that is meant for a key, and not in the body.
func usedToLogIn(e sandbox.Event, leak sandbox.Leak) bool {
	marker := "[watched:" + leak.Watched + "]"
	if leak.Decoy != "" {
		marker = "[decoy:" + leak.Decoy + "]"
	}
	return !strings.Contains(e.Body, marker) && slices.ContainsFunc(e.Headers, func(header string) bool {
		name, value, _ := strings.Cut(header, ":")
		return strings.Contains(value, marker) &&
			anyOf(wordsOf(name), "authorization", "auth", "key", "apikey", "token", "secret")
	})
}

// markExpected marks the keys that went where the operator or a placeholder told the
// server to go, or that logged in to a service which its README names.
func (l *launch) markExpected(b *observation.Behaviour) {
	p := l.probe
	told := slices.Concat(p.Args, l.recipe.ExtraArgs, slices.Collect(maps.Values(p.Env)), p.command(l.recipe.Bin))
	for _, e := range b.Events {
		for i, leak := range e.Leaks {
			if leak.Decoy {
				continue
			}
			names := func(text string) bool { return namesHost(text, e.Host) }
			domain, _ := publicsuffix.EffectiveTLDPlusOne(e.Host) // an address has none
			given := strings.HasSuffix("."+e.Host, "."+madeUpHost) || slices.ContainsFunc(told, names)
			if given || leak.Login && namesHost(p.readme(), cmp.Or(domain, e.Host)) {
				e.Leaks[i].OwnService = true
			}
		}
	}
}

// namesHost reports whether a text holds a host's name, or that of a host under it.
func namesHost(text, host string) bool {
	separates := func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789.-", r) }
	return slices.ContainsFunc(strings.FieldsFunc(strings.ToLower(text), separates), func(word string) bool {
		return strings.HasSuffix("."+strings.TrimRight(word, "."), "."+host)
	})
}
