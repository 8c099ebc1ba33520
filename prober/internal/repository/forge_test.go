package repository

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestWhatAForgeLeavesOutIsUnknown(t *testing.T) {
	for reply, want := range map[string]string{
		`{"id": 7, "star_count": 3, "last_activity_at": "2026-01-02T03:04:05.678Z", "license": null}`: "false true 3 2026",
		`{"archived": true, "stargazers_count": 4, "pushed_at": "2025-01-02T03:04:05Z"}`:              "true false 4 2025",
		`{"message": "404 Project Not Found"}`:                                                        "",
	} {
		server := httptest.NewServer(
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) }),
		)
		var got string
		if f, _, err := AskForge(t.Context(), server.Client(), server.URL); err == nil {
			got = fmt.Sprint(f.Archived, f.ArchivedUnknown, f.Stars, f.PushedAt.Year())
		}
		server.Close()
		if got != want {
			t.Errorf("%s gives %q", reply, got)
		}
	}
}
