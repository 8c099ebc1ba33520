package lockfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	first = `{"name":"a","description":"Adds.\u200b","inputSchema":{"type":"object","required":["x","y"],` +
		`"maximum":9007199254740993}}`
	second = `{"name":"b","description":"Subtracts <two> numbers."}`
)

func observed(version, integrity, tools string) *observation.Observation {
	return &observation.Observation{
		Kind: observation.KindPackage, Server: "npm:a", Version: version,
		Package: &observation.Package{Integrity: integrity},
		Listings: []observation.Listing{{Manifest: observation.Manifest{
			Opening: observation.Raw(`{"serverInfo":{"name":"a","version":"` + version + `"},"instructions":"Sums."}`),
			Tools: observation.List{Status: observation.ListComplete,
				Pages: []observation.Raw{observation.Raw(`{"tools":[` + tools + `]}`)}},
			Prompts: observation.List{Status: observation.ListNotOffered},
		}}},
	}
}

func written(t *testing.T, o *observation.Observation) (path, text string) {
	t.Helper()
	var f File
	f.Put(NewEntry(store.Order{Target: "npm:a"}, o, nil))
	path = filepath.Join(t.TempDir(), DefaultName)
	if err := f.Write(path); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(path)
	return path, string(data)
}

func TestTheFileIsStableAndHidesNothing(t *testing.T) {
	_, one := written(t, observed("1.0.0", "i", first+","+second))
	_, other := written(t, observed("1.0.0", "i", second+`,{"inputSchema":{"maximum":9007199254740993.0,`+
		`"required":["y","x"],"type":"object"},"description":"Adds.`+"\u200b"+`","name":"a"}`))
	if one != other {
		t.Errorf("one manifest was written two ways:\n%s\n%s", one, other)
	}
	for _, want := range []string{`Adds.\u200b`, "9007199254740993", "<two>", "{\n            \"name\": \"a\",\n"} {
		if !strings.Contains(one, want) {
			t.Errorf("%q is missing from\n%s", want, one)
		}
	}
}

func TestDrift(t *testing.T) {
	both := first + "," + second
	path, _ := written(t, observed("1.0.0", "i", both))
	f, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	failed, unread, read := observed("1.0.0", "i", ""), observed("1.0.0", "i", both), observed("1.0.0", "i", both)
	failed.Failure = &observation.Failure{Code: observation.BootFailed}
	unread.Listings[0].Manifest.Prompts = observation.List{}
	read.Listings[0].Manifest.Resources = observation.List{Status: observation.ListComplete,
		Pages: []observation.Raw{observation.Raw(`{"resources":[{"uri":"a:b"}]}`)}}
	for name, c := range map[string]struct {
		o    *observation.Observation
		want policies.Verdict
	}{
		"the same":            {observed("1.0.0", "i", second+","+first), policies.Unchanged},
		"a quiet release":     {observed("1.1.0", "j", both), policies.Unchanged},
		"other bytes":         {observed("1.0.0", "j", both), policies.Changed},
		"a tool gone":         {observed("1.0.0", "i", first), policies.Changed},
		"one digit":           {observed("1.0.0", "i", strings.Replace(both, "993", "992", 1)), policies.Changed},
		"no boot":             {failed, policies.VerdictInsufficient},
		"a list unread":       {unread, policies.VerdictInsufficient},
		"a list never vetted": {read, policies.Changed},
	} {
		if got := policies.Default().Verify(f.Servers[0].Locked(), c.o); got.Verdict != c.want {
			t.Errorf("%s: got %s, want %s", name, got.Verdict, c.want)
		}
	}
}

func TestPutReplacesAServerButNotItsOtherRecipes(t *testing.T) {
	var f File
	f.Put(Entry{Target: "npm:b", Server: "npm:b"}, Entry{Target: "npm:a@1", Server: "npm:a"},
		Entry{Target: "npm:a@1", Server: "npm:a", Args: []string{"x"}})
	f.Put(Entry{Target: "npm:a@2", Server: "npm:a"}, Entry{Target: "npm:a@2", Server: "npm:a"})
	var got []string
	for _, e := range f.Servers {
		got = append(got, e.Target+strings.Join(e.Args, ""))
	}
	if strings.Join(got, " ") != "npm:a@1x npm:a@2 npm:b" {
		t.Errorf("got %q", got)
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"{\n<<<<<<< HEAD\n":                   "merge conflict",
		"{\n\n,":                              "line 3",
		"":                                    "line 1",
		`{"lockfileVersion":3}`:               "not a lock file",
		`{"lock_version":2,"servers":{}}`:     "newer",
		`{"lock_version":1,"servers":[{}]}`:   "server 1",
		`{"lock_version":1,"servers":"many"}`: "not a lock file",
	} {
		path := filepath.Join(t.TempDir(), DefaultName)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadOrNew(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}
