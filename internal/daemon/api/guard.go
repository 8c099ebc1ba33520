package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

type guardQuery struct {
	Server         string `query:"server" required:"true" maxLength:"4096" doc:"The server's id, such as npm:example"`
	Version        string `query:"version" maxLength:"255" doc:"By default the newest release that is allowed"`
	Range          string `query:"range" maxLength:"255" doc:"The releases to choose among, such as ^1.2, or a tag of npm's"`
	Unguarded      bool   `query:"unguarded" doc:"Ask about the newest release that fits, allowed or not"`
	Launching      bool   `query:"launching" doc:"Have the release kept fresh for 30 days, and a refusal queued for review"`
	WithholdsTools bool   `query:"withholds_tools" doc:"The guard obeys denied_tools. Without it, a launch with any is refused"`
	Host           string `query:"host" maxLength:"255" doc:"The name of the guard's host, which is kept with a refusal"`
	Audit          bool   `query:"audit" doc:"The guard only audits, and will start the server whatever the answer"`
	// Any page can have a browser ask a daemon on its host, and a browser always sends this.
	FetchSite string `header:"Sec-Fetch-Site" hidden:"true"`
}

type sessionQuery struct {
	Release
	Tree  string    `query:"tree" maxLength:"255" doc:"As in the answer that allowed it"`
	Since time.Time `query:"since" doc:"The at of that answer"`
}

type guardReportQuery struct {
	Server string `query:"server" maxLength:"4096" doc:"By default every server"`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

type guardReportPage struct {
	Reports []store.Reported `json:"reports"`
}

type filedReport struct {
	Digests []string `json:"digests"`
}

type dismissal struct {
	Server string `json:"server" maxLength:"4096"`
	Digest string `json:"digest" maxLength:"100"`
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty" doc:"Who decides; by default \"api\". A named token's own name is kept instead"`
}

// Dismissed is the answer to a dismissal.
type Dismissed struct {
	Server string `json:"server"`
	Digest string `json:"digest"`
	ledger.Decided
}

func (a *api) registerGuards() {
	handle(a, route{
		id: "guard", method: http.MethodGet, path: "/guard", summary: "Which release may be run, with its evidence",
	}, a.permit)
	handle(a, route{
		id: "guard-session", method: http.MethodGet, path: "/guard/session",
		summary: "Whether a running server must stop, and which of its tools are denied",
	}, func(ctx context.Context, in *sessionQuery) (permit.Update, error) {
		ref, err := in.ref()
		if err != nil {
			return permit.Update{}, err
		}
		session := permit.Session{Server: ref.Server, Version: ref.Version, Tree: in.Tree, Since: in.Since}
		return a.service.Recheck(ctx, session)
	})
	post := route{
		id: "guard-report", method: http.MethodPost, path: "/guard/reports", summary: "Report what a guard withheld",
		status: http.StatusAccepted, role: tokens.RoleGuard, rateLimit: recordRateLimit,
	}
	operation := a.operation(post)
	operation.MaxBodyBytes = permit.MostReportBytes
	type input struct{ Body permit.Report }
	huma.Register(a.huma, operation, func(ctx context.Context, in *input) (*reply[filedReport], error) {
		ref, err := parseRef(in.Body.Server, "")
		if err != nil {
			return nil, a.problem(post, err)
		}
		in.Body.Server = ref.Server
		digests, err := a.service.FileReport(ctx, in.Body, access.CallerOf(ctx).Author("admin"))
		return &reply[filedReport]{filedReport{digests}}, a.problem(post, err)
	})
	handle(a, route{
		id: "guard-reports", method: http.MethodGet, path: "/guard/reports",
		summary: "The reported definitions that wait for a decision, oldest first",
	}, func(ctx context.Context, in *guardReportQuery) (guardReportPage, error) {
		reports, err := a.service.Reports(ctx, in.Server, in.Limit)
		return guardReportPage{reports}, err
	})
	handle(a, route{
		id: "dismiss", method: http.MethodPost, path: "/guard/dismissals", role: tokens.RoleDecide,
		summary: "Take a reported definition off the queue, without approving it",
	}, func(ctx context.Context, in *struct{ Body dismissal }) (Dismissed, error) {
		ref, err := parseRef(in.Body.Server, "")
		if err != nil {
			return Dismissed{}, err
		}
		sig := signature(ctx, in.Body.By, cmp.Or(in.Body.Reason, trust.NoReason))
		decided, err := a.service.Dismiss(ctx, ref.Server, in.Body.Digest, sig)
		return Dismissed{in.Body.Server, in.Body.Digest, decided}, err
	})
}

func (a *api) permit(ctx context.Context, in *guardQuery) (permit.Answer, error) {
	ref, err := parseRef(in.Server, in.Version)
	if err != nil {
		return permit.Answer{}, err
	}
	q := permit.Question{Server: ref.Server, Version: ref.Version, Range: in.Range, Unguarded: in.Unguarded}
	answer, err := a.service.Permit(ctx, q)
	if err != nil || !in.Launching {
		return answer, err
	}
	// The answer stands whether or not these can be stored.
	if err := a.service.NoteUse(ctx, answer); err != nil {
		a.log.WithError(err).Warn("could not note that a release is in use")
	}
	if !answer.Allowed && in.FetchSite == "" {
		if err := a.noteRefusal(ctx, q, in); err != nil {
			a.log.WithError(err).WithField("server", q.Server).Warn("could not queue a refusal for review")
		}
	}
	if !in.WithholdsTools {
		answer = answer.ForOldGuard()
	}
	return answer, nil
}

func (a *api) noteRefusal(ctx context.Context, q permit.Question, in *guardQuery) error {
	caller := access.CallerOf(ctx)
	if !a.limiterOf(caller, route{id: "guard", rateLimit: recordRateLimit}).Allow() {
		return errors.New("its token has been refused too often")
	}
	asker := ledger.Asker{Token: caller.Author("admin"), Host: in.Host, Audit: in.Audit}
	if !caller.HasToken() {
		asker.Token = "a guard with no token"
	}
	return a.service.NoteRefusal(ctx, q, asker)
}
