package web

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
)

func trimmed(in url.Values, name string) string { return strings.TrimSpace(in.Get(name)) }

// refIn reads the evidence that a query or a form names.
func refIn(in url.Values) (trust.Ref, error) {
	ref := trust.Ref{Server: in.Get("id"), Version: in.Get("version")}
	if ref.Server == "" {
		return ref, invalid("name a server, as in ?id=npm:example")
	}
	if in.Get("point") == "" {
		return ref, nil
	}
	var err error
	if ref.Point, err = strconv.ParseInt(in.Get("point"), 10, 64); err != nil || ref.Point < 1 {
		return ref, invalid("a point is a number from 1")
	}
	return ref, nil
}

// evidenceValues returns the hidden fields that name judged evidence.
func evidenceValues(j ledger.Judged) url.Values {
	r := j.Report
	return url.Values{
		"id":      {r.Server},
		"version": {r.Version},
		"point":   {strconv.FormatInt(j.Point, 10)},
		"digest":  {r.Digest},
	}
}

func evidenceFields(more ...field) []field {
	return append([]field{{Name: "id"}, {Name: "version"}, {Name: "point"}}, more...)
}

func releaseIn(in url.Values) string { return phrase.Name(in.Get("id"), in.Get("version")) }

// pageAfter returns the page of the release as a whole, not of one point, since
// only that tells all that still counts.
func pageAfter(d ledger.Decided, err error) (string, error) {
	made := fmt.Sprint("decision=", d.Decision.ID)
	switch {
	case d.Decision.OfReport():
		return phrase.ReportsLink(d.Decision.Server) + "&" + made, err
	case d.Status.Point == 0, d.Decision.Kind == trust.Dismissal:
		return "/decisions?" + made, err // there is no evidence to show
	default:
		return phrase.ServerLink(d.Decision.Server, d.Decision.Version) + "&" + made, err
	}
}

func approving() action {
	return action{
		path: "/approve", button: "Approve", role: tokens.RoleDecide,
		fields: evidenceFields(field{Name: "digest"}, reasonField),
		describe: func(in url.Values) string {
			return releaseIn(in) + ", evidence " + trust.ShortDigest(in.Get("digest"))
		},
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := refIn(in)
			if err != nil {
				return "", err
			}
			if in.Get("digest") == "" {
				return "", invalid("an approval must name the digest of the evidence that was read")
			}
			return pageAfter(v.Service.Approve(v.r.Context(), ref, in.Get("digest"), v.signature(in)))
		},
	}
}

func waiving() action {
	return action{
		path: "/waive", button: "Waive", role: tokens.RoleDecide,
		fields: evidenceFields(field{Name: "finding"}, field{Name: "report"}, reasonField,
			field{Name: "until", Label: "Until (optional)", Type: "date"}),
		describe: func(in url.Values) string { return "finding " + in.Get("finding") + " of " + releaseIn(in) },
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := refIn(in)
			if err != nil {
				return "", err
			}
			until, err := trust.ParseEnd(in.Get("until"))
			if err != nil {
				return "", err
			}
			decided, err := v.Service.Waive(v.r.Context(), ref, in.Get("finding"), until, v.signature(in))
			if in.Get("report") != "" {
				return fmt.Sprint(phrase.ReportsLink(ref.Server), "&decision=", decided.Decision.ID), err
			}
			return pageAfter(decided, err)
		},
	}
}

func probing() action {
	return action{
		path: "/probe", button: "Probe again", role: tokens.RoleProbe, fields: evidenceFields(), describe: releaseIn,
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := refIn(in)
			if err != nil {
				return "", err
			}
			judged, err := v.Service.Report(v.r.Context(), ref)
			if err != nil {
				return "", err
			}
			target, err := v.targetFor(judged.Report)
			if err != nil {
				return "", err
			}
			job, err := v.Service.Trigger(v.r.Context(), target, nil, nil)
			v.Wake()
			return fmt.Sprint(phrase.ServerLink(ref.Server, judged.Report.Version), "&job=", job.ID), err
		},
	}
}

func probingFirst() action {
	return action{
		path: "/probe-first", button: "Probe it", role: tokens.RoleProbe,
		fields: []field{{Name: "id"}, {Name: "version"}}, describe: releaseIn,
		run: func(v *visit, in url.Values) (string, error) {
			target, err := targetOf(in.Get("id"), in.Get("version"))
			if err != nil {
				return "", err
			}
			job, err := v.Service.Trigger(v.r.Context(), target, nil, nil)
			v.Wake()
			return fmt.Sprint(phrase.ServerLink(in.Get("id"), in.Get("version")), "&job=", job.ID), err
		},
	}
}

// targetOf returns the target that names a release, unless only the command line may name it.
func targetOf(server, version string) (string, error) {
	ref, err := service.ParseRef(server)
	if err != nil {
		return "", err
	}
	if strings.HasPrefix(ref.Server, "local:") {
		return "", invalid("it is a folder or file on this host, which only the command line may name")
	}
	parsed, err := prober.ParseTarget(ref.Server)
	if err != nil {
		return "", invalid(err.Error())
	}
	return parsed.WithVersion(version).String(), nil
}

// targetFor returns the target that probes a report's release again, or a
// refusal that says why a browser cannot ask for that.
func (v *visit) targetFor(r *policies.Report) (string, error) {
	target, err := targetOf(r.Server, r.Version)
	if err != nil {
		return "", err
	}
	watch, err := v.Service.WatchToProbeWith(v.r.Context(), r.Server)
	if err != nil {
		return "", err
	}
	given := r.Recipe
	if trust.IsEntry(r.Server) {
		given.Address = "" // the entry supplies it again
	}
	// A watch's secrets serve only if they are the ones that this probe was given.
	if given.Key() != "" && (watch == nil || !service.Supplies(watch.Order, r.Recipe)) {
		return "", invalid(
			"it was given arguments, variables or headers, whose values are not kept. Run `" + commandFor(target, r) + "`",
		)
	}
	_, err = v.Service.JobFor(v.r.Context(), target, nil, nil)
	return target, err
}

// commandFor returns the command that probes as a report's probe did, with the values left to fill in.
func commandFor(target string, r *policies.Report) string {
	words := []string{"mcpsonde", "probe", phrase.ShellWord(target)}
	if r.Deep {
		words = append(words, "--deep")
	}
	for _, name := range r.Recipe.Env {
		words = append(words, "--env", phrase.ShellWord(name+"=…"))
	}
	for _, name := range r.Recipe.Headers {
		words = append(words, "-H", phrase.ShellWord(name+": …"))
	}
	for i, arg := range r.Recipe.Args {
		if i == 0 {
			words = append(words, "--")
		}
		words = append(words, phrase.ShellWord(arg))
	}
	return strings.Join(words, " ")
}
