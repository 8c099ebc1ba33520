package ledger

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// mostReported bounds how many of one server's definitions can wait for a person.
const mostReported = 500

// FileReport puts what a guard withheld in the review queue, and returns each
// definition's digest. It changes no state. The digests are worked out here, so
// that an approval is of the very text that the reviewer read.
func (l *Ledger) FileReport(ctx context.Context, r permit.Report, token string) ([]string, error) {
	if strings.ContainsRune(r.Version, 0) {
		return nil, trust.Refuse(trust.Invalid, "a version must be text")
	}
	release, err := l.Status(ctx, r.Server, r.Version)
	if err != nil {
		return nil, err
	}
	if release.Point == 0 {
		return nil, trust.NeverProbed(trust.Ref{Server: r.Server, Version: r.Version})
	}
	var digests []string
	for _, o := range r.Withheld {
		text := o.Definition.String()
		if _, err := observation.ParseValue([]byte(text), permit.MostDepth); err != nil || permit.Noun(o.List) == "" ||
			max(len(text), len(o.Name)) > permit.MostDefinition {
			return nil, trust.Refuse(
				trust.Invalid,
				"a definition must be of a known list, at most %d KiB long and %d levels deep",
				permit.MostDefinition>>10,
				permit.MostDepth,
			)
		}
		digests = append(digests, policies.DefinitionDigest(o.List, o.Name, o.Definition))
	}
	now := l.Now().UTC().Truncate(time.Second)
	return digests, l.store.Update(ctx, func(tx *store.Tx) error {
		before, err := tx.CountWaitingReports(ctx, r.Server)
		if err != nil {
			return err
		}
		for i, o := range r.Withheld {
			o.Rule, o.Message = visible.Cut(o.Rule, 100), visible.Cut(o.Message, 500)
			err := tx.PutReported(ctx, &store.Reported{
				Server: r.Server, Digest: digests[i], Version: release.Version, Objection: o,
				Token: token, FirstAt: now, LastAt: now, Times: 1,
			})
			if err != nil {
				return err
			}
		}
		after, err := tx.CountWaitingReports(ctx, r.Server)
		if err == nil && after > max(before, mostReported) {
			return trust.Refuse(trust.Invalid, "at most %d definitions of a server can wait for a decision", mostReported)
		}
		return err
	})
}

// reported finds a definition by its digest, or a long enough start of it.
func (l *Ledger) reported(ctx context.Context, server, digest string) (r store.Reported, found bool, err error) {
	known, err := l.store.ReportedDigests(ctx, server)
	i := slices.IndexFunc(known, func(whole string) bool { return trust.NamesDigest(digest, whole) })
	if err != nil || i < 0 {
		return r, false, err
	}
	r, err = l.store.Reported(ctx, server, known[i])
	return r, err == nil, err
}

// approveDefinition lets guards pass one definition, in any release of its server.
func (l *Ledger) approveDefinition(ctx context.Context, r store.Reported, sig trust.Signature) (Decided, error) {
	return l.decide(ctx, r.Server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		about := permit.Noun(r.List) + " " + visible.Cut(r.Name, 200)
		return h.Sign(trust.Decision{Kind: trust.Approval, Subject: r.Digest, Version: r.Version, About: about}, sig), nil
	})
}

// Dismiss takes a reported definition off the queue. Guards go on withholding it.
func (l *Ledger) Dismiss(ctx context.Context, server, digest string) error {
	r, found, err := l.reported(ctx, server, digest)
	if err != nil {
		return err
	} else if !found {
		return trust.Refuse(
			trust.Unknown,
			"no guard has reported %.100q of %s; `mcpsonde reports` lists what they have",
			digest,
			server,
		)
	}
	return l.store.Update(ctx, func(tx *store.Tx) error { return tx.Dismiss(ctx, server, r.Digest) })
}
