package ledger

import (
	"context"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Hide keeps a server that is not watched off the first page, until its answer raises an alert. A guard
// that is refused it afterwards puts it back in the queue.
func (l *Ledger) Hide(ctx context.Context, server string, sig trust.Signature) (Decided, error) {
	return l.decide(ctx, server, sig, func(h *trust.History, r store.Reader) (trust.Decision, error) {
		if len(h.Standings()) == 0 {
			return trust.Decision{}, trust.NeverProbed(trust.Ref{Server: server})
		}
		watches, err := r.WatchesOf(ctx, server)
		if err != nil {
			return trust.Decision{}, err
		}
		if len(watches) > 0 {
			return trust.Decision{}, trust.Refuse(trust.Invalid,
				"%s is watched, so it cannot be hidden: stop watching it first", server)
		}
		if inForce, found, err := l.hidingInForce(ctx, r, h); err != nil || found {
			return inForce, err
		}
		return h.Sign(trust.Decision{Kind: trust.Hiding, Subject: server}, sig), nil
	})
}

// hidingInForce returns the decision that hides a server, if hiding it again would change nothing.
func (l *Ledger) hidingInForce(ctx context.Context, r store.Reader, h *trust.History) (trust.Decision, bool, error) {
	row, err := r.Server(ctx, h.Server)
	if err != nil || !row.Hidden {
		return trust.Decision{}, false, err
	}
	asked, err := l.refusals(ctx, r, h.Server)
	if err != nil || slices.ContainsFunc(asked, func(r refusal) bool { return r.open }) {
		return trust.Decision{}, false, err
	}
	for _, d := range slices.Backward(h.Decisions) {
		if d.Kind == trust.Hiding && d.Server == h.Server && d.Revoked == nil {
			return d, true, nil
		}
	}
	return trust.Decision{}, false, nil
}

// Unhide shows a server again, and revokes the decision that hid it.
func (l *Ledger) Unhide(ctx context.Context, server string, sig trust.Signature) error {
	hidings, err := l.Decisions(ctx, trust.Hiding, server, 0, allDecisions)
	if err != nil {
		return err
	}
	if n := len(hidings); n > 0 && hidings[n-1].Revoked == nil {
		_, err = l.Revoke(ctx, hidings[n-1].ID, sig)
		return err
	}
	// Releases before 0.3.0 hid a server without a decision.
	return l.locked(ctx, func(tx *store.Tx) error { return tx.Hide(ctx, server, false) })
}
