package service

import (
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

func TestWhichOrdersCanBeStored(t *testing.T) {
	key := "Bearer " + strings.Repeat("Zq8x", 8)
	const endpoint = "https://mcp.test/mcp"
	for _, tc := range []struct {
		order store.Order
		want  string
	}{
		{store.Order{Target: " pkg:npm/app@1.0.0"}, "npm:app@1.0.0"},
		{store.Order{Target: endpoint, Headers: map[string]string{"Authorization": "Bearer ${env:KEY}"}}, endpoint},
		{store.Order{Target: endpoint, Headers: map[string]string{"Authorization": key}}, "looks like a secret"},
		{store.Order{Target: "npm:app@${env:KEY}"}, "part of the server's id"},
		{store.Order{Target: endpoint, Args: []string{"-v"}}, "takes no arguments"},
		{store.Order{Target: "/etc", Untrusted: true}, "not a path"},
		{store.Order{Target: "@scope/app", Untrusted: true}, "Did you mean `npm:@scope/app`?"},
	} {
		stored, _, err := Storable(tc.order)
		if err == nil && stored.Target != tc.want ||
			err != nil && (!trust.Is(err, trust.Invalid) || !strings.Contains(err.Error(), tc.want)) {
			t.Errorf("%+v gives %q and %v, want %q", tc.order, stored.Target, err, tc.want)
		}
	}
}

func TestOnlyTheOperatorsOwnTextIsReadForReferences(t *testing.T) {
	t.Setenv("KEY", "the value")
	for untrusted, want := range map[bool]string{false: "the value", true: "${env:KEY}"} {
		r, err := Resolve(store.Order{Target: "npm:app", Args: []string{"${env:KEY}"}, Untrusted: untrusted})
		if err != nil || r.Args[0] != want {
			t.Errorf("the argument is %q (%v), want %q", r.Args, err, want)
		}
	}
}

func TestServersAsPeopleNameThem(t *testing.T) {
	for typed, want := range map[string]trust.Ref{
		"npm:@scope/app@1.0.0 ": {Server: "npm:@scope/app", Version: "1.0.0"},
		"npm:app@latest":        {Server: "npm:app"},
		"pypi:My_App==2.0":      {Server: "pypi:my-app", Version: "2.0"},
		"local:@scope/app@1":    {Server: "local:@scope/app", Version: "1"},
		"app":                   {},
		"npm:a\x00":             {},
	} {
		if got, err := ParseRef(typed); got != want || (err != nil) != (want == trust.Ref{}) {
			t.Errorf("%q is %+v (%v), want %+v", typed, got, err, want)
		}
	}
}
