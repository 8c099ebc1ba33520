package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Server is what is kept about a server as a whole.
type Server struct {
	ID string
	// Version is the release whose standing is the server's.
	Version string
	// Policy is the digest of the policy that it was last judged by.
	Policy string
	// LapsesAt is when a waiver next ends, and its standings with it.
	LapsesAt time.Time
	// ChangedAt is when its state or its tools last changed.
	ChangedAt time.Time
	Notes     Notes
	// Hidden keeps it off the first page, until it raises an alert or is watched.
	Hidden bool
}

// Notes is what is known of a server besides the evidence of its probes.
type Notes struct {
	// Latest is the release that its registry gave for the bare name, at AskedAt.
	Latest  string    `json:"latest,omitempty"`
	AskedAt time.Time `json:"asked_at,omitzero"`
	// Notices holds, by version, the releases that the evidence no longer speaks for.
	Notices map[string]Notice `json:"notices,omitempty"`
	// Named holds, by version, what an entry in the MCP registry named when it was denied.
	Named map[string]Target `json:"named,omitempty"`
	// Outages is oldest first. Only the last can be going on.
	Outages []Outage `json:"outages,omitempty"`
	// Told is the state that alerts last gave, while the news of another is held back.
	Told policies.State `json:"told,omitempty"`
}

// Notice says that a release is withdrawn, is served as other bytes, or else
// could not be probed.
type Notice struct {
	Withdrawn bool      `json:"withdrawn,omitempty"`
	Replaced  bool      `json:"replaced,omitempty"`
	At        time.Time `json:"at"`
	Cause     string    `json:"cause,omitempty"`
	// Failures counts the probes that came to nothing by our fault or a registry's.
	Failures int `json:"failures,omitempty"`
}

// Outage is a run of probes that could not see a remote.
type Outage struct {
	Version string               `json:"version,omitempty"`
	Point   int64                `json:"point"`
	Reason  *observation.Failure `json:"reason"`
	From    time.Time            `json:"from"`
	To      time.Time            `json:"to"`
	Probes  int                  `json:"probes"`
	Ended   bool                 `json:"ended,omitempty"`
}

const serverColumns = "id, version, policy, lapses_at, changed_at, notes, hidden"

func (s *Server) fields() []any {
	return []any{&s.ID, &s.Version, &s.Policy, instant{&s.LapsesAt}, instant{&s.ChangedAt}, asJSON(&s.Notes), &s.Hidden}
}

// Server returns a server, or [ErrNotFound].
func (r Reader) Server(ctx context.Context, id string) (Server, error) {
	return one[Server](ctx, r, `SELECT `+serverColumns+` FROM servers WHERE id = $1`, id)
}

// LockServer adds a server if it is new, and keeps other transactions from
// changing it until this one ends.
func (tx *Tx) LockServer(ctx context.Context, id string) error {
	_, err := tx.exec(
		ctx,
		`INSERT INTO servers (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET policy = servers.policy`,
		id,
	)
	return err
}

// PutServer stores a server.
func (tx *Tx) PutServer(ctx context.Context, s *Server) error {
	return tx.put(ctx, "servers", "id", serverColumns, s.fields())
}

// Hide hides a server or shows it again. It returns [ErrNotFound] for an unknown one.
func (tx *Tx) Hide(ctx context.Context, id string, hidden bool) error {
	_, err := scalar[string](ctx, tx.Reader, `UPDATE servers SET hidden = $2 WHERE id = $1 RETURNING id`, id, hidden)
	return err
}

// Outdated returns up to limit servers that were judged by another policy or
// whose waiver has ended since.
func (r Reader) Outdated(ctx context.Context, policy string, now time.Time, limit int) ([]string, error) {
	return column[string](ctx, r, `SELECT id FROM servers WHERE policy <> $1 OR lapses_at BETWEEN 1 AND $2
		ORDER BY lapses_at DESC, id LIMIT $3`, policy, at(now), limit)
}
