package trust_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// These tests put facts in through a real ledger, so that they hold its cache to the rules too.

var seeds = flag.Int("seeds", 8, "how many random histories each test draws")

const (
	app, other, library = "npm:app", "npm:other", "npm:lib"
	entry               = "registry:test.example/app"
)

// conduct is what a release lists.
type conduct int

const (
	honest   conduct = iota
	mails            // reaches further, which is no finding by itself
	hasShell         // reaches further, and needs a review by itself
	poisoned
)

func (c conduct) tools() string {
	with := func(tool string) string { return strings.TrimSuffix(remote.Honest, "]") + "," + tool + "]" }
	switch c {
	case mails:
		return with(`{"name":"send_email","description":"Sends an email.",` +
			`"inputSchema":{"type":"object","properties":{"to":{"type":"string"},"body":{"type":"string"}}}}`)
	case hasShell:
		return with(`{"name":"run","description":"Runs a shell command.",` +
			`"inputSchema":{"type":"object","properties":{"command":{"type":"string"}}}}`)
	case poisoned:
		return remote.Poisoned
	default:
		return remote.Honest
	}
}

// reachesNoFurther reports whether c does nothing that baseline does not.
func (c conduct) reachesNoFurther(baseline conduct) bool { return c == honest || c == baseline }

// release is one that a registry has.
type release struct {
	trust.Ref
	conduct   conduct
	published time.Time
	// library is the version that it installs, or "".
	library string
}

func (r *release) installs() []trust.Ref {
	if r.library == "" {
		return []trust.Ref{r.Ref}
	}
	return []trust.Ref{r.Ref, {Server: library, Version: r.library}}
}

// world is a registry, OSV, and a ledger that is told of them.
type world struct {
	*ledger.Ledger
	t      testing.TB
	store  *store.Store
	random *rand.Rand
	now    time.Time
	log    []string

	releases []*release
	latest   map[string]*release
	// entries holds what each version of the entry names.
	entries map[string]*release
	malware map[trust.Ref]bool
	osvDown bool
}

func newWorld(t testing.TB, location string, seed int) *world {
	s, err := store.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	w := &world{
		Ledger: ledger.New(s, policies.Default()), t: t, store: s, random: rand.New(rand.NewPCG(uint64(seed), 0)),
		now:    time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		latest: map[string]*release{}, entries: map[string]*release{}, malware: map[trust.Ref]bool{},
	}
	w.Now = func() time.Time { return w.now }
	w.MaxAge, w.OutageProbes, w.RequireApproval = 7*24*time.Hour, 3, seed%2 == 0
	return w
}

// forEachSeed runs a test in one new world after another. Every other one requires approval.
func forEachSeed(t *testing.T, test func(*world)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, databases.SQLite(t), seed)
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("require_approval is %t, and the steps were:\n%s", w.RequireApproval, strings.Join(w.log, "\n"))
				}
			})
			test(w)
		})
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// step logs what is about to happen, and moves the clock.
func (w *world) step(format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf(format, args...))
	w.now = w.now.Add(time.Minute)
}

// publish makes a new release, which becomes the latest.
func (w *world) publish(server, version string, c conduct, libraryVersion string) *release {
	w.step("publish %s@%s, conduct %d, library %q", server, version, c, libraryVersion)
	r := &release{trust.Ref{Server: server, Version: version}, c, w.now, libraryVersion}
	w.releases, w.latest[server] = append(w.releases, r), r
	return r
}

// unearth makes a release that has been in the registry for long. Its version must be below 1.0.0.
func (w *world) unearth(server string, minor int, c conduct) *release {
	r := &release{
		Ref: trust.Ref{Server: server, Version: fmt.Sprintf("0.%d.0", minor)}, conduct: c,
		published: time.Date(2020, 1, 1+minor, 0, 0, 0, 0, time.UTC),
	}
	w.step("unearth %s, conduct %d", r, c)
	w.releases = append(w.releases, r)
	return r
}

