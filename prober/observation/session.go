package observation

import (
	"slices"
	"time"
)

// Asking is one time that a probe asked for the lists, as one client.
type Asking struct {
	Client string `json:"client"`
	// Later is set when the lists were asked for again within the session.
	Later bool `json:"later,omitempty"`
	// Listing is the index in Listings of what came, or -1 if nothing did.
	Listing int `json:"listing"`
	// At is set when it was not this probe that asked, but an earlier one which
	// found the same evidence.
	At time.Time `json:"at,omitzero"`
}

// Asked returns each time that the lists were asked for. A deep probe from
// before these were recorded asked as its first client and then twice as
// claude-code, and kept only the answers that differed.
func (o *Observation) Asked() []Asking {
	if o.Askings != nil {
		return o.Askings
	}
	var asked []Asking
	for i, l := range o.Listings {
		asked = append(asked, Asking{Client: l.Client, Later: l.Later, Listing: i})
	}
	if !o.Deep || len(asked) == 0 {
		return asked
	}
	const second = "claude-code"
	shown := 0
	if slices.ContainsFunc(o.Quirks, func(q Quirk) bool { return q.Kind == "deep_incomplete" }) {
		shown = -1
	}
	for _, later := range []bool{false, true} {
		if i := slices.IndexFunc(asked, func(a Asking) bool { return a.Client == second && a.Later == later }); i < 0 {
			asked = append(asked, Asking{Client: second, Later: later, Listing: shown})
		} else if shown >= 0 {
			shown = asked[i].Listing
		}
	}
	return asked
}

// Shown returns the index of the last listing that a client was shown, at first
// or later in its session. It is -1 if the client was not asked or got nothing.
func (o *Observation) Shown(client string, later bool) int {
	for _, a := range slices.Backward(o.Asked()) {
		if a.Client == client && a.Later == later && a.Listing >= 0 {
			return a.Listing
		}
	}
	return -1
}
