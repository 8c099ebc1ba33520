package web

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/render"
	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
)

func trimmed(in url.Values, name string) string { return strings.TrimSpace(in.Get(name)) }

// refIn reads the evidence that a query or a form names.
func refIn(in url.Values) (ledger.Ref, error) {
	ref := ledger.Ref{Server: in.Get("id"), Version: in.Get("version")}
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

// about returns the hidden fields that name judged evidence.
func about(j ledger.Judged) url.Values {
	r := j.Report
	return url.Values{"id": {r.Server}, "version": {r.Version}, "point": {strconv.FormatInt(j.Point, 10)}, "digest": {r.Digest}}
}

func evidenceFields(more ...field) []field {
	return append([]field{{Name: "id"}, {Name: "version"}, {Name: "point"}}, more...)
}

func releaseIn(in url.Values) string { return render.Name(in.Get("id"), in.Get("version")) }

// outcome returns the page of the release as a whole, not of one point, since
// only that tells all that still counts.
func outcome(d ledger.Decided, err error) (string, error) {
	return fmt.Sprint(render.ServerLink(d.Decision.Server, d.Decision.Version), "&decision=", d.Decision.ID), err
}

func approving() action {
	return action{
		path: "/approve", button: "Approve",
		fields: evidenceFields(field{Name: "digest"}, field{Name: "reason", Label: "Reason", Required: true}),
		describe: func(in url.Values) string {
			return releaseIn(in) + ", evidence " + ledger.ShortDigest(in.Get("digest"))
		},
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := refIn(in)
			if err != nil {
				return "", err
			}
			if in.Get("digest") == "" {
				return "", invalid("an approval must name the digest of the evidence that was read")
			}
			return outcome(v.Service.Approve(v.r.Context(), ref, in.Get("digest"), v.signature(in)))
		},
	}
}

func waiving() action {
	return action{
		path: "/waive", button: "Waive",
		fields: evidenceFields(field{Name: "finding"},
			field{Name: "reason", Label: "Reason", Required: true}, field{Name: "until", Label: "Until (optional)", Type: "date"}),
		describe: func(in url.Values) string { return "finding " + in.Get("finding") + " of " + releaseIn(in) },
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := refIn(in)
			if err != nil {
				return "", err
			}
			until, err := ledger.ParseEnd(in.Get("until"))
			if err != nil {
				return "", err
			}
			return outcome(v.Service.Waive(v.r.Context(), ref, in.Get("finding"), until, v.signature(in)))
		},
	}
}

func probing() action {
	return action{
		path: "/probe", button: "Probe again", fields: evidenceFields(), describe: releaseIn,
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
			return fmt.Sprint(render.ServerLink(ref.Server, judged.Report.Version), "&job=", job.ID), err
		},
	}
}

// targetFor returns the target that probes a report's release again, or a
// refusal that says why a browser cannot ask for that.
func (v *visit) targetFor(r *policies.Report) (string, error) {
	if strings.HasPrefix(r.Server, "local:") {
		return "", invalid("it is a folder or file on this host, which only the command line may name")
	}
	parsed, err := prober.ParseTarget(r.Server)
	if err != nil {
		return "", invalid(err.Error())
	}
	watches, err := v.Service.Store.WatchesOf(v.r.Context(), r.Server)
	if err != nil {
		return "", err
	}
	if len(watches) == 0 && r.Recipe.Key() != "" {
		return "", invalid("it was given arguments, variables or headers, whose values are not kept; watch it from the command line with them")
	}
	target := parsed.WithVersion(r.Version).String()
	_, err = v.Service.JobFor(v.r.Context(), target, nil, nil)
	return target, err
}

func watching() action {
	return action{
		path: "/watch", button: "Add a watch",
		fields: []field{
			{Name: "target", Label: "Package or URL", Example: "npm:NAME, pypi:NAME, https://…", Required: true},
			{Name: "every", Label: "Poll every", Example: "5m"},
		},
		describe: func(url.Values) string { return "" },
		run: func(v *visit, in url.Values) (string, error) {
			w := config.Watch{Target: trimmed(in, "target")}
			if err := w.Every.Set(cmp.Or(trimmed(in, "every"), "0")); err != nil {
				return "", invalid(err.Error())
			}
			watch, err := v.Service.AddWatch(v.r.Context(), w, store.FromAPI)
			v.Wake()
			return render.ServerLink(watch.Server, ""), err
		},
	}
}

func unwatching() action {
	return action{
		path: "/unwatch", button: "Stop watching", fields: []field{{Name: "watch"}},
		describe: func(in url.Values) string { return "watch " + in.Get("watch") },
		run: func(v *visit, in url.Values) (string, error) {
			// RemoveWatches would also take a path, and look for it on this host.
			if _, err := strconv.ParseUint(in.Get("watch"), 16, 64); err != nil {
				return "", invalid("that is not the id of a watch")
			}
			_, err := v.Service.RemoveWatches(v.r.Context(), in.Get("watch"))
			return "/watches", err
		},
	}
}
