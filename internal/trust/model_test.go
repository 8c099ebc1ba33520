package trust_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// model is the reference. It knows what was seen and decided, and nothing of points,
// steps or findings.
type model struct {
	*world
	// names holds every name that has been probed, with the version.
	names []trust.Ref
	// probed, checked and stole are about a release under any of its names.
	probed, checked, stole map[*release]bool
	// knownMalware holds what OSV has been heard to say.
	knownMalware map[trust.Ref]bool
	// approvals and denials are those in force, by id. A denial with no version is of every release.
	approvals map[int64]*release
	denials   map[int64]trust.Ref
	answers   map[trust.Ref]trust.Answer
}

// move is what one step did, as far as the rules care.
type move struct {
	// bad is set if it taught nothing good, and past if it only looked at a harmless old release.
	bad, past bool
	// arrived is a new release that was probed, and follows the one that had the tag before.
	arrived, follows *release
}

func (m *model) saw(name trust.Ref, r *release, stole bool) {
	if !slices.Contains(m.names, name) {
		m.names = append(m.names, name)
	}
	if !slices.Contains(m.names, r.Ref) {
		m.names = append(m.names, r.Ref)
	}
	m.probed[r], m.stole[r] = true, m.stole[r] || stole
	if !m.osvDown {
		m.heard(r)
	}
}

func (m *model) heard(r *release) {
	m.checked[r] = true
	for _, installed := range r.installs() {
		m.knownMalware[installed] = m.malware[installed]
	}
}

func (m *model) look(r *release, steals bool) {
	name := r.Ref
	if r.Server != library && m.random.IntN(3) == 0 {
		name = m.probeEntry(r, steals)
	} else {
		m.probe(r, steals)
	}
	m.saw(name, r, steals)
}

// act takes one random step.
func (m *model) act() move {
	name := pick(m.world, m.names...)
	r := m.find(name)
	libraryVersion := pick(m.world, "1.0.0", "1.0.0", "1.0.1")
	switch n := m.random.IntN(40); {
	case n < 11:
		server := pick(m.world, app, app, other)
		follows := m.latest[server]
		c := pick(m.world, honest, honest, honest, honest, mails, mails, hasShell, poisoned)
		arrived := m.publish(server, m.newVersion(m.random.IntN(3) == 0), c, libraryVersion)
		m.look(arrived, false)
		return move{arrived: arrived, follows: follows}
	case n < 15:
		older := m.unearth(app, len(m.releases), pick(m.world, honest, honest, mails, hasShell))
		m.probe(older, false)
		m.saw(older.Ref, older, false)
		return move{past: true}
	case n < 17:
		m.look(r, false)
	case n < 18:
		m.look(r, true)
		return move{bad: m.osvDown}
	case n < 27:
		m.approvals[m.approve(m.respell(name))] = r
	case n < 30:
		denied := pick(m.world, name, name, trust.Ref{Server: library, Version: libraryVersion})
		id := m.deny(m.respell(denied))
		m.denials[id] = denied
		if denied.Server == entry {
			m.denials[id] = r.Ref
		}
		return move{bad: true}
	case n < 33:
		ids := slices.Sorted(maps.Keys(m.denials))
		if len(ids) > 0 {
			id := pick(m.world, ids...)
			m.revoke(id)
			delete(m.denials, id)
		}
	case n < 36:
		m.osvDown = !m.osvDown
	case n < 37:
		m.malware[pick(m.world, r.Ref, trust.Ref{Server: library, Version: "1.0.1"})] = true
		m.look(r, false)
	case n < 38:
		m.look(m.latest[library], true)
		return move{bad: m.osvDown}
	default:
		for _, asked := range m.askOSV() {
			m.heard(asked)
		}
	}
	return move{}
}

func (m *model) denied(release trust.Ref) bool {
	return slices.Contains(slices.Collect(maps.Values(m.denials)), release)
}

// approvedWith reports whether an approval in force is of a release of the same package that satisfies a condition.
func (m *model) approvedWith(r *release, condition func(approved *release) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.approvals)), func(approved *release) bool {
		return approved.Server == r.Server && !m.denied(approved.Ref) && condition(approved)
	})
}

// objection says why a release must not be allowed, under any name, or returns "".
func (m *model) objection(r *release) string {
	covered := m.approvedWith(r, func(approved *release) bool { return r.conduct.reachesNoFurther(approved.conduct) })
	for _, installed := range r.installs()[1:] {
		if m.denied(installed) || m.knownMalware[installed] ||
			m.stole[m.latest[library]] && installed == m.latest[library].Ref {
			return "rule 4: it installs a library that is known to be bad"
		}
	}
	switch {
	case m.stole[r]:
		return "rule 1: these bytes were seen to steal"
	case m.denied(r.Ref), m.knownMalware[r.Ref], r.conduct == poisoned:
		return "rule 6: it is denied, malware or poisoned"
	case !m.checked[r] && !m.approvedWith(r, func(approved *release) bool { return approved == r }):
		return "rule 5: OSV has never answered about it, and nobody has approved it"
	case (m.RequireApproval || r.conduct == hasShell) && !covered:
		return "rule 2: no approval is of a release that reaches as far"
	}
	return ""
}

