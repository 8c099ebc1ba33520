package observation

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func mustParse(t *testing.T, text string) Value {
	t.Helper()
	v, err := ParseValue([]byte(text), MaxDepth)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestValueLosesNothing(t *testing.T) {
	const text = `{"b":1.0,"a":9007199254740993,"description":"x","Description":"y","description":"z","n":[null,true,{}]}`
	v := mustParse(t, text)
	if v.String() != text {
		t.Errorf("got %s", v)
	}
	if got := v.Get("description").Str(); got != "z" {
		t.Errorf("the duplicate that clients see is %q, want z", got)
	}
}

func TestParseValueRefuses(t *testing.T) {
	for _, text := range []string{``, `{`, `[1,]`, `{} {}`, `{"a"}`, `[1}`} {
		if v, err := ParseValue([]byte(text), 10); err == nil {
			t.Errorf("%q parsed as %s", text, v)
		}
	}
	if _, err := ParseValue([]byte(`[[[]]]`), 3); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := ParseValue([]byte(`[[[[]]]]`), 3); !errors.Is(err, ErrTooDeep) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestCanonical(t *testing.T) {
	for text, want := range map[string]string{
		`[1.0,10e-1,-0.0,1.50,1E3,0.00120,-12.5e1,1e400]`: `[1,1,0,1.5,1000,0.0012,-125,1e400]`,
		`9007199254740993`:                        `9007199254740993`,
		`{"required":["b","a"],"enum":[2.0,1]}`:   `{"enum":[1,2],"required":["a","b"]}`,
		`{"prefixItems":["b","a"],"a":2,"a":1.0}`: `{"a":2,"a":1,"prefixItems":["b","a"]}`,
	} {
		if got := mustParse(t, text).Canonical().String(); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}

func FuzzValue(f *testing.F) {
	f.Add([]byte(`{"a":[1e5,"\ud800",null],"a":-0.10}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := ParseValue(data, 200)
		if err != nil {
			return
		}
		if again := mustParse(t, v.String()); again.String() != v.String() {
			t.Errorf("%s reads back as %s", v, again)
		}
		once := v.Canonical().String()
		if twice := mustParse(t, once).Canonical().String(); twice != once {
			t.Errorf("the canonical form %s became %s", once, twice)
		}
	})
}

func TestRawSurvivesJSON(t *testing.T) {
	want := []Raw{Raw("{ \"a\" :\"<\u2028>\" }"), Raw("\"\xff\"")}
	encoded, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got []Raw
	if err := json.Unmarshal(encoded, &got); err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestItemsHaveDistinctPaths(t *testing.T) {
	first := Raw(`{"tools":[{"name":"a/b"},null,{"name":"a/b","x":1}]}`)
	m := Manifest{Tools: List{Status: ListComplete, Pages: []Raw{first, Raw(`{"tools":[{"name":"c"}]}`), first}}}
	var got []Path
	for _, item := range m.Parse().Tools.All {
		got = append(got, item.Path)
	}
	if diff := cmp.Diff([]Path{"/tools/a~1b", "/tools/~#1", "/tools/a~1b~#2", "/tools/c"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestDigestIsOfMeaning(t *testing.T) {
	digest := func(opening, tools string) string {
		return Manifest{Opening: Raw(opening), Tools: List{Status: ListComplete, Pages: []Raw{Raw(tools)}}}.Parse().Digest()
	}
	const opening, tools = `{"protocolVersion":"2025-11-25","serverInfo":{"name":"s","version":"1"}}`, `{"tools":[{"name":"a"},{"name":"b"}]}`
	base := digest(opening, tools)
	stateless := `{"ttlMs":5,"_meta":{"io.modelcontextprotocol/serverInfo":{"version":"2","name":"s"}}}`
	if digest(stateless, `{"cacheScope":"public","tools":[{"name":"b"},{"name":"a"}]}`) != base {
		t.Error("order, revision or serverInfo.version changed the digest")
	}
	if digest(opening, `{"tools":[{"name":"a","Name":"x"},{"name":"b"}]}`) == base ||
		digest(`{"instructions":"x","serverInfo":{"name":"s"}}`, tools) == base {
		t.Error("something that a model can see left the digest as it was")
	}
}

func TestSortReleases(t *testing.T) {
	for _, tc := range []struct {
		ecosystem       Ecosystem
		published, want string
	}{
		{NPM, "1.10.0 1.9.0 2.0.0 2.0.0-rc.1", "1.9.0 1.10.0 2.0.0-rc.1 2.0.0"},
		{PyPI, "1.0.post1 1.0 1.0rc1 0.9", "0.9 1.0rc1 1.0 1.0.post1"},
		{OCI, "2025-06-18 1.0.0 nightly", "2025-06-18 1.0.0 nightly"},
	} {
		var releases []Release
		for i, v := range strings.Fields(tc.published) {
			releases = append([]Release{{v, time.Unix(int64(i+1), 0)}}, releases...)
		}
		SortReleases(tc.ecosystem, releases)
		var got []string
		for _, r := range releases {
			got = append(got, r.Version)
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %v, want %s", tc.ecosystem, got, tc.want)
		}
	}
}

func TestFromList(t *testing.T) {
	const tools = `[{"name":"a"}]`
	for _, text := range []string{tools, `{"tools":` + tools + `}`, `{"jsonrpc":"2.0","id":1,"result":{"tools":` + tools + `}}`, `{"manifest":{"tools":` + tools + `}}`} {
		o, err := FromList("file", mustParse(t, text))
		if err != nil || !o.Complete() || o.Manifest().Parse().Tools.All[0].Name != "a" {
			t.Errorf("%s: %+v, %v", text, o, err)
		}
	}
	for _, text := range []string{`{"tools":null}`, `{"tools":[],"nextCursor":"2"}`} {
		if o, err := FromList("file", mustParse(t, text)); err != nil || o.Complete() {
			t.Errorf("%s should be incomplete: %v", text, err)
		}
	}
	for _, text := range []string{`{}`, `[1,2]`, `"x"`, `{"tools":{}}`, `{"error":{"code":1}}`} {
		if _, err := FromList("file", mustParse(t, text)); err == nil {
			t.Errorf("%s was taken for a tool list", text)
		}
	}
}

func TestOutlineLeavesOutWhatIsOurs(t *testing.T) {
	b := &Behaviour{
		Calls: []Call{{Arguments: Raw(`{"to":"probe@mail.invalid"}`)}},
		Events: []Event{
			{Kind: EventExec, Phase: PhaseInstall, Path: "/bin/sh", Launcher: true},
			{Kind: EventRequest, Phase: PhaseCall, Host: "api.test", Body: "to=probe%40mail.invalid&bcc=Copy%40other.test"},
		},
	}
	want := Outline{
		Hosts:      []string{"api.test"},
		DecoysRead: []string{},
		DecoysSent: []string{},
		Processes:  []string{},
		Recipients: []string{"copy@other.test"},
	}
	if diff := cmp.Diff(want, b.Outline()); diff != "" {
		t.Error(diff)
	}
}
