package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const itemsShown, eventsShown = 100, 100

type serverPage struct {
	*policies.Report
	Point int64
	// Status is what the heading says. It is the release's, unless a point was
	// asked for: then Standing is set if the release's state is another.
	Status   ledger.Status
	Standing *ledger.Status
	// Current is set if the bare name stands for another release, which is not allowed.
	Current   *ledger.Status
	Sum       string
	Policies  []choice
	Summaries []phrase.ViewSummary
	Raised    partialList[finding]
	Listed    manifestCard
	Events    partialList[observation.Event]
	Review    review
	// Decided is the decision that has just been made.
	Decided   *afterDecision
	Decisions partialList[decision]
	// Release is the answer on the release as a whole.
	Release              ledger.Status
	Deny, DenyTool, Hide *form
	// Waiting holds its refusals, reports and failing watches.
	Waiting []waiting
	// Step is the timeline's line for this release.
	Step     release
	Releases partialList[release]
	Chart    *chart
	Picker   picker
	Work     work
	Advice   *adviceCard
	// Probe is the form that probes again. Without it, CannotProbe says why.
	Probe       *form
	CannotProbe string
}

// work is what the daemon is doing about a server.
type work struct {
	Server  string
	Watches []store.Watch
	Pending []store.Job
	// Ended is the last job, if it failed or the reader was waiting for it.
	Ended *store.Job
}

type unprobedPage struct {
	Work    work
	Version string
	Status  ledger.Status
	Waiting []waiting
	Probe   *form
	// Others is set if other releases have been probed.
	Others bool
}

// manifestCard is all that a release lists.
type manifestCard struct {
	Instructions string
	Lists        []itemList
	// DeniedTools holds the names of those that guards withhold.
	DeniedTools map[string]bool
}

type itemList struct {
	Title, Anchor string
	Items         partialList[item]
}

type item struct{ Name, Description, Definition string }

// subject returns what the query names, with its server's history. The id may be
// typed as any target that has one, with its version.
func (v *visit) subject() (trust.Ref, ledger.History, error) {
	ref, err := refIn(v.query)
	if err != nil {
		return ref, ledger.History{}, err
	}
	history, err := v.Service.History(v.r.Context(), ref.Server, "")
	if err != nil || len(history.Entries) > 0 {
		return ref, history, err
	}
	if typed, notID := service.ParseRef(ref.Server); notID == nil {
		ref.Server, ref.Version = typed.Server, cmp.Or(ref.Version, typed.Version)
		history, err = v.Service.History(v.r.Context(), ref.Server, "")
	}
	return ref, history, err
}

func (v *visit) server() error {
	ref, history, err := v.subject()
	if err != nil {
		return err
	}
	work, err := v.workOn(ref.Server)
	if err != nil {
		return err
	}
	probed := slices.ContainsFunc(history.Entries, func(e trust.Entry) bool {
		return ref.Version == "" || ref.Point != 0 || trust.SameVersion(ref.Server, e.Version, ref.Version)
	})
	if !probed {
		return v.unprobed(unprobedPage{Work: work, Version: ref.Version, Others: len(history.Entries) > 0})
	}
	views, err := policies.ParseViews(v.query["policy"]...)
	if err != nil {
		return invalid(err.Error())
	}
	current, err := v.Service.Status(v.r.Context(), ref.Server, "")
	if err != nil {
		return err
	}
	if current.Point == 0 && ref.Version == "" && ref.Point == 0 {
		ref.Version = history.Entries[len(history.Entries)-1].Version // the current one awaits its probe
	}
	judged, err := v.Service.ReportWith(v.r.Context(), ref, views...)
	if err != nil {
		return err
	}
	p := serverPage{Report: judged.Report, Point: judged.Point, Work: work, Sum: weightedSum(judged.Report)}
	if p.Waiting, err = v.waitingOn(ref.Server); err != nil {
		return err
	}
	if err := p.addStatus(v, ref.Point != 0); err != nil {
		return err
	}
	if err := p.addActions(v, judged, history.Decisions); err != nil {
		return err
	}
	p.Advice = v.adviceOn(p.Server, 0, p.Point, policies.Step{New: judged.Case.Observation})
	p.addPolicies(v)
	p.addTimeline(v, judged, history)
	p.addEvidence(v, judged, history.Decisions)
	if len(work.Pending) > 0 && v.query.Has("job") {
		v.reloadSoon()
	}
	return show(v, http.StatusOK, "server", phrase.Name(p.Server, p.Version), p)
}