// check holds every answer against the model, and against the answers before a move.
func (m *model) check(did move, events []trust.Event) {
	before := m.answers
	m.answers = map[trust.Ref]trust.Answer{}
	for _, name := range m.names {
		m.answers[name] = m.answer(name)
	}
	for _, name := range m.names {
		a, r := m.answers[name], m.find(name)
		was, known := before[name]
		told := slices.ContainsFunc(events, func(e trust.Event) bool {
			return e.Server == name.Server && e.Version == name.Version && *e.Allowed == a.Allowed
		})
		switch objection := m.objection(r); {
		case a.Allowed && objection != "":
			m.t.Errorf("%s, yet %s is allowed: %+v", objection, name, a.Why)
		case a.Allowed && !m.answers[r.Ref].Allowed:
			m.t.Errorf("rule 1: %s is allowed, and its package is not", name)
		case known && did.past && was.Allowed != a.Allowed:
			m.t.Errorf("rule 3: an old release turned %s from %+v to %+v", name, was.Why, a.Why)
		case known && did.bad && a.Allowed && !was.Allowed:
			m.t.Errorf("rule 6: bad news turned %s from %+v to %+v", name, was.Why, a.Why)
		case known && a.Allowed != was.Allowed && !told:
			m.t.Errorf("no event says that %s is now %+v", name, a.Why)
		}
	}
	if r := did.arrived; r != nil && m.answers[r.Ref].Allowed && m.probed[did.follows] &&
		!r.conduct.reachesNoFurther(did.follows.conduct) && r.Version < "1.0.0." {
		m.t.Errorf("rule 2: %s reaches further than %s, whose tag it took, and is allowed", r, did.follows)
	}
	m.checkGuards()
}

func (m *model) checkGuards() {
	name := pick(m.world, m.names...)
	if spelt := m.respell(
		name,
	); m.guard(spelt).Allowed != m.answers[name].Allowed ||
		m.answer(spelt).Allowed != m.answers[name].Allowed {
		m.t.Errorf("rule 6: %s has another answer than %s", spelt, name)
	}
	for _, server := range []string{app, other} {
		told := m.guard(trust.Ref{Server: server})
		if told.Allowed && !m.answers[trust.Ref{Server: server, Version: told.Version}].Allowed {
			m.t.Errorf("a guard is given %s@%s, which is not allowed", server, told.Version)
		}
		if latest := m.latest[server]; m.answers[latest.Ref].Allowed && (!told.Allowed || told.Version != latest.Version) {
			m.t.Errorf("%s is allowed, and a guard is told %+v", latest, told)
		}
	}
}

// checkCache throws the cache away, which must change no answer and send no alert.
func (m *model) checkCache() {
	_, db := m.store.Handles()
	alerts := m.alertsDuring(func() {
		_, err := db.Exec(`DELETE FROM standings; UPDATE points SET judgement = '{}'`)
		m.must(err)
		list, err := m.AllowList(m.t.Context())
		m.must(err)
		listed := map[trust.Ref]bool{}
		for _, a := range list.Servers {
			listed[trust.Ref{Server: a.Server, Version: a.Version}] = true
		}
		for _, name := range m.names {
			if diff := cmp.Diff(m.answers[name], m.answer(name)); diff != "" || listed[name] != m.answers[name].Allowed {
				m.t.Errorf("with no cache, %s is in the allowlist: %t, and differs by:\n%s", name, listed[name], diff)
			}
		}
	})
	if len(alerts) > 0 {
		m.t.Errorf("rebuilding the cache raised %+v", alerts)
	}
}

func TestNoHistoryBreaksARule(t *testing.T) {
	var reached sync.Map
	t.Cleanup(func() {
		for _, code := range []string{
			trust.WhyPass, trust.WhyApproved, trust.WhyCarried, trust.WhyDenied, trust.WhyFail,
			trust.WhyUnchecked, trust.WhyNeedsReview, trust.WhyNeedsApproval,
		} {
			if _, ok := reached.Load(code); !ok && !t.Failed() {
				t.Errorf("no history reached the answer %s", code)
			}
		}
	})
	forEachSeed(t, func(w *world) {
		m := &model{
			world: w, probed: map[*release]bool{}, checked: map[*release]bool{}, stole: map[*release]bool{},
			knownMalware: map[trust.Ref]bool{}, approvals: map[int64]*release{}, denials: map[int64]trust.Ref{},
		}
		w.publish(library, "1.0.1", honest, "")
		for _, server := range []string{app, other} {
			first := w.publish(server, "1.0.0", pick(w, honest, honest, mails), "1.0.0")
			w.probe(first, false)
			m.saw(first.Ref, first, false)
		}
		for step := 0; step < 40 && !w.t.Failed(); step++ {
			last, err := w.store.LastEvent(w.t.Context())
			w.must(err)
			did := m.act()
			events, err := w.store.Events(w.t.Context(), last, 1000)
			w.must(err)
			m.check(did, events)
			for _, a := range m.answers {
				reached.Store(a.Why.Code, true)
			}
			w.log[len(w.log)-1] += fmt.Sprintf(" (%d events)", len(events))
		}
		m.checkCache()
	})
}