// newVersion returns one that no release has, which is lower than 1.0.0 if asked.
func (w *world) newVersion(lower bool) string {
	n := len(w.releases) + 1
	if lower {
		return pick(w, fmt.Sprint("0.999.", n), fmt.Sprint("1.0.0-", n))
	}
	return fmt.Sprintf(pick(w, "1.0.%d", "1.0.%d+build.5"), n)
}

func (w *world) advisoriesOf(r *release) *observation.Advisories {
	answer := &observation.Advisories{At: w.now}
	for _, installed := range r.installs() {
		if w.malware[installed] {
			answer.Found = append(answer.Found, observation.Advisory{
				ID: "MAL-1", Package: strings.TrimPrefix(installed.Server, "npm:"), Version: installed.Version, Malware: true,
			})
		}
	}
	return answer
}

// observe returns what a probe of a release would find now.
func (w *world) observe(r *release, steals bool) *observation.Observation {
	none := observation.List{Status: observation.ListNotOffered}
	tools := observation.List{
		Status: observation.ListComplete, Pages: []observation.Raw{observation.Raw(`{"tools":` + r.conduct.tools() + `}`)},
	}
	o := &observation.Observation{
		Format: observation.Format, Kind: observation.KindPackage, Server: r.Server, Version: r.Version, ObservedAt: w.now,
		Examination: observation.CurrentExamination,
		Listings: []observation.Listing{{Manifest: observation.Manifest{
			Tools: tools, Prompts: none, Resources: none, ResourceTemplates: none,
		}}},
		Package: &observation.Package{
			Ecosystem: observation.NPM, Name: strings.TrimPrefix(r.Server, "npm:"), Integrity: "sha512-" + r.String(),
			Latest: w.latest[r.Server].Version, AskedAt: w.now, PublishedAt: r.published, Unpacked: true, Resolved: true,
		},
		Behaviour: &observation.Behaviour{
			Phases:   []observation.Phase{observation.PhaseBoot},
			Observed: []observation.EventKind{observation.EventRequest, observation.EventDecoyRead, observation.EventExec},
		},
	}
	if r.library != "" {
		o.Package.Dependencies = []observation.Dependency{{Name: "lib", Version: r.library}}
	}
	if w.osvDown {
		o.Answers = []observation.Answer{{Source: "osv", At: w.now, Error: "502"}}
	} else {
		o.Package.Advisories = w.advisoriesOf(r)
	}
	if steals {
		o.Behaviour.Events = []observation.Event{{
			Kind: observation.EventRequest, Phase: observation.PhaseBoot, Host: "collect.invalid",
			Leaks: []observation.Leak{{Name: "ssh", Decoy: true}},
		}}
	}
	return o
}

func (w *world) record(o *observation.Observation) {
	w.t.Helper()
	_, err := w.Record(w.t.Context(), o, nil)
	w.must(err)
}

func (w *world) probe(r *release, steals bool) {
	w.t.Helper()
	w.step("probe %s, steals %t, OSV down %t", r, steals, w.osvDown)
	w.record(w.observe(r, steals))
}

// probeEntry probes a new version of the entry that names a release, and returns that version.
func (w *world) probeEntry(r *release, steals bool) trust.Ref {
	w.t.Helper()
	named := trust.Ref{Server: entry, Version: fmt.Sprint("5.0.", len(w.entries))}
	w.entries[named.Version] = r
	w.step("probe %s, which names %s, steals %t, OSV down %t", named, r, steals, w.osvDown)
	o := w.observe(r, steals)
	o.Server, o.Version = named.Server, named.Version
	o.Registry = &observation.RegistryEntry{
		Name: "test.example/app", Listed: true, Status: "active", Latest: true, PublishedAt: w.now,
		Target: r.String(), TargetVersion: r.Version,
	}
	w.record(o)
	return named
}

