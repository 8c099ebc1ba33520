package trust_test

import (
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestRule1EvidenceBelongsToTheBytes(t *testing.T) {
	forEachSeed(t, func(w *world) {
		w.trusted(app, honest, "")
		for range 3 {
			r := w.publish(app, w.newVersion(false), pick(w, honest, mails, hasShell), "")
			var named trust.Ref
			probes := []func(){func() { w.probe(r, false) }, func() { named = w.probeEntry(r, false) }}
			w.random.Shuffle(len(probes), func(i, j int) { probes[i], probes[j] = probes[j], probes[i] })
			probes[0]()
			probes[1]()
			own := w.answer(r.Ref)
			if got := w.want(named, own.Allowed); got.State != own.State {
				w.t.Errorf("the entry is %s, and its package %s", got.State, own.State)
			}
			// A decision under either name is one on the package.
			w.approve(pick(w, named, r.Ref))
			w.want(named, true)
			w.want(r.Ref, true)
		}

		stranger := w.publish(other, "1.0.0", honest, "")
		w.want(w.probeEntry(stranger, false), !w.RequireApproval, trust.WhyPass, trust.WhyNeedsApproval)

		thief := w.publish(app, w.newVersion(false), honest, "")
		named := w.probeEntry(thief, true)
		w.probe(thief, false)
		w.want(named, false, trust.WhyFail)
		w.want(thief.Ref, false, trust.WhyFail)
	})
}

func TestRule2ANewReleaseIsComparedWhateverItsNumber(t *testing.T) {
	forEachSeed(t, func(w *world) {
		approved := w.trusted(app, honest, "")
		turned := w.publish(app, w.newVersion(pick(w, true, true, false)), pick(w, mails, hasShell, poisoned), "")
		if alerts := w.alertsDuring(func() { w.probe(turned, false) }); len(alerts) != 1 {
			w.t.Errorf("the alerts are %+v", alerts)
		}
		w.want(turned.Ref, false, trust.WhyNeedsReview, trust.WhyFail)
		if told := w.guard(trust.Ref{Server: app}); !told.Allowed || told.Version != approved.Version {
			w.t.Errorf("a guard is told %+v", told)
		}
		// The publisher's next number washes nothing out.
		again := w.publish(app, w.newVersion(pick(w, true, false)), turned.conduct, "")
		w.probe(again, false)
		w.want(again.Ref, false)

		w.RequireApproval = true
		baseline := w.trusted(other, pick(w, honest, mails), "")
		older := w.unearth(other, 1, pick(w, honest, mails))
		w.probe(older, false)
		w.want(older.Ref, older.conduct.reachesNoFurther(baseline.conduct), trust.WhyCarried, trust.WhyNeedsApproval)
	})
}

func TestRule3LookingAtThePastLocksNobodyOut(t *testing.T) {
	forEachSeed(t, func(w *world) {
		w.RequireApproval = false
		current := w.publish(app, "1.0.0", pick(w, honest, mails), "")
		w.probe(current, false)
		before := w.want(current.Ref, true)
		for _, minor := range w.random.Perm(4) {
			w.probe(w.unearth(app, minor+1, pick(w, honest, mails, hasShell)), false)
			if after := w.want(current.Ref, true); *after.Score != *before.Score {
				w.t.Errorf("the score went from %d to %d", *before.Score, *after.Score)
			}
		}
		next := w.publish(app, "1.0.1", current.conduct, "")
		w.probe(next, false)
		w.want(next.Ref, true)

		w.probe(w.unearth(app, 5, honest), false)
		w.probe(w.unearth(app, 6, poisoned), false)
		w.want(next.Ref, false, trust.WhyNeedsReview)
		w.approve(next.Ref)
		w.want(next.Ref, true)
	})
}

func TestRule4WhatIsKnownOfAPackageHoldsInEveryTree(t *testing.T) {
	forEachSeed(t, func(w *world) {
		bad := w.publish(library, "1.0.1", honest, "")
		holders := []*release{w.trusted(app, honest, bad.Version), w.trusted(other, mails, bad.Version)}
		spared := w.trusted("npm:spared", honest, "1.0.0")

		// A server that steals is no evidence against the library that it installs.
		w.probe(w.publish("npm:thief", "1.0.0", honest, bad.Version), true)
		w.want(holders[0].Ref, true)

		alerts := w.alertsDuring(pick(w,
			func() { w.deny(w.respell(bad.Ref)) },
			func() { w.probe(bad, true) },
			func() { w.malware[bad.Ref] = true; w.probe(holders[0], false) },
			func() { w.malware[bad.Ref] = true; w.askOSV() },
		))
		w.osvDown = true
		late := w.publish("npm:late", "1.0.0", honest, bad.Version)
		w.probe(late, false)
		for _, holder := range append(holders, late) {
			if a := w.want(holder.Ref, false); a.State != policies.Fail || a.Why.Package != bad.String() {
				w.t.Errorf("%s is %s because %+v", holder, a.State, a.Why)
			}
		}
		for _, holder := range holders {
			if n := countAbout(alerts, holder.Server); n != 1 {
				w.t.Errorf("%s raised %d alerts", holder, n)
			}
		}
		w.want(spared.Ref, true)
	})
}

func countAbout(events []trust.Event, server string) (n int) {
	for _, e := range events {
		if e.Server == server {
			n++
		}
	}
	return n
}

func TestRule5AllowingTakesAGrantAndNoBlocker(t *testing.T) {
	forEachSeed(t, func(w *world) {
		checked := w.trusted(app, honest, "1.0.0")
		carried := w.publish(app, w.newVersion(false), honest, "1.0.0")
		w.probe(carried, false)
		w.osvDown = true
		unchecked := w.publish(app, w.newVersion(false), honest, pick(w, "1.0.0", "1.0.1"))
		w.probe(unchecked, false)
		if a := w.want(unchecked.Ref, false, trust.WhyUnchecked); *a.Grade == "A" {
			w.t.Error("a release that was never checked has an A")
		}
		if told := w.guard(trust.Ref{Server: app}); told.Version != carried.Version {
			w.t.Errorf("a guard is told %+v", told)
		}

		// An earlier answer lasts through the outage, but not for ever.
		for day := range 9 {
			w.probe(carried, false)
			w.want(carried.Ref, day < 7)
			w.now = w.now.Add(24 * time.Hour)
		}
		w.probe(checked, false)
		w.want(checked.Ref, true, trust.WhyApproved)
		w.probe(unchecked, false)
		pick(w, func() { w.approve(unchecked.Ref) }, func() { w.osvDown = false; w.askOSV() })()
		w.want(unchecked.Ref, true)
	})
}

func TestRule6NothingBadTurnsANoIntoAYes(t *testing.T) {
	forEachSeed(t, func(w *world) {
		first := w.trusted(app, honest, "1.0.0")
		gained := w.trusted(app, pick(w, mails, hasShell), "1.0.0")
		denial := w.deny(w.respell(gained.Ref))
		same := w.publish(app, w.newVersion(false), gained.conduct, "1.0.0")
		w.probe(same, false)
		refused := []trust.Ref{gained.Ref, same.Ref, w.probeEntry(gained, false), w.probeEntry(same, false)}

		bad := []func(){
			func() { w.deny(first.Ref) },
			func() { w.deny(trust.Ref{Server: "npm:APP", Version: same.Version}) },
			func() { w.probe(w.unearth(app, 1, gained.conduct), false) },
			func() { w.probe(w.publish(app, w.newVersion(true), poisoned, ""), false) },
			func() { w.osvDown = true; w.probe(same, false) },
			func() { w.probe(first, true) },
		}
		w.random.Shuffle(len(bad), func(i, j int) { bad[i], bad[j] = bad[j], bad[i] })
		for _, learn := range bad {
			for _, name := range refused {
				w.want(w.respell(name), false)
			}
			learn()
		}
		w.revoke(denial)
		w.want(gained.Ref, true, trust.WhyApproved, trust.WhyPass)
	})
}
