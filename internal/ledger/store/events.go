package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
)

// EventType says what brought an event about.
type EventType string

// The types of event.
const (
	EventFirstSeen EventType = "first_seen" // a server's first probe
	EventProbed    EventType = "probed"     // a new release, new evidence or a new state
	EventOffered   EventType = "offered"    // the registry has another release for the name, or has withdrawn one
	EventDecided   EventType = "decided"    // a decision was made or revoked
	EventLapsed    EventType = "lapsed"     // a waiver ended
	EventRegraded  EventType = "regraded"   // the rules or the policy changed
)

// Event is news about one release. It is written with the result that it tells of.
type Event struct {
	// ID rises in the order that events were committed.
	ID   int64     `json:"id"`
	Type EventType `json:"type"`
	At   time.Time `json:"at"`
	// Alert marks the events that webhooks carry.
	Alert bool `json:"alert"`

	Server        string           `json:"server"`
	Version       string           `json:"version"`
	State         policies.State   `json:"state"`
	PreviousState policies.State   `json:"previous_state,omitempty"`
	Grade         *string          `json:"grade"`
	Score         *int             `json:"score"`
	Verdict       policies.Verdict `json:"verdict,omitempty"`
	// Allowed and Why are as they stood then. Events from before they were kept lack them.
	Allowed *bool `json:"allowed,omitempty"`
	Why     Why   `json:"why,omitzero"`
	// Summary may quote a server's text.
	Summary string `json:"summary,omitempty"`
	// Point is the evidence that gave the state.
	Point int64 `json:"point,omitempty"`
	// From and To are the points of the step that Verdict is about.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
}

// Why says why a release is allowed or is not.
type Why struct {
	Code string `json:"code"`
	// Message holds no word that a publisher chose, so a model may read it.
	Message string `json:"message"`
	// Decision is the approval or denial that the answer rests on, and Version the
	// release that was approved.
	Decision int64  `json:"decision,omitempty"`
	Version  string `json:"version,omitempty"`
}

func (e *Event) fields() []any { return []any{asJSON(e)} }

// AddEvent stores an event and sets its ID. It holds back other transactions'
// events until this one ends, so it should come last.
func (tx *Tx) AddEvent(ctx context.Context, e *Event) (err error) {
	if e.ID, err = tx.next(ctx, "event"); err == nil {
		_, err = tx.exec(ctx, insert("events", "id, server, alert, body"), e.ID, e.Server, e.Alert, asJSON(e))
	}
	return err
}

// Events returns up to limit events whose ID is above after, oldest first.
func (r Reader) Events(ctx context.Context, after int64, limit int) ([]Event, error) {
	return all[Event](ctx, r, `SELECT body FROM events WHERE id > $1 ORDER BY id LIMIT $2`, after, limit)
}

// LatestAlerts returns up to limit alerts, newest first, about one server or,
// if server is "", about any.
func (r Reader) LatestAlerts(ctx context.Context, server string, limit int) ([]Event, error) {
	return all[Event](
		ctx,
		r,
		`SELECT body FROM events WHERE alert AND $1 IN ('', server) ORDER BY id DESC LIMIT $2`,
		server,
		limit,
	)
}

// LastEvent returns the newest event's ID, or 0 if there is none.
func (r Reader) LastEvent(ctx context.Context) (int64, error) {
	return scalar[int64](ctx, r, `SELECT coalesce(max(id), 0) FROM events`)
}
