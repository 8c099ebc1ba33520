package osv

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// advisory writes a record. Events are "[" introduced, ")" fixed and "]" last affected.
func advisory(id, ecosystem, name, events, more string) string {
	var list []string
	for e := range strings.FieldsSeq(events) {
		list = append(
			list,
			fmt.Sprintf(`{%q:%q}`, map[byte]string{'[': "introduced", ')': "fixed", ']': "last_affected"}[e[0]], e[1:]),
		)
	}
	return fmt.Sprintf(
		`{"id":%q,%s"affected":[{"package":{"ecosystem":%q,"name":%q},"ranges":[{"type":"ECOSYSTEM","events":[%s]}]}]}`,
		id,
		more,
		ecosystem,
		name,
		strings.Join(list, ","),
	)
}

func npm(name, version string) Query { return Query{Package{"npm", name}, version} }

func TestRanges(t *testing.T) {
	for _, c := range []struct{ ecosystem, events, inside, outside string }{
		{"npm", "[0 )1.2.0", "0.0.0-0 1.1.9 1.2.0-rc.1", "1.2.0 1.10.0 nightly"},
		{"npm", "[0", "0.0.1 99.0.0 nightly", ""},
		{"npm", "[1.0.0 ]1.4.0", "1.0.0 1.4.0 1.4.0+b", "0.9.0 1.4.1"},
		{"npm", ")2.1.0 [2.0.0 )1.1.0 [1.0.0", "1.0.5 2.0.0", "0.1.0 1.1.0 1.9.0 2.1.0"},
		{"npm", "[1.0.0 )2.0.0 [2.0.0 )2.5.0", "1.5.0 2.0.0 2.4.0", "2.5.0"},
		{"npm", "[2.0.0 )2.5.0 [1.0.0 )2.0.0", "1.5.0 2.0.0 2.4.0", "2.5.0"},
		{"npm", "[1.0.0 ]1.0.0", "1.0.0", "1.0.1"},
		{"npm", "]1.0.0 [1.0.0", "1.0.0", "1.0.1"},
		{"PyPI", "[1.0a1 )1.0.post1", "1.0b2 1.0 1.0.0", "1.0.dev1 1.0.post1 1!0.5"},
	} {
		r, err := decode([]byte(advisory("X", c.ecosystem, "p", c.events, "")))
		if err != nil {
			t.Fatal(err)
		}
		for want, versions := range map[bool]string{true: c.inside, false: c.outside} {
			for v := range strings.FieldsSeq(versions) {
				if r.affects(Query{Package{c.ecosystem, "p"}, v}) != want {
					t.Errorf("%s in %s: want %v", v, c.events, want)
				}
			}
		}
	}
}

func TestListedVersionsAndNamesAreNormalised(t *testing.T) {
	r, _ := decode(
		[]byte(
			`{"id":"X","affected":[{"package":{"ecosystem":"PyPI","name":"My_Pkg"},"versions":["1.0"],"ranges":[{"type":"GIT","events":[{"introduced":"0"}]}]}]}`,
		),
	)
	if p := (Package{"PyPI", "my-pkg"}); !r.affects(Query{p, "1.0.0"}) || r.affects(Query{p, "1.1"}) ||
		r.affects(npm("my-pkg", "1.0")) {
		t.Error("only my-pkg 1.0 on PyPI is affected")
	}
}

var (
	database = map[string]string{
		"GHSA-1": advisory(
			"GHSA-1",
			"npm",
			"a",
			"[0 )2.0.0",
			`"summary":"Pollution","aliases":["CVE-1"],"database_specific":{"severity":"MODERATE"},`,
		),
		"ALSO-1": advisory("ALSO-1", "npm", "a", "[0 )2.0.0", `"aliases":["CVE-1"],"database_specific":{"severity":3},`),
		"V31": advisory(
			"V31",
			"npm",
			"a",
			"[0",
			`"severity":[{"type":"CVSS_V3","score":"CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N"}],`,
		),
		"V40": advisory(
			"V40",
			"npm",
			"@s/b",
			"[0",
			`"severity":[{"type":"CVSS_V4","score":"CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N"}],`,
		),
		"MAL-1": advisory("MAL-1", "npm", "@s/b", "[1.0.0 ]1.0.0", ""),
		"GONE":  advisory("GONE", "npm", "c", "[0", `"withdrawn":"2025-01-01T00:00:00Z",`),
		"OLD":   advisory("OLD", "npm", "c", "[0 )0.5.0", ""),
	}
	tree = []Query{npm("a", "1.0.0"), npm("@s/b", "1.0.0"), npm("c", "1.0.0")}
	want = []observation.Advisory{
		{ID: "V31", Package: "a", Version: "1.0.0", Severity: "high"},
		{ID: "GHSA-1", Package: "a", Version: "1.0.0", Severity: "medium", Summary: "Pollution"},
		{ID: "MAL-1", Package: "@s/b", Version: "1.0.0", Malware: true},
		{ID: "V40", Package: "@s/b", Version: "1.0.0", Severity: "critical"},
	}
)

