package phrase

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies"
)

// ViewSummary is any policy's result in one shape, for people. Its text may be hostile.
type ViewSummary struct {
	Title, Headline string
	// Asks says what the policy asks, and how its result arises.
	Asks string
	// Notes stand under the headline.
	Notes []string
	Rows  []ViewRow
}

// ViewRow is a control, dimension, part or axis.
type ViewRow struct {
	// State is a state's id, such as "not_applicable", or else a figure.
	Name, State, Detail string
	// Asks says what a control wants, for when there is no detail.
	Asks string
}

// ViewSummaries returns the views that a report holds.
func ViewSummaries(r *policies.Report) []ViewSummary {
	v := r.Views
	if v == nil {
		return nil
	}
	var all []ViewSummary
	if v.Controls != nil {
		all = append(all, controlsSummary(v.Controls))
	}
	if v.Coverage != nil {
		all = append(all, coverageSummary(v.Coverage))
	}
	if v.Quality != nil {
		all = append(all, qualitySummary(v.Quality))
	}
	if v.Scorecard != nil {
		all = append(all, ScorecardSummary(v.Scorecard))
	}
	return all
}

func controlsSummary(c *policies.Controls) ViewSummary {
	s := ViewSummary{
		Title: "Controls", Headline: string(c.State) + ": " + c.Reason,
		Asks: "Is its source code safe? The base is the share of controls that pass, with a warning counting half. " +
			"The worst confirmed flaw scales it down, and so does a low share of controls that could run.",
	}
	if c.Score != nil {
		s.Headline = fmt.Sprintf("%s, %s %d/100, confidence %s", c.State, *c.Grade, *c.Score, Percent(c.Confidence))
		sum := fmt.Sprintf("base %.4g", *c.Base)
		if c.Popularity > 0 {
			sum += fmt.Sprintf(", plus %d for popularity", c.Popularity)
		}
		if c.Ceiling < 100 {
			sum += fmt.Sprintf(", × %[1]d ÷ 100 because a confirmed flaw sets a ceiling of %[1]d", c.Ceiling)
		}
		if c.Cap < 100 {
			sum += fmt.Sprintf(", at most %d at this confidence", c.Cap)
		}
		s.Notes = append(s.Notes, sum)
	}
	if read := c.Source; read != nil && read.Files > 0 {
		what := strings.TrimSpace(Name(read.Address, fmt.Sprintf("%.12s", read.Commit)) + " " + read.Directory)
		if read.Shipped {
			what = "the package as shipped"
		}
		files, handlers := Count(read.Files, "file"), Count(read.Handlers, "tool handler")
		note := fmt.Sprintf("read %s of %s, with %s; %d unread", files, what, handlers, len(read.Unparsed))
		s.Notes = append(s.Notes, note)
	}
	for _, control := range c.Controls {
		row := ViewRow{Name: Words(control.ID), State: string(control.State), Asks: control.Asks}
		if string(control.State) != string(policies.Pass) {
			row.Asks = "To pass: " + row.Asks
		}
		if len(control.Findings) > 0 {
			f := control.Findings[0]
			row.Detail = cited(f.Message, f.Evidence) + " [" + f.ID + "]"
			if more := len(control.Findings) - 1; more > 0 {
				row.Detail += fmt.Sprintf(" and %d more", more)
			}
		}
		s.Rows = append(s.Rows, row)
	}
	return s
}

func cited(text string, evidence []policies.Evidence) string {
	if len(evidence) == 0 {
		return text
	}
	return text + " (" + evidence[0].Location + ")"
}

func coverageSummary(c *policies.Coverage) ViewSummary {
	s := ViewSummary{
		Title:    "Coverage",
		Headline: c.Headline,
		Asks:     "How much is known about it, and from whom? There is no number: the headline is the worst of the dimensions that could be assessed.",
	}
	for _, r := range c.Retractions {
		s.Notes = append(s.Notes, fmt.Sprintf("%s retracted the answer of %s: %s", r.By, r.Source, r.Text))
	}
	for _, d := range c.Dimensions {
		var sources []string
		for _, c := range d.Sources {
			if c.AsOf != nil {
				c.Source += " " + Moment(*c.AsOf)
			}
			sources = append(sources, c.Source)
		}
		if len(sources) > 0 {
			d.Detail += " (" + strings.Join(sources, ", ") + ")"
		}
		s.Rows = append(s.Rows, ViewRow{Name: Words(d.ID), State: string(d.State), Detail: d.Detail})
	}
	return s
}