// reloadSoon is only for a reader who is waiting, since it would lose anything typed.
func (v *visit) reloadSoon() { v.w.Header().Set("Refresh", "3") }

func (v *visit) unprobed(p unprobedPage) (err error) {
	w := p.Work
	if p.Status, err = v.Service.Status(v.r.Context(), w.Server, p.Version); err != nil {
		return err
	}
	if p.Waiting, err = v.waitingOn(w.Server); err != nil {
		return err
	}
	target, cannotProbe := targetOf(w.Server, p.Version)
	if cannotProbe == nil {
		_, cannotProbe = v.Service.JobFor(v.r.Context(), target, nil, nil)
	}
	if cannotProbe == nil && len(w.Pending) == 0 && p.Status.State != policies.Fail {
		p.Probe = probingFirst().form(v, url.Values{"id": {w.Server}, "version": {p.Version}})
	}
	expected := len(w.Watches) > 0 && (!p.Others || p.Status.Current)
	known := expected || w.Ended != nil || len(p.Waiting) > 0 || p.Status.State == policies.Fail
	status := http.StatusOK
	if len(w.Pending) > 0 || slices.ContainsFunc(w.Watches, func(w store.Watch) bool { return w.PolledAt.IsZero() }) {
		v.reloadSoon()
	} else if !known {
		status = http.StatusNotFound
	}
	return show(v, status, "unprobed", phrase.Name(w.Server, p.Version), p)
}

// currentInstead returns the release that installers get, if that is another than the given one and is not allowed.
func (v *visit) currentInstead(release ledger.Status) (*ledger.Status, error) {
	current, err := v.Service.Status(v.r.Context(), release.Server, "")
	if err != nil || current.Version == release.Version || current.Allowed {
		return nil, err
	}
	return &current, nil
}

func (v *visit) workOn(server string) (w work, err error) {
	ctx, s := v.r.Context(), v.Service
	w.Server = server
	if w.Watches, err = s.WatchesOf(ctx, server); err != nil {
		return w, err
	}
	if w.Pending, err = s.PendingJobs(ctx, server); err != nil || len(w.Pending) > 0 {
		return w, err
	}
	last, err := s.LastEndedJob(ctx, server)
	if errors.Is(err, store.ErrNotFound) {
		return w, nil
	}
	// A watch on a path files its results under the package's own name.
	filedElsewhere := last.Result != nil && last.Result.Server != server
	if last.Status == store.Failed || v.query.Has("job") || filedElsewhere {
		w.Ended = &last
	}
	return w, err
}

func (p *serverPage) addStatus(v *visit, onePoint bool) error {
	standing, err := v.Service.Status(v.r.Context(), p.Server, p.Version)
	if err != nil {
		return err
	}
	p.Release = standing
	p.Current, err = v.currentInstead(standing)
	p.Status = ledger.Status{Answer: trust.Answer{
		State: p.State, Reason: p.Reason, Grade: p.Grade, Score: p.Score, ObservedAt: p.ObservedAt,
	}}
	switch {
	case !onePoint && (standing.Stale || standing.State != p.State):
		p.Status = standing
	case onePoint && standing.State != p.State:
		p.Standing = &standing
	}
	return err
}

func (p *serverPage) addActions(v *visit, j ledger.Judged, decisions []trust.Decision) (err error) {
	if p.Review, err = v.review(j); err != nil {
		return err
	}
	ofRelease := slices.DeleteFunc(slices.Clone(decisions), func(d trust.Decision) bool {
		return d.Version != p.Version && d.Version != ""
	})
	p.Decided, err = v.justDecided(ofRelease, func(w ledger.Waiting) bool {
		return w.Withheld == nil && w.Server == p.Server && w.Version == p.Version
	})
	if err != nil {
		return err
	}
	p.Decisions = v.newestFirst(decisions, releasesShown)
	named := url.Values{"id": {p.Server}}
	if p.Denial == nil {
		p.Deny, p.DenyTool = denying().form(v, named), denyingTool().form(v, named)
	}
	if p.Release.Why.Code == trust.WhyDenied {
		p.Review.Form = nil // an approval would allow nothing
	}
	if p.Release.Hidden {
		p.Hide = unhiding().form(v, named)
	} else if len(p.Work.Watches) == 0 {
		p.Hide = hiding().form(v, named)
	}
	if _, err = v.targetFor(p.Report); err == nil {
		p.Probe = probing().form(v, evidenceValues(j))
	}
	p.CannotProbe, err = refusalIn(err)
	return err
}

