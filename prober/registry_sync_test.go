package prober_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/prober"
)

func listRegistry(t *testing.T, r *mcpregistry.Registry, since time.Time) (lines []string, unreadable int) {
	t.Helper()
	p := prober.New(prober.Options{MCPRegistry: r.URL, Offline: true})
	defer p.Close()
	for cursor := ""; ; {
		page, err := p.RegistryPage(t.Context(), since, cursor)
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range page.Entries {
			lines = append(lines, fmt.Sprint(e.Target, " ", e.Status, e.StatusMessage, " ", e.Latest, e.HasPackage, e.HasRemote))
		}
		unreadable, cursor = unreadable+page.Unreadable, page.Next
		if cursor == "" {
			return lines, unreadable
		}
	}
}

func TestRegistryPagesSurviveUnreadableEntries(t *testing.T) {
	t.Parallel()
	r := mcpregistry.New(t)
	r.SetPageSize(2)
	r.AddNPM("test.example/a", "1.0.0", "a")
	r.AddNPM("test.example/a", "1.1.0+b1", "a")
	r.Add(`{"name":"test.example/b","version":"1","packages":"none"}`)
	r.Add(`{"name":"../c","version":"1"}`)
	r.AddRemote("test.example/d", "2", "https://d.example.test/mcp")
	r.SetStatus("test.example/a", "1.0.0", "deleted", ": withdrawn")

	want := []string{
		"registry:test.example/a@1.0.0 deleted: withdrawn false true false",
		"registry:test.example/a@1.1.0+b1 active true true false",
		"registry:test.example/d@2 active true false true",
	}
	got, unreadable := listRegistry(t, r, time.Now().Add(-time.Hour))
	if d := cmp.Diff(want, got); d != "" || unreadable != 2 {
		t.Errorf("%d unreadable, want 2\n%s", unreadable, d)
	}
	if got, _ := listRegistry(t, r, time.Time{}); !cmp.Equal(want[1:], got) {
		t.Errorf("a full listing should hide what is deleted: %q", got)
	}
	if got, _ := listRegistry(t, r, time.Now().Add(time.Hour)); len(got) > 0 {
		t.Errorf("nothing has changed since, yet got %q", got)
	}
}

func TestRegistryRetryAfter(t *testing.T) {
	t.Parallel()
	r := mcpregistry.New(t)
	r.Throttle(1, time.Minute)
	_, err := prober.New(prober.Options{MCPRegistry: r.URL}).RegistryPage(t.Context(), time.Time{}, "")
	if retry, ok := errors.AsType[*prober.RetryError](err); !ok || retry.After != time.Minute {
		t.Errorf("got %v, want a request to wait a minute", err)
	}
}

func TestRecordedRegistryListings(t *testing.T) {
	t.Parallel()
	r := mcpregistry.New(t)
	r.Load("../../shared/registry-samples/api")
	if got, unreadable := listRegistry(t, r, time.Unix(1, 0)); len(got) != 18 || unreadable != 0 {
		t.Errorf("read %d entries and not %d, want 18 and 0", len(got), unreadable)
	}
}