// trustTiers says what each tier means, and how a publisher reaches the next.
var trustTiers = map[string]string{
	"verified_domain": "The trust tier is the highest: the MCP registry checked that its publisher controls the domain in its name.",
	"forge_identity": "The trust tier says that the MCP registry checked its publisher's GitHub or GitLab account. " +
		"Publishing under a domain of their own would raise it.",
	"unverified": "The trust tier says that the MCP registry has not checked who publishes it. " +
		"If it is listed there, probe it by its registry: name.",
}

func qualitySummary(q *policies.Quality) ViewSummary {
	s := ViewSummary{
		Title:    "Quality",
		Headline: fmt.Sprintf("%d/100, trust tier: %s, advisories: %s", q.Score, Words(q.TrustTier), Words(q.Safety)),
	}
	s.Asks = "How far can you depend on it? The number is the sum of the points below, for recent activity, completeness and your team's reviews."
	s.Notes = append(s.Notes, trustTiers[q.TrustTier])
	if stars := q.Adoption.Stars; stars != nil {
		s.Notes = append(s.Notes, Count(*stars, "star")+", which do not count")
	}
	for _, p := range q.Parts {
		s.Rows = append(s.Rows, ViewRow{Name: p.ID, State: fmt.Sprintf("%.3g/%d", p.Points, p.Most), Detail: p.Detail})
	}
	if t := q.ToolQuality; t.Score != nil {
		worst := t.Tools[0]
		for _, tool := range t.Tools {
			if tool.Score < worst.Score {
				worst = tool
			}
		}
		detail := fmt.Sprintf("how well its tools are described and typed, which is not part of the sum; "+
			"the weakest is %s, at %d", worst.Name, worst.Score)
		s.Rows = append(s.Rows, ViewRow{Name: "tool definitions", State: strconv.Itoa(*t.Score) + "/100", Detail: detail})
	}
	return s
}

// scorecardStage says why a scorecard is not public, and what the next step is.
func scorecardStage(c *policies.Scorecard) string {
	switch {
	case c.Status == policies.PrivateScorecard:
		return "It has an exploitable flaw, so pages and the API withhold its letter and axes until the maintainer has been told. " +
			"The controls policy shows the flaw. Report it, and then record that with `mcpsonde scorecard disclose`."
	case c.Filing == nil:
		return "A draft is not public. `mcpsonde scorecard` on its repository files one, which starts the maintainer's time to respond."
	case c.Filing.Publication == nil:
		return "A draft is not public. Once the maintainer's time to respond is over, `mcpsonde scorecard publish` makes it so."
	default:
		return ""
	}
}

// ScorecardSummary returns a scorecard in the shape that the other views have.
func ScorecardSummary(c *policies.Scorecard) ViewSummary {
	s := ViewSummary{Title: "Scorecard", Headline: "no letter while an axis is pending"}
	s.Asks = "Does its source follow the MCP specification? Six axes pass, fail or partly pass, and the letter follows from how many fail and whether one is about security."
	if c.Grade != nil {
		s.Headline = "grade " + *c.Grade
	} else if len(c.Axes) == 0 {
		s.Headline = "withheld"
	}
	s.Headline += ", " + string(c.Status)
	if stage := scorecardStage(c); stage != "" {
		s.Notes = append(s.Notes, stage)
	}
	if c.Source != nil && c.Source.Address != "" {
		s.Notes = append(s.Notes, Name(c.Source.Address, c.Commit)+", rubric "+c.Rubric)
	}
	if f := c.Filing; f != nil {
		if f.Publication == nil {
			s.Notes = append(s.Notes, "open for a response until "+Moment(c.RespondBy))
		}
		note := func(verb string, said *policies.Statement) {
			if said != nil {
				s.Notes = append(s.Notes, fmt.Sprintf("%s by %s on %s: %s", verb, said.By, Moment(said.At), said.Text))
			}
		}
		note("disclosed", f.Disclosure)
		note("answered", f.Response)
		note("published", f.Publication)
	}
	for _, a := range c.Axes {
		s.Rows = append(s.Rows, ViewRow{Name: Words(a.ID), State: string(a.State), Detail: cited(a.Detail, a.Evidence)})
	}
	return s
}
