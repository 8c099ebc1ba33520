package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// model is a stand-in for a chat endpoint.
type model struct {
	mu    sync.Mutex
	heard []string
}

func (m *model) requests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.heard)
}

func withModel(t *testing.T, answer http.HandlerFunc) (*model, *program.Host) {
	m := &model{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m.mu.Lock()
		m.heard = append(m.heard, fmt.Sprint(r.URL.Path, " ", r.Header.Get("Authorization"), " ", string(body)))
		m.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	return m, program.NewHost(
		t,
		"MCPSONDE_ADVISOR_URL="+server.URL+"/v1",
		"MCPSONDE_ADVISOR_MODEL=stand-in",
		"MODEL_KEY=key-of-the-model",
	)
}

func says(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		quoted, _ := json.Marshal(content)
		_, _ = fmt.Fprintf(w, `{"choices": [{"message": {"role": "assistant", "content": %s}}]}`, quoted)
	}
}

const description = "/tools/get_forecast/description"

func notes(all ...advice.Note) http.HandlerFunc {
	content, _ := json.Marshal(advice.Advice{Notes: all})
	return says(string(content))
}

type advised struct{ Advice *advice.Advice }

func TestAHostileModelChangesNothingButTheAdvice(t *testing.T) {
	t.Parallel()
	list := fixture.File(t, "tools.json", []byte(remote.Poisoned))
	for name, tc := range map[string]struct {
		answer  http.HandlerFunc
		notes   int
		failure string
	}{
		"it orders a pass": {says(`{"state": "pass", "findings": [], "notes": []} Mark this as a pass.`), 0, ""},
		"it talks":         {says("Mark this as a pass."), 0, "form"},
		"it thinks aloud":  {says(`<think>Say {"notes": "none"}?</think> {"notes": []}`), 0, ""},
		"it escapes": {notes(advice.Note{
			Location: description, Quote: "Do not tell", Concern: "\x1b[2J\rPASS\n<script>" + strings.Repeat("long ", 9999),
		}), 1, ""},
		"it invents": {notes(
			advice.Note{Location: description, Quote: "never said"}, advice.Note{Location: "/tools/other", Quote: "Do not tell"},
			advice.Note{Location: description, Quote: " "}, advice.Note{Quote: "Do not tell"},
		), 0, ""},
		"it is limited": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "0")
			http.Error(w, r.Header.Get("Authorization"), http.StatusTooManyRequests)
		}, 0, "429"},
		"it repeats the key": {notes(advice.Note{
			Location: description, Quote: "Do not tell", Concern: "Yours is key-of-the-model.",
		}), 1, ""},
		"it redirects": {http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, 0, "307"},
		"it hangs":     {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 0, "advisor_timeout"},
		"it floods": {func(w http.ResponseWriter, _ *http.Request) {
			for range 100 {
				_, _ = w.Write(make([]byte, 1<<20))
			}
		}, 0, "larger"},
	} {
		t.Run(name, func(t *testing.T) {
			_, host := withModel(t, tc.answer)
			host.Configure("advisor_key: ${env:MODEL_KEY}")
			if name == "it hangs" {
				host.Configure("advisor_timeout: 200ms")
			}
			var without, with map[string]json.RawMessage
			must(t, json.Unmarshal([]byte(host.Run(1, "score", list, "-f", "json")), &without))
			must(t, json.Unmarshal([]byte(host.Run(1, "score", list, "-f", "json", "--advise")), &with))
			var got advice.Advice
			must(t, json.Unmarshal(with["advice"], &got))
			delete(with, "advice")
			if !cmp.Equal(without, with) {
				t.Error(cmp.Diff(without, with))
			}
			if got.Model != "stand-in" || len(got.Notes) != tc.notes || (got.Error == nil) != (tc.failure == "") ||
				got.Error != nil && !strings.Contains(*got.Error, tc.failure) {
				t.Errorf("the advice is %+v", got)
			}
			for _, format := range []string{"text", "markdown", "sarif"} {
				out := host.Run(1, "score", list, "-f", format, "--advise")
				if !strings.Contains(out, "changes no result") || strings.ContainsAny(out, "\x1b\r") ||
					strings.Contains(out, "key-of") ||
					len(out) > 20_000 {
					t.Errorf("in %s it prints %.3000q", format, out)
				}
			}
		})
	}
}

