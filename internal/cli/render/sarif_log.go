package render

import (
	"fmt"
	"slices"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
)

// GitHub refuses a log that is past any of these.
const (
	maxRuns      = 20
	maxResults   = 25_000
	maxLocations = 1000
)

// TooManyRuns reports whether GitHub would refuse the log so far for its number of runs.
func (p *Printer) TooManyRuns() bool { return !p.SingleRun && len(p.runs) > maxRuns }

// assignCategories gives each run a category of its own. The first of a server keeps the usual one.
func assignCategories(runs []*sarif.Run) {
	uses := map[string]int{}
	for _, run := range runs {
		id := "mcpsonde/"
		if run.AutomationDetails != nil {
			id = *run.AutomationDetails.ID
		}
		// What follows the last slash would name a run within its category.
		uses[id]++
		if uses[id] > 1 {
			run.AutomationDetails = &sarif.RunAutomationDetails{ID: new(fmt.Sprint(id, uses[id], "/"))}
		}
	}
}

// singleRun joins runs for a service that takes few and ignores suppressions.
// It has no category, which leaves that to whoever uploads it.
func singleRun(runs []*sarif.Run, subjects map[*sarif.Run]string) *sarif.Run {
	all, described := newRun(nil), map[string]bool{}
	var data []*sarif.PropertyBag
	for _, run := range runs {
		for _, rule := range run.Tool.Driver.Rules {
			if !described[*rule.ID] {
				described[*rule.ID] = true
				all.Tool.Driver.Rules = append(all.Tool.Driver.Rules, rule)
			}
		}
		for _, result := range run.Results {
			if len(result.Suppressions) > 0 {
				continue
			}
			if subject := subjects[run]; subject != "" {
				result.Message.Text = new(*message(subject).Text + ": " + *result.Message.Text)
			}
			result.Locations = result.Locations[:min(len(result.Locations), maxLocations)]
			all.Results = append(all.Results, result)
		}
		if run.Properties != nil {
			data = append(data, run.Properties)
		}
	}
	gravest := []string{sarif.LevelError, sarif.LevelWarning, sarif.LevelNote}
	slices.SortStableFunc(all.Results, func(a, b *sarif.Result) int {
		return slices.Index(gravest, a.Level) - slices.Index(gravest, b.Level)
	})
	all.Results = all.Results[:min(len(all.Results), maxResults)]
	return withData(all, data)
}
