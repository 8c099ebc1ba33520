package view

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/policies/internal/safety"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const advisoryRules = "supply.malware supply.advisory"

// Quality is the result of the quality policy.
type Quality struct {
	// Score is the sum of the parts. Nothing else here counts towards it.
	Score int           `json:"score"`
	Parts []QualityPart `json:"parts"`
	// TrustTier is "verified_domain", "forge_identity" or "unverified".
	TrustTier string `json:"trust_tier"`
	// Safety says whether advisories are "known", "none_known" or "not_checked".
	Safety      string      `json:"safety"`
	Adoption    Adoption    `json:"adoption"`
	ToolQuality ToolQuality `json:"tool_quality"`
}

// QualityPart is one term of the score.
type QualityPart struct {
	ID     string  `json:"id"`
	Points float64 `json:"points"`
	Most   int     `json:"most"`
	Detail string  `json:"detail"`
}

// Adoption is how popular a server is. Stars is nil when no forge has answered.
type Adoption struct {
	Stars *int `json:"stars"`
}

// ToolQuality rates the tools' definitions. Score is nil when there are none.
type ToolQuality struct {
	Score *int        `json:"score"`
	Tools []ToolScore `json:"tools"`
}

// ToolScore rates one definition.
type ToolScore struct {
	Name  string `json:"name"`
	Score int    `json:"score"`
}

type qualitySettings struct {
	Activity []struct {
		Under  int `yaml:"under"`
		Points int `yaml:"points"`
	} `yaml:"activity"`
	Older             int `yaml:"older"`
	Unknown           int `yaml:"unknown"`
	DescriptionLength int `yaml:"description_length"`
	Completeness      struct {
		Description int `yaml:"description"`
		Working     int `yaml:"working"`
		Licence     int `yaml:"licence"`
		Source      int `yaml:"source"`
	} `yaml:"completeness"`
	Reviews   int `yaml:"reviews"`
	NoReviews int `yaml:"no_reviews"`
	Tool      struct {
		Description int `yaml:"description"`
		Typed       int `yaml:"typed"`
		Described   int `yaml:"described"`
		Required    int `yaml:"required"`
	} `yaml:"tool"`
	WorstTool int `yaml:"worst_tool"`
}

func (s qualitySettings) mostForActivity() int {
	most := max(s.Older, s.Unknown)
	for _, band := range s.Activity {
		most = max(most, band.Points)
	}
	return most
}

func (s qualitySettings) validate() error {
	c, t := s.Completeness, s.Tool
	rising, under := true, 0
	for _, band := range s.Activity {
		rising, under = rising && band.Under > under && band.Points >= 0, band.Under
	}
	total := s.mostForActivity() + c.Description + c.Working + c.Licence + c.Source + max(s.Reviews, s.NoReviews)
	return errors.Join(
		require(rising, "quality.activity: under must rise from above 0, and points not be negative"),
		require(
			within(0, 100, total, s.mostForActivity(), s.Older, s.Unknown,
				c.Description, c.Working, c.Licence, c.Source, s.Reviews, s.NoReviews),
			"quality: the points must not be negative, nor add up to more than 100",
		),
		require(
			within(0, 100, t.Description, t.Typed, t.Described, t.Required) &&
				t.Description+t.Typed+t.Described+t.Required == 100,
			"quality.tool: the points must not be negative, and must add up to 100",
		),
		require(within(1, 10000, s.DescriptionLength) && within(0, 100, s.WorstTool),
			"quality: description_length must be from 1 to 10000, and worst_tool from 0 to 100"),
	)
}

