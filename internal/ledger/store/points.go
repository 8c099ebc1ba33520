package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Point is one distinct piece of evidence in a server's history. A probe that
// finds the same again replaces its observation and moves LastSeen.
type Point struct {
	Server string
	// Seq numbers a server's points from 1 as they first appear. Touched orders
	// them by their latest probe.
	Seq, Touched int64

	Version     string
	Ecosystem   observation.Ecosystem
	PublishedAt time.Time
	Integrity   string
	// Recipe is the recipe's key.
	Recipe                 string
	Deep, Complete         bool
	Digest, ManifestDigest string
	FirstSeen, LastSeen    time.Time
	Probes                 int64

	Judgement Judgement
}

// Judgement is the kept result of judging a point. It can always be redone.
type Judgement struct {
	// TraceInputs, StepInputs and Inputs name all that the trace, the step and the
	// rest depended on, so that only what is out of date is judged again.
	TraceInputs string `json:"trace_inputs,omitempty"`
	StepInputs  string `json:"step_inputs,omitempty"`
	Inputs      string `json:"inputs"`

	Trace policies.Trace `json:"trace,omitzero"`
	Facts Facts          `json:"facts,omitzero"`

	// Previous is the point that the step comes from, and 0 if there is none.
	Previous int64            `json:"previous,omitempty"`
	Verdict  policies.Verdict `json:"verdict,omitempty"`
	Summary  string           `json:"summary,omitempty"`

	State  policies.State       `json:"state"`
	Reason *observation.Failure `json:"reason,omitempty"`
	Score  *int                 `json:"score,omitempty"`
	Grade  *string              `json:"grade,omitempty"`
	// Findings holds every finding's id, and Flags those that approval clears.
	Findings []string `json:"findings,omitempty"`
	Flags    []string `json:"flags,omitempty"`
	Approved bool     `json:"approved,omitempty"`
	// Counting holds the ids of the findings that keep it from passing, and
	// Headline the message of the gravest.
	Counting []string `json:"counting,omitempty"`
	Headline string   `json:"headline,omitempty"`
	// Open holds the steps, its own among them, that still have findings here.
	Open []OpenStep `json:"open,omitempty"`
}

// Facts is what the ledger needs of an observation without loading it.
type Facts struct {
	// Size is that of the listings, in bytes.
	Size   int    `json:"size,omitempty"`
	Target Target `json:"target,omitzero"`
	// Publisher is "", and Attested nil, where the registry does not say.
	Publisher string `json:"publisher,omitempty"`
	Attested  *bool  `json:"attested,omitempty"`
	// PackagedAt is when the package was published, which an entry that names it may precede.
	PackagedAt time.Time `json:"packaged_at,omitzero"`
}

// Target is the package or remote that a name in the MCP registry resolves to.
type Target struct {
	Server  string `json:"server"`
	Version string `json:"version,omitempty"`
}

// OpenStep is a flagged step between two points that nobody has approved.
type OpenStep struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Worst is the gravest of its findings that are not waived, if there is one.
	Worst policies.Severity `json:"worst,omitempty"`
	// Gone names its flags that have been seen to be gone.
	Gone string `json:"gone,omitempty"`
}

const pointColumns = "server, seq, touched, version, ecosystem, published_at, integrity, recipe, deep, complete, digest, manifest_digest, first_seen, last_seen, probes, judgement"

func (p *Point) fields() []any {
	return []any{
		&p.Server,
		&p.Seq,
		&p.Touched,
		&p.Version,
		&p.Ecosystem,
		instant{&p.PublishedAt},
		&p.Integrity,
		&p.Recipe,
		&p.Deep,
		&p.Complete,
		&p.Digest,
		&p.ManifestDigest,
		instant{&p.FirstSeen},
		instant{&p.LastSeen},
		&p.Probes,
		asJSON(&p.Judgement),
	}
}

// Points returns a server's points in the order that they first appeared.
func (r Reader) Points(ctx context.Context, server string) ([]Point, error) {
	return all[Point](ctx, r, `SELECT `+pointColumns+` FROM points WHERE server = $1 ORDER BY seq`, server)
}

// LastComplete returns the most recently probed point that has a tool list and
// the given recipe key, or [ErrNotFound].
func (r Reader) LastComplete(ctx context.Context, server, recipe string) (Point, error) {
	return one[Point](
		ctx,
		r,
		`SELECT `+pointColumns+` FROM points WHERE server = $1 AND recipe = $2 AND complete ORDER BY touched DESC LIMIT 1`,
		server,
		recipe,
	)
}

// PutPoint stores a point, but not its observation.
func (tx *Tx) PutPoint(ctx context.Context, p *Point) error {
	return tx.put(ctx, "points", "server, seq", pointColumns, p.fields())
}