// standIn gives one id a page, and counts the requests for details.
func standIn(t *testing.T, details *atomic.Int32, withDetails bool) API {
	matches := map[string][]string{"a": {"ALSO-1", "GHSA-1", "V31"}, "@s/b": {"V40", "MAL-1"}, "c": {"GONE"}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/querybatch", func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Queries []pagedQuery }
		if json.NewDecoder(r.Body).Decode(&request) != nil || len(request.Queries) > 1000 {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		var results []string
		for _, q := range request.Queries {
			ids, result := matches[q.Package.Name], "{}"
			if n, _ := strconv.Atoi(q.PageToken); n+1 < len(ids) {
				result = fmt.Sprintf(`{"vulns":[{"id":%q,"modified":"m"}],"next_page_token":"%d"}`, ids[n], n+1)
			} else if n < len(ids) {
				result = fmt.Sprintf(`{"vulns":[{"id":%q,"modified":"m"}]}`, ids[n])
			}
			results = append(results, result)
		}
		fmt.Fprintf(w, `{"results":[%s]}`, strings.Join(results, ","))
	})
	if withDetails {
		mux.HandleFunc("GET /v1/vulns/{id}", func(w http.ResponseWriter, r *http.Request) {
			details.Add(1)
			fmt.Fprint(w, database[r.PathValue("id")])
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	base, _ := url.Parse(server.URL)
	return API{Base: base, HTTP: server.Client(), Notes: cache.Notes(t.TempDir())}
}

func TestAPI(t *testing.T) {
	var details atomic.Int32
	api := standIn(t, &details, true)
	var large []Query
	for i := range 1500 {
		large = append(large, npm("filler", strconv.Itoa(i)))
	}
	for _, queries := range [][]Query{tree, append(large, tree...)} {
		got, answers, err := api.Find(t.Context(), queries)
		if err != nil {
			t.Fatal(err)
		}
		if d := cmp.Diff(want, got.Found); d != "" {
			t.Error(d)
		}
		if last := answers[len(answers)-1]; string(last.Body) != database["GONE"] || last.At.IsZero() {
			t.Errorf("the raw answer was not kept: %+v", last)
		}
	}
	if details.Load() != 6 {
		t.Errorf("details were fetched %d times, want once for each of 6", details.Load())
	}
}

func TestMalwareIsKnownWithoutDetails(t *testing.T) {
	got, _, err := standIn(t, nil, false).Find(t.Context(), tree[1:2])
	if err == nil || got == nil || !got.Found[0].Malware {
		t.Errorf("got %+v, %v", got, err)
	}
}

func writeZip(t testing.TB, path string, records map[string]string) {
	f, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	w := zip.NewWriter(f)
	defer w.Close()
	for id, text := range records {
		member, _ := w.CreateHeader(&zip.FileHeader{Name: id + ".json", Method: []uint16{zip.Store, zip.Deflate}[len(id)%2]})
		fmt.Fprint(member, text)
	}
}

func find(t testing.TB, path, indexDir string, queries []Query) (*observation.Advisories, error) {
	d, err := OpenDump(path, indexDir)
	if err != nil {
		return nil, err
	}
	got, _, err := d.Find(t.Context(), queries)
	return got, err
}

func TestDump(t *testing.T) {
	zipped, loose, indexDir := filepath.Join(t.TempDir(), "all.zip"), t.TempDir(), t.TempDir()
	writeZip(t, zipped, database)
	for id, text := range database {
		if err := os.WriteFile(filepath.Join(loose, id+".json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{zipped, filepath.Dir(zipped), loose} {
		got, err := find(t, path, indexDir, tree)
		if err != nil {
			t.Fatal(err)
		}
		if d := cmp.Diff(want, got.Found); d != "" {
			t.Errorf("%s: %s", path, d)
		}
		d, _ := OpenDump(path, indexDir)
		before, _ := os.Stat(d.index)
		if got, err := find(t, path, indexDir, []Query{{Package{"PyPI", "a"}, "1.0"}}); got != nil || err != nil {
			t.Errorf("a dump with nothing of PyPI cannot clear a PyPI package: %+v, %v", got, err)
		}
		if after, _ := os.Stat(d.index); !os.SameFile(before, after) {
			t.Error("the dump was indexed twice")
		}
	}
	writeZip(t, zipped, map[string]string{"NEW": advisory("NEW", "npm", "c", "[0", "")})
	got, err := find(t, filepath.Dir(zipped), indexDir, tree)
	if err != nil || len(got.Found) != 1 || got.Found[0].ID != "NEW" {
		t.Errorf("the replaced dump gave %+v, %v", got, err)
	}
}

func TestBrokenDumpsAreErrors(t *testing.T) {
	cut := filepath.Join(t.TempDir(), "all.zip")
	writeZip(t, cut, database)
	if err := os.Truncate(cut, 500); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{cut, t.TempDir(), cut + ".missing"} {
		if _, err := find(t, path, t.TempDir(), tree); err == nil || !strings.Contains(err.Error(), filepath.Base(path)) {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func BenchmarkDump(b *testing.B) {
	records, path := map[string]string{}, filepath.Join(b.TempDir(), "all.zip")
	for i := range 50_000 {
		id := fmt.Sprint("MAL-", i)
		records[id] = advisory(id, "npm", fmt.Sprint("p", i), "[0", "")
	}
	writeZip(b, path, records)
	var indexDir string
	for _, name := range []string{"index", "lookup"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if name == "index" || indexDir == "" {
					indexDir, _ = os.MkdirTemp(filepath.Dir(path), "")
				}
				if _, err := find(b, path, indexDir, tree); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