func (p *serverPage) addPolicies(v *visit) {
	offer := func(name, parameter string) {
		link := v.link("policy", parameter, "decision", "", "job", "")
		current := name == cmp.Or(v.query.Get("policy"), policies.Name)
		p.Policies = append(p.Policies, choice{name, link, current})
	}
	offer(policies.Name, "")
	for _, view := range append(policies.AllViews(), "all") {
		offer(string(view), string(view))
	}
	p.Summaries = phrase.ViewSummaries(p.Report)
}

func (p *serverPage) addTimeline(v *visit, j ledger.Judged, h ledger.History) {
	rows := releases(h, j)
	p.Releases = truncate(v, rows, releasesShown, "timeline")
	at := slices.IndexFunc(rows, func(r release) bool { return r.Current })
	if at >= 0 {
		p.Step = rows[at]
	}
	if len(rows) > 1 {
		at = min(max(at, 0), len(rows)-2)
		p.Chart, p.Picker = newChart(h.Entries), newPicker(h, option{Point: rows[at+1].Point}, option{Point: rows[at].Point})
	}
}

func (p *serverPage) addEvidence(v *visit, j ledger.Judged, decisions []trust.Decision) {
	findings := policies.Show(p.Findings, j.Case, v.texts(j.Case.Observations()...))
	p.Raised = mapShown(truncate(v, findings, findingsShown, "findings"), func(f policies.Finding) finding {
		shown := v.finding(f)
		shown.Revoke = v.revokingWaiver(f, decisions)
		if e := f.Earlier; e != nil && e.From != 0 {
			shown.Origin = phrase.DiffLink(cmp.Or(e.Server, p.Server), e.From, e.To)
		} else if e != nil {
			shown.Origin = phrase.PointLink(cmp.Or(e.Server, p.Server), e.To)
		}
		if !f.Waived && f.Severity != policies.Info {
			values := evidenceValues(j)
			values.Set("finding", f.ID)
			shown.Waive = waiving().form(v, values)
			shown.Urged = p.Decided != nil && trust.Counts(f) && p.Release.Why.Code == trust.WhyFail
		}
		return shown
	})
	p.Listed = manifestCard{
		Instructions: p.Manifest.Instructions,
		Lists:        v.lists(p.Manifest),
		DeniedTools:  map[string]bool{},
	}
	for _, name := range trust.DeniedTools(decisions) {
		p.Listed.DeniedTools[name] = true
	}
	if p.Behaviour != nil {
		p.Events = truncate(v, p.Behaviour.Events, eventsShown, "behaviour")
	}
}

func (v *visit) lists(m policies.Manifest) []itemList {
	var lists []itemList
	add := func(title, anchor string, values []observation.Value) {
		if len(values) > 0 {
			lists = append(lists, itemList{title, anchor, mapShown(truncate(v, values, itemsShown, anchor), itemOf)})
		}
	}
	add("Tools", "tools", m.Tools)
	add("Prompts", "prompts", m.Prompts)
	add("Resources", "resources", m.Resources)
	add("Resource templates", "resource-templates", m.ResourceTemplates)
	add("Skills", "skills", m.Skills)
	return lists
}

func itemOf(value observation.Value) item {
	name := cmp.Or(value.Get("name").Str(), value.Get("uri").Str(), value.Get("uriTemplate").Str(), "(no name)")
	return item{name, observation.DescriptionOf(value), indented(value)}
}

// weightedSum spells out the weighted mean of the checks that have a score,
// and any ceiling that holds it down.
func weightedSum(r *policies.Report) string {
	if r.WeightedScore == nil {
		return ""
	}
	var terms []string
	total := 0
	for _, c := range r.Checks {
		if c.Score != nil {
			terms = append(terms, fmt.Sprintf("%d×%d", c.Weight, *c.Score))
			total += c.Weight
		}
	}
	result := cmp.Or(phrase.Arithmetic(r), strconv.Itoa(*r.WeightedScore))
	return fmt.Sprintf("(%s) ÷ %d = %s", strings.Join(terms, " + "), total, result)
}