// Quality rates how far one can depend on the server.
func (in Input) Quality() *Quality {
	s := in.Settings.Quality
	q := &Quality{TrustTier: trustTier(in.Registry), Safety: in.safetyFlag(), ToolQuality: s.tools(in.Surface().Tools)}
	if forge := safety.RepositoryOf(in.Observation).Forge; forge != nil {
		q.Adoption.Stars = &forge.Stars
	}
	total := new(big.Rat)
	add := func(id string, points *big.Rat, most int, detail string) {
		total.Add(total, points)
		q.Parts = append(q.Parts, QualityPart{id, decimal(points), most, detail})
	}
	either := func(id string, has bool, most int, yes, no string) {
		if has {
			add(id, ratio(most, 1), most, yes)
		} else {
			add(id, new(big.Rat), most, no)
		}
	}

	points, detail := s.activity(safety.IdleDays(in.Observation))
	add("activity", ratio(points, 1), s.mostForActivity(), detail)
	described, linked := 0, in.Source.Retrieved() && !in.Source.Repository.Local
	if p := in.Package; p != nil {
		described, linked = length(p.Description), linked || p.Repository != ""
	}
	if e := in.Registry; e != nil {
		described, linked = max(described, length(e.Description)), linked || e.Repository != ""
	}
	c, licence, size := s.Completeness, safety.Licence(in.Observation), fmt.Sprint(described, " characters")
	either("description", described >= s.DescriptionLength, c.Description, size, size)
	either(
		"working",
		in.Complete() && in.Kind != observation.KindList,
		c.Working,
		"it listed its tools",
		"it was not seen to work",
	)
	either("licence", licence != "", c.Licence, licence, "none is named")
	either("source", linked, c.Source, "a repository is linked", "no repository is linked")
	worked, all := in.Record.Worked, in.Record.Worked+in.Record.Failed
	if all == 0 {
		add("reviews", ratio(s.NoReviews, 1), s.Reviews, "nobody has said whether it worked, which earns a neutral share")
	} else {
		add("reviews", ratio(s.Reviews*worked, all), s.Reviews, fmt.Sprintf("%d of %d say that it worked", worked, all))
	}
	q.Score = whole(total)
	return q
}

func length(text string) int { return utf8.RuneCountInString(strings.TrimSpace(text)) }

func (s qualitySettings) activity(days int, known bool) (points int, detail string) {
	if !known {
		return s.Unknown, "unknown"
	}
	detail = fmt.Sprint("days since the last push or release: ", days)
	for _, band := range s.Activity {
		if days < band.Under {
			return band.Points, detail
		}
	}
	return s.Older, detail
}

func trustTier(e *observation.RegistryEntry) string {
	switch {
	case e == nil || !e.Listed || strings.HasPrefix(e.Name, "io.modelcontextprotocol.anonymous"):
		return "unverified"
	case strings.HasPrefix(e.Name, "io.github."), strings.HasPrefix(e.Name, "io.gitlab."):
		return "forge_identity"
	}
	return "verified_domain"
}

func (in Input) safetyFlag() string {
	switch state, flaws := in.Outcomes.of(advisoryRules); {
	case len(flaws) > 0:
		return "known"
	case state == Pass:
		return "none_known"
	}
	return "not_checked"
}

func (s qualitySettings) tools(list observation.Items) ToolQuality {
	q := ToolQuality{Tools: []ToolScore{}}
	if !list.Known || len(list.All) == 0 {
		return q
	}
	sum, worst := new(big.Rat), ratio(100, 1)
	for _, tool := range list.All {
		score := s.tool(tool.Value)
		q.Tools = append(q.Tools, ToolScore{tool.Name, whole(score)})
		sum.Add(sum, score)
		if score.Cmp(worst) < 0 {
			worst = score
		}
	}
	sum.Mul(sum, ratio(100-s.WorstTool, 100*len(list.All)))
	q.Score = new(whole(sum.Add(sum, worst.Mul(worst, ratio(s.WorstTool, 100)))))
	return q
}

func (s qualitySettings) tool(tool observation.Value) *big.Rat {
	said := min(length(tool.Get("description").Str()), s.DescriptionLength)
	schema := tool.Get("inputSchema")
	parameters := schema.Get("properties").Members
	if len(parameters) == 0 {
		return ratio((100-s.Tool.Required)*said+s.Tool.Required*s.DescriptionLength, s.DescriptionLength)
	}
	points := 0
	for _, p := range parameters {
		if slices.ContainsFunc(
			[]string{"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"},
			func(key string) bool { return p.Value.Get(key).Exists() },
		) {
			points += s.Tool.Typed
		}
		if length(p.Value.Get("description").Str()) > 0 {
			points += s.Tool.Described
		}
		if schema.Get("required").Type == observation.Array {
			points += s.Tool.Required
		}
	}
	score := ratio(points, len(parameters))
	return score.Add(score, ratio(s.Tool.Description*said, s.DescriptionLength))
}