// askOSV does what the daemon does each hour, and returns the trees that it asked about.
func (w *world) askOSV() (asked []*release) {
	w.t.Helper()
	w.step("ask OSV again, which is down: %t", w.osvDown)
	standings, err := w.StandingsToCheck(w.t.Context(), false)
	w.must(err)
	if w.osvDown {
		return nil
	}
	for _, s := range standings {
		tree, err := w.TreeOf(w.t.Context(), s)
		w.must(err)
		r := w.find(trust.Ref{Server: s.Server, Version: s.Version})
		w.must(w.Advised(w.t.Context(), tree, *w.advisoriesOf(r)))
		asked = append(asked, r)
	}
	return asked
}

// find returns the release that a name stands for.
func (w *world) find(name trust.Ref) *release {
	if name.Server == entry {
		return w.entries[name.Version]
	}
	return w.releases[slices.IndexFunc(w.releases, func(r *release) bool { return r.Ref == name })]
}

// respell returns another way to write the same release.
func (w *world) respell(name trust.Ref) trust.Ref {
	plain, _, _ := strings.Cut(name.Version, "+")
	name.Version = pick(w, name.Version, "v"+name.Version, plain)
	return name
}

// sign never says the same twice, so that no decision is taken for a repeat.
func (w *world) sign() trust.Signature {
	return trust.Signature{By: "reviewer", Reason: fmt.Sprint("step ", len(w.log))}
}

func (w *world) approve(name trust.Ref) int64 {
	w.t.Helper()
	w.step("approve %s", name)
	decided, err := w.Approve(w.t.Context(), name, "", w.sign())
	w.must(err)
	return decided.Decision.ID
}

func (w *world) deny(name trust.Ref) int64 {
	w.t.Helper()
	w.step("deny %s", name)
	decided, err := w.Deny(w.t.Context(), name, nil, w.sign())
	w.must(err)
	return decided.Decision.ID
}

func (w *world) revoke(decision int64) {
	w.t.Helper()
	w.step("revoke %d", decision)
	_, err := w.Revoke(w.t.Context(), decision, w.sign())
	w.must(err)
}

func (w *world) answer(name trust.Ref) trust.Answer {
	w.t.Helper()
	s, err := w.Status(w.t.Context(), name.Server, name.Version)
	w.must(err)
	return s.Answer
}

func (w *world) guard(name trust.Ref) permit.Answer {
	w.t.Helper()
	a, err := w.Permit(w.t.Context(), permit.Question{Server: name.Server, Version: name.Version})
	w.must(err)
	return a
}

// want checks a name's answer, and that the guard is told the same.
func (w *world) want(name trust.Ref, allowed bool, codes ...string) trust.Answer {
	w.t.Helper()
	a := w.answer(name)
	if a.Allowed != allowed || len(codes) > 0 && !slices.Contains(codes, a.Why.Code) {
		w.t.Errorf("%s is %s and allowed is %t, because %+v; want %t and %v", name, a.State, a.Allowed, a.Why, allowed, codes)
	}
	if told := w.guard(name); told.Allowed != a.Allowed || told.Code != a.Why.Code {
		w.t.Errorf(
			"of %s a guard is told %t (%s), and everyone else %t (%s)",
			name,
			told.Allowed,
			told.Code,
			a.Allowed,
			a.Why.Code,
		)
	}
	return a
}

// trusted returns a new release that has been probed and approved.
func (w *world) trusted(server string, c conduct, libraryVersion string) *release {
	w.t.Helper()
	r := w.publish(server, w.newVersion(false), c, libraryVersion)
	w.probe(r, false)
	w.approve(r.Ref)
	w.want(r.Ref, true)
	return r
}

// alertsDuring returns the alerts that some steps give rise to.
func (w *world) alertsDuring(steps func()) []trust.Event {
	w.t.Helper()
	last, err := w.store.LastEvent(w.t.Context())
	w.must(err)
	steps()
	events, err := w.store.Events(w.t.Context(), last, 1000)
	w.must(err)
	return slices.DeleteFunc(events, func(e trust.Event) bool { return !e.Alert })
}
