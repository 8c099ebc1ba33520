package web

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

const queueShown, longestQueue = 10, 1000

// waiting is an item of the review queue.
type waiting struct {
	ledger.Waiting
	// Link leads to the page on which it is decided.
	Link string
	// Hosts names those that were refused, for a reader who may know who runs what.
	Hosts []string
	// Leave takes it off the queue with no verdict, if that can be done.
	Leave *form
}

func (v *visit) queue(all []ledger.Waiting) partialList[waiting] {
	queue := all[:min(len(all), longestQueue)]
	return mapShown(truncate(v, queue, queueShown, "queue"), v.waiting)
}

func (v *visit) waiting(w ledger.Waiting) waiting {
	item := waiting{Waiting: w, Link: linkTo(w)}
	named := url.Values{"id": {w.Server}, "version": {w.Version}}
	if w.Refused != nil {
		item.Leave = dismissingRefusals().form(v, named)
	} else if w.Withheld == nil && !w.Watched {
		item.Leave = hiding().form(v, named)
	}
	if w.Refused != nil && v.mayDecide() {
		item.Hosts = w.Refused.Hosts
	}
	return item
}

// linkTo prefers the diff, if there is a change to be read and approved.
func linkTo(w ledger.Waiting) string {
	changed := slices.Contains([]policies.Verdict{policies.Changed, policies.NewPermission, policies.RugPull}, w.Verdict)
	switch {
	case w.Withheld != nil:
		return phrase.ReportsLink(w.Server)
	case changed && w.Headline != "" && w.Reason == nil:
		return stepLink(w.Server, w.Version)
	default:
		return phrase.ServerLink(w.Server, w.Version)
	}
}

// waitingOn returns the items of a server that its page would not otherwise tell of.
func (v *visit) waitingOn(server string) ([]waiting, error) {
	queue, err := v.Service.Queue(v.r.Context(), server)
	var items []waiting
	for _, w := range queue[:min(len(queue), queueShown)] {
		if w.Refused != nil || w.Withheld != nil || len(w.Watches) > 0 {
			items = append(items, v.waiting(w))
		}
	}
	return items, err
}

// afterDecision tells of the decision that has just been made, and leads on.
type afterDecision struct {
	trust.Decision
	// Fate says what guards now do with the definition that it is about, if it is about one.
	Fate string
	// Next is the first item of the queue that is about something else, and Left counts those.
	Next *waiting
	Left int
}

// Heading names what was done.
func (a afterDecision) Heading() string {
	if a.Revoked != nil {
		return "Revoked"
	}
	return map[trust.DecisionKind]string{
		trust.Approval: "Approved", trust.Waiver: "Waived", trust.Denial: "Denied", trust.ToolDenial: "Tool denied",
		trust.Dismissal: "Dismissed", trust.Hiding: "Hidden",
	}[a.Kind]
}

// justDecided returns the one of some decisions that the query names, or nil. It comes from the
// record, so a link cannot make one up. here says whether an item is the one that the page shows.
func (v *visit) justDecided(decisions []trust.Decision, here func(ledger.Waiting) bool) (*afterDecision, error) {
	i := slices.IndexFunc(decisions, func(d trust.Decision) bool {
		return strconv.FormatInt(d.ID, 10) == v.query.Get("decision") && d.Kind.Revocable()
	})
	if i < 0 {
		return nil, nil
	}
	after := &afterDecision{Decision: decisions[i]}
	queue, err := v.Service.Queue(v.r.Context(), "")
	if err != nil {
		return nil, err
	}
	queue = slices.DeleteFunc(queue, here)
	after.Left = len(queue)
	if after.Left > 0 {
		after.Next = new(v.waiting(queue[0]))
	}
	if after.OfReport() {
		after.Fate, err = v.Service.FateOfDefinition(v.r.Context(), after.Server, after.Subject)
	}
	return after, err
}

var reasonField = field{Name: "reason", Label: "Reason", Required: true}

// signatureWithDefaultReason returns who takes something off the queue. A browser asks for the reason, but none is needed.
func (v *visit) signatureWithDefaultReason(in url.Values) trust.Signature {
	sig := v.signature(in)
	sig.Reason = cmp.Or(sig.Reason, trust.NoReason)
	return sig
}

func dismissingRefusals() action {
	return action{
		path: "/dismiss-refusals", button: "Dismiss", role: tokens.RoleDecide,
		fields: []field{{Name: "id"}, {Name: "version"}, reasonField}, describe: releaseIn,
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := refIn(in)
			if err != nil {
				return "", err
			}
			return pageAfter(v.Service.DismissRefusals(v.r.Context(), ref, v.signatureWithDefaultReason(in)))
		},
	}
}

func hiding() action {
	return action{
		path:     "/hide",
		button:   "Hide",
		role:     tokens.RoleDecide,
		fields:   []field{{Name: "id"}, reasonField},
		describe: releaseIn,
		run: func(v *visit, in url.Values) (string, error) {
			return pageAfter(v.Service.Hide(v.r.Context(), in.Get("id"), v.signatureWithDefaultReason(in)))
		},
	}
}

func unhiding() action {
	return action{
		path: "/unhide", button: "Show it again", role: tokens.RoleDecide, fields: []field{{Name: "id"}}, describe: releaseIn,
		run: func(v *visit, in url.Values) (string, error) {
			return "/", v.Service.Unhide(v.r.Context(), in.Get("id"), v.signatureWithDefaultReason(in))
		},
	}
}
