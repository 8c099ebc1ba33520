package ledger

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Recorded is the outcome of filing an observation.
type Recorded struct {
	Judged
	// Answer is the release's, which other recipes and depths share in.
	Answer trust.Answer
	// News is set when it gave rise to an event.
	News bool
}

// Record files an observation in its server's history and judges it. If also is
// not nil it runs in the same transaction, and an error from it stores nothing.
func (l *Ledger) Record(
	ctx context.Context,
	o *observation.Observation,
	also func(*store.Tx, Recorded) error,
) (Recorded, error) {
	var result Recorded
	// A probe made after the clock was set back must not hide that it was.
	conditions, err := l.checkClock(ctx)
	if err != nil {
		return result, err
	}
	texts, err := l.store.PackTexts(ctx, o)
	if err != nil {
		return result, err
	}
	probe := &trust.Probe{Observation: o, Packages: Installed(o)}
	named := namedBy(o)
	asPackage := probe.AsPackage(named)
	err = l.write(ctx, change{
		kind: trust.EventProbed,
		add: func(d *draft) error {
			if err := d.noteMalware(ctx, o.Package, probe.Packages); err != nil {
				return err
			}
			target := named
			if asPackage != nil {
				p, err := d.observe(asPackage)
				if err != nil {
					return err
				}
				target.Point = p.Seq
			}
			p, err := d.observe(probe)
			if err != nil || target.Server == "" {
				return err
			}
			return d.NoteProbedName(p, target)
		},
		done: func(tx *store.Tx, d *draft) error {
			if err := tx.PutTexts(ctx, texts); err != nil {
				return err
			}
			h, err := d.History(o.Server)
			if err != nil {
				return err
			}
			result.Judged, err = judged(ctx, tx.Reader, h, trust.Ref{Point: d.causes[o.Server].Point})
			conditions.Now = l.Now()
			result.Answer, result.News = trust.Decide(h.Standing(o.Version), conditions), len(d.events) > 0
			if err != nil || also == nil {
				return err
			}
			return also(tx, result)
		},
	})
	if errors.Is(err, trust.ErrDamaged) {
		l.noteUnfiled(ctx, o, err)
	}
	return result, err
}

// observe adds a probe to its server's history, and notes it as the cause of that server's events.
func (d *draft) observe(probe *trust.Probe) (*trust.Point, error) {
	h, err := d.History(probe.Server)
	if err != nil {
		return nil, err
	}
	cause := trust.Cause{Type: trust.EventProbed, Probed: true}
	if len(h.Points) == 0 {
		cause.Type = trust.EventFirstSeen
	}
	p, err := h.Observe(probe)
	if err != nil {
		return nil, err
	}
	cause.Point, cause.New = p.Seq, p.Probes == 1
	d.causes[probe.Server] = cause
	return p, nil
}

// noteUnfiled stops earlier evidence from counting after a probe that could not be judged.
func (l *Ledger) noteUnfiled(ctx context.Context, o *observation.Observation, cause error) {
	err := l.note(ctx, o.Server, func(h *trust.History) {
		h.NoteTagIn(o)
		h.NoteImpossible(o.Version, cause.Error())
	})
	if err != nil {
		// The caller has the first error. If this fails too, the store takes no writes at all.
		_ = l.locked(ctx, func(tx *store.Tx) error { return tx.Invalidate(ctx, o.Server) })
	}
}

// note adds what a registry said of a server, or failed to.
func (l *Ledger) note(ctx context.Context, server string, add func(*trust.History)) error {
	return l.write(ctx, change{kind: trust.EventOffered, add: func(d *draft) error {
		h, err := d.History(server)
		if err != nil {
			return err
		}
		add(h)
		return nil
	}})
}

// Offered notes a registry's answer on a server, and says what the release that was asked about needs.
func (l *Ledger) Offered(ctx context.Context, server string, offer trust.Offer) (need trust.Need, err error) {
	err = l.note(ctx, server, func(h *trust.History) {
		h.NoteOffer(offer)
		need = h.NeedAfter(offer)
	})
	return need, err
}

// CouldNotProbe notes that a probe gave no result by our fault or a registry's.
func (l *Ledger) CouldNotProbe(ctx context.Context, ref trust.Ref, why string) error {
	return l.note(ctx, ref.Server, func(h *trust.History) { h.NoteFailure(ref.Version, why, max(l.OutageProbes, 1)) })
}

// CannotProbe notes that no probe of a release will succeed.
func (l *Ledger) CannotProbe(ctx context.Context, ref trust.Ref, why string) error {
	return l.note(ctx, ref.Server, func(h *trust.History) { h.NoteImpossible(ref.Version, why) })
}

// CannotRepeat notes that the daemon cannot make a release's last probe again.
func (l *Ledger) CannotRepeat(ctx context.Context, ref trust.Ref, why string) error {
	return l.note(ctx, ref.Server, func(h *trust.History) { h.NoteUnrepeatable(ref.Version, why) })
}

// namedBy returns the release that a probe started on its server's behalf, or the zero value.
func namedBy(o *observation.Observation) trust.Ref {
	// A Python package with others beside it is still that package.
	if alone, _, with := strings.Cut(o.Server, "+"); with && strings.HasPrefix(alone, "pypi:") {
		return trust.Ref{Server: alone, Version: o.Version}
	}
	isBundle := o.Package != nil && o.Package.Ecosystem == observation.MCPB
	if o.Registry == nil || o.Registry.Target == "" || isBundle {
		return trust.Ref{}
	}
	t, err := prober.ParseTarget(o.Registry.Target)
	if err != nil || t.Server() == o.Server {
		return trust.Ref{}
	}
	return trust.Ref{Server: t.Server(), Version: cmp.Or(o.Registry.TargetVersion, versionAskedFor(o), t.Version())}
}

// versionAskedFor finds an entry's release in evidence that does not state it: the question
// that its package's registry answered ends in the version, or an image's tag.
func versionAskedFor(o *observation.Observation) string {
	for _, a := range o.Answers {
		if o.Package == nil || a.Source != string(o.Package.Ecosystem) {
			continue
		}
		if t, err := prober.ParseTarget(a.Source + ":" + a.Query); err == nil && t.Kind() == prober.KindOCI {
			return cmp.Or(t.Version(), "latest")
		}
		if at := strings.LastIndex(a.Query, "@"); at > 0 {
			return a.Query[at+1:]
		}
	}
	return ""
}
