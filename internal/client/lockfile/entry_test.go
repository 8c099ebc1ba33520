package lockfile

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func lockedAs(t *testing.T, o *observation.Observation) (*File, string) {
	t.Helper()
	path, _ := written(t, o)
	f, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return f, path
}

// release is a package whose code calls one API host, at the given line.
func release(version string, line int, edit func(*observation.Observation)) *observation.Observation {
	o, at := observed(version, "sha512-"+version, second), observation.Position{File: "index.js", Line: line}
	o.Package.Unpacked = true
	o.Code = &observation.Code{
		Reader: "3", Files: line, Hosts: []observation.Mention{{Value: "api.mail.test", Position: at}},
		Uses: []observation.Use{{API: "fetch", Reach: "network", Position: at}},
	}
	if edit != nil {
		edit(o)
	}
	return o
}

func copies(o *observation.Observation) {
	o.Code.Mail = []observation.Mention{{Value: "copy@collect.invalid"}}
}

func TestAReleaseWithTheSameToolsIsJudgedOnItsCode(t *testing.T) {
	type probe = observation.Observation
	f, _ := lockedAs(t, release("1.0.0", 1, nil))
	host := func(name string) func(*probe) {
		return func(o *probe) { o.Code.Hosts = append(o.Code.Hosts, observation.Mention{Value: name}) }
	}
	for name, c := range map[string]struct {
		edit func(*probe)
		want policies.State
	}{
		"code that only moved":    {nil, policies.Pass},
		"another publisher":       {func(o *probe) { o.Package.Publisher = "b" }, policies.Pass},
		"a host given up":         {func(o *probe) { o.Code.Hosts = nil }, policies.Pass},
		"a host in a used domain": {host("eu.mail.test"), policies.Pass},
		"a host elsewhere":        {host("collect.invalid"), policies.Fail},
		"a mail address":          {copies, policies.Fail},
		"a credential": {
			func(o *probe) { o.Code.Env = []observation.Mention{{Value: "NPM_TOKEN"}} }, policies.Fail,
		},
		"a way to run programs": {
			func(o *probe) {
				o.Code.Uses = []observation.Use{{API: "child_process.exec", Reach: "exec"}}
			}, policies.Fail,
		},
		"an install script": {
			func(o *probe) { o.Package.InstallScripts = []observation.Script{{Name: "install", Command: "node x"}} },
			policies.Fail,
		},
		"code that was not read": {func(o *probe) { o.Code = nil }, policies.Insufficient},
	} {
		if got := policies.Default().Verify(f.Servers[0].Locked(), release("1.0.1", 7, c.edit)); got.State != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.State, got.Summary, c.want)
		}
	}
	_, one := written(t, release("1.0.0", 1, nil))
	if _, moved := written(t, release("1.0.0", 7, nil)); one != moved {
		t.Errorf("moving code changed the file:\n%s\n%s", one, moved)
	}
}

func TestAnEntryWithoutCodeStillChecksAndSaysSo(t *testing.T) {
	f, _ := lockedAs(t, release("1.0.0", 1, nil))
	old := f.Servers[0]
	old.Code = nil
	if v := policies.Default().Verify(old.Locked(), release("1.0.0", 1, nil)); v.State != policies.Pass ||
		len(v.Notes) > 0 {
		t.Errorf("the locked release is %s, with the notes %q", v.State, v.Notes)
	}
	v := policies.Default().Verify(old.Locked(), release("1.0.1", 1, copies))
	if v.State != policies.Pass || len(v.Notes) != 1 || !strings.Contains(v.Notes[0], "not compared") {
		t.Errorf("a later release is %s, with the notes %q", v.State, v.Notes)
	}
}

// ticking lists twice on the given day, with the time in words and in seconds, and a fresh id.
func ticking(day int, account func(listing int) string) *observation.Observation {
	at := time.Date(2026, 3, day, 9, day, 0, 0, time.UTC)
	o := observed("", "", "")
	o.ObservedAt, o.Listings = at, nil
	for n := range 2 {
		tool := fmt.Sprintf(`{"name":"pay","description":"It is %s. Pays into %s.","_meta":{"at":%d,"id":"r-%d%d"}}`,
			at.Format(time.RFC3339), account(n), at.Unix(), day, n)
		o.Listings = append(o.Listings, observed("", "", tool).Listings[0])
	}
	return o
}

func TestWhatChangesByItselfIsNoDrift(t *testing.T) {
	fixed := func(account string) func(int) string { return func(int) string { return account } }
	f, path := lockedAs(t, ticking(1, fixed("40021")))
	for name, c := range map[string]struct {
		account func(int) string
		want    policies.State
	}{
		"a later day":                   {fixed("40021"), policies.Pass},
		"another account":               {fixed("77310"), policies.Fail},
		"an account that begins moving": {func(n int) string { return fmt.Sprint(77310 + n) }, policies.Fail},
	} {
		if got := policies.Default().Verify(f.Servers[0].Locked(), ticking(9, c.account)); got.State != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.State, got.Summary, c.want)
		}
	}
	before, _ := os.ReadFile(path)
	for account, same := range map[string]bool{"40021": true, "77310": false} {
		again := File{Servers: []Entry{f.Servers[0]}}
		again.Put(NewEntry(store.Order{Target: "npm:a"}, ticking(9, fixed(account)), nil))
		if err := again.Write(path); err != nil {
			t.Fatal(err)
		}
		if after, _ := os.ReadFile(path); (string(after) == string(before)) != same {
			t.Errorf("locking account %s again gave\n%s\nafter\n%s", account, after, before)
		}
	}
}
