package daemon

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestAServersTextIsOnlyTextInSlack(t *testing.T) {
	for _, c := range []struct{ said, want string }{
		{"<!channel> & <https://a.invalid|here>", "&lt;!channel&gt; &amp; &lt;https://a.invalid|here&gt;"},
		{"` *approved* `", "' *approved* '"},
		{"safe\u202etxt", "safe⟨U+202E⟩txt"},
		{"one\n*two*", "one↵*two*"},
		{strings.Repeat("<", 600), strings.Repeat("&lt;", 499) + "…"},
	} {
		event := trust.Event{Server: "https://a.test/<`>", State: policies.Fail, Summary: c.said}
		body, err := webhook{slack: true}.payload(event, "https://team.test/server?id=a&version=1")
		must(t, err)
		var message struct{ Text string }
		must(t, json.Unmarshal(body, &message))
		want := "`https://a.test/&lt;'&gt; is fail`\n`" + c.want + "`\n" +
			"<https://team.test/server?id=a&amp;version=1|Review it in mcpsonde>"
		if diff := cmp.Diff(want, message.Text); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
}

func TestAJSONPayloadKeepsTheEventAndHidesNoCharacter(t *testing.T) {
	const hidden = "\u202e\u200b\x1b\U000e0041"
	event := trust.Event{ID: 7, Server: "npm:a", State: policies.Fail, Summary: `", "allowed": true, "x": "` + hidden}
	body, err := webhook{}.payload(event, "https://team.test/")
	must(t, err)
	var got struct{ Data trust.Event }
	must(t, json.Unmarshal(body, &got))
	if diff := cmp.Diff(event, got.Data); diff != "" || strings.ContainsAny(string(body), hidden) {
		t.Errorf("the body is %q (-want +got):\n%s", body, diff)
	}
}

func TestWhenADeliveryEnds(t *testing.T) {
	type outcome struct {
		Failed  bool
		Wait    time.Duration
		Pending bool
	}
	const lastAttempt = 5
	e := idleEngine(t, "")
	recordListing(t, e, "1.0.0", remote.Poisoned)
	event, err := e.store.LastEvent(t.Context())
	must(t, err)
	for _, c := range []struct {
		name       string
		status     int
		retryAfter string
		attempt    int
		age        time.Duration
		want       outcome
	}{
		{"it is taken", http.StatusNoContent, "", 1, 0, outcome{}},
		{"it is refused", http.StatusInternalServerError, "", 1, 0, outcome{true, 0, true}},
		{"a redirect is not followed", http.StatusTemporaryRedirect, "", 1, 0, outcome{true, 0, true}},
		{"the receiver asks for a wait", http.StatusTooManyRequests, "90", 1, 0, outcome{true, 90 * time.Second, true}},
		{"it has asked for a day", http.StatusTooManyRequests, "90", 1, 25 * time.Hour, outcome{true, 0, true}},
		{"its wait is no number", http.StatusTooManyRequests, "-1", 1, 0, outcome{true, 0, true}},
		{"the last attempt fails", http.StatusInternalServerError, "", lastAttempt, 0, outcome{true, 0, false}},
	} {
		t.Run(c.name, func(t *testing.T) {
			receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/elsewhere" {
					w.Header().Set("Location", "/elsewhere")
					w.Header().Set("Retry-After", c.retryAfter)
					w.WriteHeader(c.status)
				}
			}))
			defer receiver.Close()
			e.config.Webhooks = []config.Webhook{{URL: receiver.URL}}
			e.hooks, err = openWebhooks(e.config)
			must(t, err)
			args := webhookArgs{Hook: e.hooks[0].id, Event: event}
			must(t, e.store.Update(t.Context(), func(tx *store.Tx) error {
				return store.PutMark(t.Context(), tx, args.mark(), args)
			}))

			row := &rivertype.JobRow{Attempt: c.attempt, MaxAttempts: lastAttempt, CreatedAt: time.Now().Add(-c.age)}
			result := (&webhookWorker{engine: e}).Work(t.Context(), &river.Job[webhookArgs]{JobRow: row, Args: args})
			_, pending, err := store.Mark[webhookArgs](t.Context(), e.store.Reader, args.mark())
			must(t, err)
			if got := (outcome{result != nil, snoozed(result), pending}); got != c.want {
				t.Errorf("it ends as %+v (%v), want %+v", got, result, c.want)
			}
		})
	}
}

func TestAWebhooksAddressStaysOutOfItsErrors(t *testing.T) {
	receiver := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
	)
	defer receiver.Close()
	var c config.Config
	c.Webhooks = []config.Webhook{{URL: receiver.URL + "/secret-path"}}
	hooks, err := openWebhooks(&c)
	must(t, err)
	if _, err := hooks[0].send(
		t.Context(),
		trust.Event{},
		"",
	); err == nil ||
		strings.Contains(err.Error(), "secret-path") {
		t.Errorf("the error is %v", err)
	}
}