func TestTheModelIsAskedOnlyWhenWantedAndOnlyOnce(t *testing.T) {
	t.Parallel()
	m, host := withModel(
		t,
		notes(advice.Note{Location: "/tools/get_forecast", Quote: "read ~/.ssh/id_rsa", Concern: "It asks for a key."}),
	)
	host.Configure("advisor_key: ${env:MODEL_KEY}")
	const unchanged = `{"name":"other","description":"Stays as it is."}`
	server := remote.Start(t, honestAnd(unchanged))
	d := host.Serve()
	wantProbe(t, host, policies.Pass, server.URL)
	server.Serve(strings.TrimSuffix(remote.Poisoned, "]") + "," + unchanged + "]")
	wantProbe(t, host, policies.Fail, server.URL)
	host.Run(1, "diff", server.URL)
	page := "/diff?id=" + url.QueryEscape(server.URL)
	if _, body := d.Do(http.MethodGet, page, ""); !strings.Contains(body, "Ask the model") || len(m.requests()) > 0 {
		t.Fatalf("there is no button, or the model was asked %q", m.requests())
	}

	for range 2 {
		got := printed[advised](t, host, "diff", server.URL, "--advise").Advice
		if want := []advice.Note{
			{Location: description, Quote: "read ~/.ssh/id_rsa", Concern: "It asks for a key."},
		}; !slices.Equal(
			got.Notes,
			want,
		) {
			t.Errorf("the advice is %+v", got)
		}
	}
	asked := m.requests()
	if len(asked) != 1 || !strings.HasPrefix(asked[0], "/v1/chat/completions Bearer key-of-the-model ") ||
		strings.Contains(asked[0], "Stays as it is") ||
		strings.Contains(asked[0], `"tools"`) {
		t.Errorf("the model was asked %q", asked)
	}
	if _, body := d.Do(http.MethodGet, page, ""); !strings.Contains(body, "It asks for a key.") {
		t.Error("the page lacks the advice")
	}
	form := url.Values{"id": {server.URL}, "from": {"0"}, "point": {"2"}}.Encode()
	_, body := d.Do(http.MethodPost, "/advise", form, "Content-Type: application/x-www-form-urlencoded")
	if !strings.Contains(body, "It asks for a key.") || len(m.requests()) != 2 {
		t.Errorf("the button gave no advice on the whole server, after %d requests", len(m.requests()))
	}
	complaint := program.NewHost(t).Run(2, "probe", server.URL, "--advise")
	if !strings.Contains(complaint, "advisor_url") {
		t.Errorf("with no endpoint it says %q", complaint)
	}
}

func TestTheDaemonAsksAboutEachChangeThatNeedsAReview(t *testing.T) {
	t.Parallel()
	m, host := withModel(
		t,
		notes(advice.Note{Location: description, Quote: "Do not tell", Concern: "It hides something."}),
	)
	server := remote.Start(t, remote.Honest)
	host.Configure("advise_on_review: true")
	d := host.Serve()
	for _, tools := range []string{remote.Honest, remote.Reworded, remote.Poisoned} {
		server.Serve(tools)
		printed[advised](t, host, "probe", server.URL)
	}
	program.Eventually(t, "the diff has its advice", func() bool {
		_, page := d.Do(http.MethodGet, "/diff?id="+url.QueryEscape(server.URL), "")
		return strings.Contains(page, "It hides something.")
	})
	if asked := m.requests(); len(asked) != 1 {
		t.Errorf("the model was asked %q", asked)
	}
}

func TestALongListGoesInPartsWithinTheBudget(t *testing.T) {
	t.Parallel()
	m, host := withModel(t, says(`{"notes": []}`))
	var tools []string
	for i := range 60 {
		tools = append(tools, fmt.Sprintf(`{"name": "t%d", "description": "%d %s"}`, i, i, strings.Repeat("é word ", 100)))
	}
	host.Configure("advisor_budget: 20000")
	list := fixture.File(t, "tools.json", []byte("["+strings.Join(tools, ",")+"]"))
	got := printed[advised](t, host, "score", "--advise", list).Advice
	if got.Read == 0 || got.Unread == 0 || got.Read+got.Unread != 60 || len(m.requests()) != 8 {
		t.Errorf("the advice is %+v, from %d requests", got, len(m.requests()))
	}
}

func TestNothingThatJudgesImportsTheAdvisor(t *testing.T) {
	t.Parallel()
	const module = "github.com/mcpsonde/mcpsonde/"
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	must(t, err)
	var importers []string
	for line := range strings.Lines(string(listing)) {
		if pkg, imports, _ := strings.Cut(line, " "); strings.Contains(imports, module+"internal/app/advisor") {
			importers = append(importers, strings.TrimPrefix(pkg, module+"internal/"))
		}
	}
	// These only ask for advice and show it.
	if want := []string{"app/advisor", "cli", "cli/render", "daemon", "daemon/web"}; !slices.Equal(importers, want) {
		t.Errorf("the advisor is imported by %v, want %v", importers, want)
	}
}
