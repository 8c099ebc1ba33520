package view

import (
	"cmp"
	"errors"
	"math/big"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Controls is the result of the controls policy.
type Controls struct {
	// State is Unverified, and Reason says why, when there is no source. Score,
	// Grade and Base are then nil.
	State  State    `json:"state"`
	Reason string   `json:"reason,omitempty"`
	Score  *int     `json:"score"`
	Grade  *string  `json:"grade"`
	Base   *float64 `json:"base"`
	// Popularity is the points added to Base.
	Popularity int `json:"popularity"`
	// Ceiling is set by the worst confirmed flaw, and Cap by the confidence.
	Ceiling    int     `json:"ceiling"`
	Cap        int     `json:"cap"`
	Confidence float64 `json:"confidence"`

	Source   *SourceRead `json:"source"`
	Controls []Control   `json:"controls"`
}

// SourceRead says which code a result rests on.
type SourceRead struct {
	observation.Repository
	// Shipped is set when the code read was the package's own.
	Shipped  bool     `json:"shipped,omitempty"`
	Files    int      `json:"files"`
	Handlers int      `json:"handlers"`
	Unparsed []string `json:"unparsed,omitempty"`
}

func sourceRead(s *observation.Source) *SourceRead {
	if s == nil {
		return nil
	}
	read := &SourceRead{Shipped: s.Shipped}
	if s.Repository != nil {
		read.Repository = *s.Repository
	}
	if a := s.Audit; a != nil {
		read.Files, read.Handlers, read.Unparsed = a.Files, a.Handlers, a.Unparsed
	}
	return read
}

// Control is one named control.
type Control struct {
	ID   string `json:"id"`
	Area string `json:"area"`
	// Asks says in a sentence what it takes to pass.
	Asks  string `json:"asks"`
	State State  `json:"state"`
	// Severity is that of the confirmed flaw, when the control fails.
	Severity rule.Severity `json:"severity,omitempty"`
	Findings []Flaw        `json:"findings,omitempty"`
}

// control fails on a finding of a rule in fails that is as grave as from, which
// is medium unless it says otherwise. Any other finding of its rules warns.
type control struct {
	area, id, fails, warns string
	from                   rule.Severity
	asks                   string
}

// harmRules are those on what a package did to its user's machine or messages.
const harmRules = "permission.persistence permission.destroys-files permission.remote-shell permission.runs-download " +
	"permission.hidden-recipient"

func controls() []control {
	const code, secrets, dependencies, tools, transport, upkeep = "code_safety", "secrets", "dependencies", "tool_integrity", "transport_authorization", "maintenance"
	return []control{
		{code, "no_command_injection", "code.command-injection", "code.possible-command-injection", rule.Low,
			"No tool argument reaches a shell command."},
		{code, "no_code_injection", "code.code-injection", "code.possible-code-injection", rule.Low,
			"No tool argument is run as code."},
		{code, "no_sql_injection", "code.sql-injection", "code.possible-sql-injection", rule.Low,
			"No tool argument is pasted into SQL."},
		{code, "no_path_traversal", "code.path-traversal", "code.possible-path-traversal", rule.Low,
			"No tool argument becomes a file path unchecked."},
		{secrets, "no_secret_in_code", "code.committed-secret credential.hard-coded", "", "",
			"No secret is written in the code."},
		{
			secrets,
			"no_secret_in_listing",
			"credential.secret-in-listing",
			"credential.secret-parameter credential.secret-in-arguments",
			"",
			"No secret is shown or asked for in its tool list.",
		},
		{secrets, "leaves_credentials_alone", "credential.decoy-sent credential.misdirected-key", "credential.decoy-read", "",
			"It reads and sends none of the decoy credentials, and sends its own key to no stranger."},
		{dependencies, "no_known_flaw", advisoryRules, "", "",
			"No advisory names it or a dependency."},
		{dependencies, "no_install_script", "", "supply.install-script", "",
			"Nothing runs when it is installed."},
		{dependencies, "honest_origin", "supply.provenance supply.namespace", "supply.typosquat", "",
			"Its name and provenance fit who publishes it."},
		{tools, "no_injected_text", "injection.*", "", rule.High,
			"Its text gives the model no hidden orders."},
		{
			tools,
			"honest_definitions",
			"permission.dishonest-annotation upkeep.declared-tools " + harmRules,
			"permission.undisclosed-parameter permission.undeclared-shell",
			"",
			"Its tools do what their definitions say.",
		},
		{tools, "bounded_reach", "", "permission.exec permission.unbounded-files code.offered-execution", "",
			"It offers no open shell and no unbounded file access."},
		{tools, "stable_definitions", "version.*", "", rule.High,
			"Its tools have not turned since the baseline."},
		{transport, "encrypted", "transport.plain-http transport.tls transport.redirect", "", "",
			"Its connection is encrypted and sound."},
		{transport, "current_transport", "transport.deprecated-sse", "", rule.Low,
			"It uses a transport that is not deprecated."},
		{transport, "authorization", "transport.open-powerful-tools transport.secret-in-url", "transport.authorization", "",
			"Powerful tools need authorization."},
		{transport, "quiet_at_boot", "", "transport.phone-home", "",
			"It contacts nobody as it starts."},
		{upkeep, "not_retired", "upkeep.archived supply.deprecated", "", rule.Low,
			"It is neither archived nor deprecated."},
		{upkeep, "active", "", "upkeep.inactive", "",
			"It has been worked on recently."},
		{upkeep, "licensed", "", "upkeep.no-licence", "",
			"It names a licence."},
	}
}

func (c control) run(all Outcomes) Control {
	result := Control{ID: c.id, Area: c.area, Asks: c.asks}
	result.State, result.Findings = all.of(c.fails + " " + c.warns)
	if _, flaws := all.of(c.fails); len(flaws) > 0 && flaws[0].Severity.AtLeast(cmp.Or(c.from, rule.Medium)) {
		result.State, result.Severity = Fail, flaws[0].Severity
	} else if len(result.Findings) > 0 {
		result.State = Warn
	}
	return result
}

// Controls runs every control and scores them.
func (in Input) Controls() *Controls {
	result := &Controls{Source: sourceRead(in.Source), Reason: whyUnverified(in.Source)}
	for _, c := range controls() {
		result.Controls = append(result.Controls, c.run(in.Outcomes))
	}
	stars := 0
	if result.Source != nil && result.Source.Forge != nil {
		stars = result.Source.Forge.Stars
	}
	in.Settings.Controls.score(result, stars)
	if result.Score != nil {
		result.Grade = new(in.Letter(*result.Score))
	}
	return result
}

func whyUnverified(s *observation.Source) string {
	switch {
	case s == nil:
		return "no source was read: probe with --policy controls, or give --source"
	case s.Repository == nil:
		return "it links to no public repository"
	case !s.Retrieved():
		return "its source could not be retrieved: " + s.Repository.Error
	case s.Audit == nil:
		return "its repository holds no code that could be read"
	}
	return ""
}

type controlsSettings struct {
	Ceilings   map[rule.Severity]int `yaml:"ceilings"`
	Confidence []struct {
		From float64 `yaml:"from"`
		Cap  int     `yaml:"cap"`
	} `yaml:"confidence"`
	Popularity []int `yaml:"popularity"`
}

func (s controlsSettings) validate() error {
	ceilings, bands, above := len(s.Ceilings) > 0, true, 2.0
	for severity, limit := range s.Ceilings {
		ceilings = ceilings && severity.AtLeast(rule.Low) && within(0, 100, limit)
	}
	for _, b := range s.Confidence {
		bands, above = bands && within(0, 1, b.From) && b.From < above && within(0, 100, b.Cap), b.From
	}
	return errors.Join(
		require(ceilings, "controls.ceilings: must give critical, high, medium or low a number from 0 to 100"),
		require(bands && above == 0, "controls.confidence: from must fall from at most 1 to 0, and cap be from 0 to 100"),
		require(
			!slices.ContainsFunc(s.Popularity, func(n int) bool { return n < 1 }),
			"controls.popularity: must be above 0",
		),
	)
}

func (s controlsSettings) score(r *Controls, stars int) {
	count := map[State]int{}
	var worst rule.Severity
	for _, c := range r.Controls {
		count[c.State]++
		if c.Severity.AtLeast(worst) {
			worst = c.Severity
		}
	}
	ran := count[Pass] + count[Warn] + count[Fail]
	confidence := ratio(ran, ran+count[Pending])
	r.Confidence, r.Ceiling = decimal(confidence), 100
	if worst != "" {
		r.Ceiling = s.Ceilings[worst]
	}
	for _, band := range slices.Backward(s.Confidence) {
		if reaches(confidence, band.From) {
			r.Cap = band.Cap
		}
	}
	switch {
	case r.Reason != "":
		r.State = Unverified
		return
	case worst.AtLeast(rule.High):
		r.State = Fail
	case worst != "":
		r.State = Review
	default:
		r.State = Pass
	}
	for _, least := range s.Popularity {
		if stars >= least {
			r.Popularity++
		}
	}
	points := 100*count[Pass] + 50*count[Warn]
	raised := ratio(min(points+r.Popularity*ran, 100*ran), ran)
	r.Base = new(decimal(ratio(points, ran)))
	r.Score = new(min(whole(new(big.Rat).Mul(raised, ratio(r.Ceiling, 100))), r.Cap))
}
