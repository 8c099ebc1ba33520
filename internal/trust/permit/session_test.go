package permit

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestAGuardThatCannotObeyAnAnswerIsRefused(t *testing.T) {
	tools := []string{"run"}
	allowed := Answer{Allowed: true, Code: "pass", Evidence: &Evidence{}}
	withDeniedTool := Answer{Allowed: true, Code: "pass", Evidence: &Evidence{}, DeniedTools: tools}
	denied := Answer{Code: "denied", DeniedTools: tools}
	for _, c := range []struct {
		name      string
		got, want Answer
	}{
		{"an old guard with nothing to withhold", allowed.ForOldGuard(), allowed},
		{"an old guard with a tool to withhold", withDeniedTool.ForOldGuard(), Answer{Code: "guard_too_old", DeniedTools: tools}},
		{"an old guard that is refused anyway", denied.ForOldGuard(), denied},
		{"evidence with no tree", allowed.WithoutTree(), Answer{Code: "no_tree", Unknown: true}},
	} {
		if diff := cmp.Diff(c.want, c.got, cmpopts.IgnoreFields(Answer{}, "Message")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}

func TestASessionIsOfTheTreeAndTimeThatWereAllowed(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	a := Answer{Server: "npm:a", Version: "1.0.0", Tree: "t1", At: at, Until: at.Add(time.Hour)}
	if got, want := a.Session(), (Session{Server: "npm:a", Version: "1.0.0", Tree: "t1", Since: at}); got != want {
		t.Errorf("the session is %+v, want %+v", got, want)
	}
}

func TestASessionNoticesEachChangeOfDefinitions(t *testing.T) {
	run, digest := []string{"run"}, []string{"d1"}
	began := Answer{DeniedTools: run, Evidence: &Evidence{Approved: digest}}.Definitions()
	for _, c := range []struct {
		name string
		now  Definitions
		same bool
	}{
		{"no change", Definitions{DeniedTools: run, Approved: digest}, true},
		{"a denial was revoked", Definitions{Approved: digest}, false},
		{"an approval was revoked", Definitions{DeniedTools: run}, false},
		{"another tool is denied in its place", Definitions{DeniedTools: []string{"sh"}, Approved: digest}, false},
	} {
		if began.Equal(c.now) != c.same {
			t.Errorf("%s: equal is %t", c.name, !c.same)
		}
	}
}
