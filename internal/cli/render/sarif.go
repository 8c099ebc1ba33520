package render

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/cli/sourcelines"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func newRun(rules []policies.Rule) *sarif.Run {
	run := sarif.NewRunWithInformationURI("mcpsonde", "https://github.com/mcpsonde/mcpsonde")
	run.Tool.Driver.Version = new(buildinfo.Version())
	for _, r := range rules {
		d := sarif.NewReportingDescriptor().WithID(r.ID)
		d.ShortDescription = &sarif.MultiformatMessageString{Text: &r.Rationale}
		d.Help = &sarif.MultiformatMessageString{Text: &r.Remedy}
		d.DefaultConfiguration = sarif.NewReportingConfiguration().WithLevel(levelOf(r.Severity))
		d.Properties = &sarif.PropertyBag{Tags: []string{"security", string(r.Check)}}
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, d)
	}
	return run
}

// dataRun is a run with no results, whose properties hold data.
func dataRun[T any](data T) *sarif.Run { return withData(newRun(nil), data) }

func withData[T any](run *sarif.Run, data T) *sarif.Run {
	run.Properties = sarif.NewPropertyBag().Add("mcpsonde", data)
	return run
}

func findingsRun(server string, findings []policies.Finding) *sarif.Run {
	run := newRun(slices.DeleteFunc(policies.Default().Rules(), func(r policies.Rule) bool {
		return !slices.ContainsFunc(findings, func(f policies.Finding) bool { return f.Rule == r.ID })
	}))
	// Code-scanning services tell the runs in one log apart by this.
	run.AutomationDetails = &sarif.RunAutomationDetails{ID: new("mcpsonde/" + url.PathEscape(server) + "/")}
	for _, f := range findings {
		result := newResult(f.Rule, levelOf(f.Severity), f.Message)
		result.PartialFingerprints = map[string]string{"mcpsonde/v1": f.ID}
		for _, e := range f.Evidence {
			result.Locations = append(result.Locations, locate(server, e))
		}
		if len(f.Evidence) == 0 {
			result.Locations = append(result.Locations, locate(server, policies.Evidence{}))
		}
		if f.Waived {
			result.Suppressions = []*sarif.Suppression{{Kind: new("external"), Justification: new(waiverNote(f.Waiver))}}
		}
		run.Results = append(run.Results, result)
	}
	return run
}

// addGap reports missing evidence as a result, since a run with no results
// would read as a pass.
func addGap(run *sarif.Run, server string, gap *observation.Failure) {
	if gap != nil {
		result := newResult("insufficient", sarif.LevelWarning, string(gap.Code)+": "+gap.Message+". "+gap.Hint)
		result.Locations = append(result.Locations, locate(server, policies.Evidence{}))
		run.Results = append(run.Results, result)
	}
}

func reportRun(r *policies.Report) *sarif.Run {
	run := findingsRun(r.Server, r.Findings)
	addGap(run, r.Server, r.Reason)
	return withData(run, reportData{Answer: trust.Answer{
		Server: r.Server, Version: r.Version, State: r.State, Reason: r.Reason,
		Grade: r.Grade, Score: r.Score, ObservedAt: r.ObservedAt, Digest: r.Digest,
	}})
}

// reportData is a status without what only the store can say.
type reportData struct {
	trust.Answer
	Allowed *struct{} `json:"allowed,omitempty"`
	Why     *struct{} `json:"why,omitempty"`
	Watched *struct{} `json:"watched,omitempty"`
}

func comparisonRun(c *policies.Comparison) *sarif.Run {
	run := findingsRun(c.New.Server, c.Findings)
	addGap(run, c.New.Server, cmp.Or(c.New.Reason, c.Old.Reason))
	brief := *c
	brief.Changes, brief.Findings = nil, nil
	return withData(run, brief)
}

func statusRun(s ledger.Status) *sarif.Run {
	run := findingsRun(s.Server, nil)
	addGap(run, s.Server, s.Reason)
	levels := map[policies.State]string{policies.Fail: sarif.LevelError, policies.Review: sarif.LevelWarning}
	if level, open := levels[s.State]; open {
		text := phrase.Name(s.Server, s.Version) + " is in the state " + string(s.State)
		result := newResult("state", level, text+"; `mcpsonde score` gives its findings")
		result.Locations = append(result.Locations, locate(s.Server, policies.Evidence{}))
		run.Results = append(run.Results, result)
	}
	return withData(run, s)
}

func newResult(rule, level, text string) *sarif.Result {
	return sarif.NewResult().WithRuleID(rule).WithLevel(level).WithMessage(message(text))
}

// message escapes the brackets that SARIF would read as a link.
func message(text string) *sarif.Message {
	return sarif.NewMessage().WithText(strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`).Replace(visible.Line(text)))
}

func levelOf(s policies.Severity) string {
	switch {
	case s.AtLeast(policies.High):
		return sarif.LevelError
	case s == policies.Medium:
		return sarif.LevelWarning
	}
	return sarif.LevelNote
}

var fileAndLine = sync.OnceValue(
	func() *regexp.Regexp { return regexp.MustCompile(`^([^/:][^:]*\.\w+):([1-9]\d{0,8})$`) },
)

// locate points at a line of the package where it can. Anything else is a
// logical place within the server, which stands in as the artifact because
// viewers insist on one.
func locate(server string, e policies.Evidence) *sarif.Location {
	location := sarif.NewLocation()
	location.PhysicalLocation = sarif.NewPhysicalLocation()
	uri := url.QueryEscape(server)
	if m := fileAndLine().FindStringSubmatch(e.Location); m != nil {
		line, _ := strconv.Atoi(m[2])
		uri = (&url.URL{Path: m[1]}).String()
		location.PhysicalLocation.Region = sarif.NewRegion().WithStartLine(line)
	} else if e.Location != "" {
		logical := sarif.NewLogicalLocation().WithFullyQualifiedName(e.Location)
		location.LogicalLocations = append(location.LogicalLocations, logical)
	}
	location.PhysicalLocation.ArtifactLocation = sarif.NewArtifactLocation().WithURI(uri)
	if e.Excerpt != "" {
		location.Message = message(e.Excerpt)
	}
	addQuotation(location, e)
	return location
}

// place moves a location to a line of a file, keeping its logical place.
func place(l *sarif.Location, file string, line int) {
	address := &url.URL{Path: file}
	if strings.HasPrefix(file, "/") {
		address.Scheme = "file"
	}
	l.PhysicalLocation.ArtifactLocation = sarif.NewArtifactLocation().WithURI(address.String())
	// The quoted code stays only if it is still of this line.
	if region := l.PhysicalLocation.Region; region == nil || *region.StartLine != line || region.Snippet == nil {
		l.PhysicalLocation.Region, l.PhysicalLocation.ContextRegion = sarif.NewRegion().WithStartLine(max(line, 1)), nil
	}
}

// placeOnSource moves the results of a run, which begin with the findings, to
// their lines in a project's folder. With no folder they stay.
func placeOnSource(run *sarif.Run, findings []policies.Finding, folder string) *sarif.Run {
	if folder == "" || len(run.Results) == 0 {
		return run
	}
	project := sourcelines.Read(folder)
	for i, result := range run.Results {
		for j, l := range result.Locations {
			var e policies.Evidence
			if i < len(findings) && j < len(findings[i].Evidence) {
				e = findings[i].Evidence[j]
			}
			if at, found := project.Find(e.Location, e.Excerpt); found {
				place(l, at.Path, at.Line)
			}
		}
	}
	return run
}
