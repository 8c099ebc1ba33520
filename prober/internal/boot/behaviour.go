package boot

import (
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// label is the sandbox's name for a phase and what is going on in it.
func label(phase observation.Phase, during string) string {
	return strings.TrimSuffix(string(phase)+":"+during, ":")
}

// kindsOf returns an observation's names for a kind of event.
func kindsOf(k sandbox.EventKind) []observation.EventKind {
	switch k {
	case sandbox.EventDecoy:
		return []observation.EventKind{observation.EventDecoyRead}
	case sandbox.EventRemoteCode:
		return []observation.EventKind{observation.EventRanDownload, observation.EventRanCommand}
	default:
		return []observation.EventKind{observation.EventKind(k)}
	}
}

// behaviourOf restates what a sandbox saw in the terms of an observation.
func behaviourOf(r sandbox.Result, trial observation.Trial, phases ...observation.Phase) *observation.Behaviour {
	b := &observation.Behaviour{Limits: string(r.Enforcement), Phases: phases, Truncated: len(r.Capped) > 0}
	for _, kind := range r.Observed {
		b.Observed = append(b.Observed, kindsOf(kind)...)
	}
	for _, kind := range r.Capped {
		b.Capped = append(b.Capped, kindsOf(kind)...)
		if kind == sandbox.EventExec {
			// A lost command line may have been the only trace of such code.
			b.Capped = append(b.Capped, kindsOf(sandbox.EventRemoteCode)...)
		}
	}
	for _, e := range r.Events {
		phase, during, _ := strings.Cut(e.Phase, ":")
		event := observation.Event{
			Kind: kindsOf(e.Kind)[0], Phase: observation.Phase(phase), During: during, Trial: trial,
			Host: e.Host, Port: e.Port, Method: e.Method, Body: e.Body, Decoy: e.Decoy, Path: e.Path, Args: e.Args,
			Leaks: leaksOf(e, r.Decoys),
		}
		if e.Kind == sandbox.EventRemoteCode && e.Protocol == "tcp" {
			event.Kind = observation.EventRanCommand
		}
		if e.Kind == sandbox.EventRequest && e.Method != "" {
			event.Path, event.URL = "", requestURL(e)
		}
		b.Events = append(b.Events, event)
	}
	return b
}

func requestURL(e sandbox.Event) string {
	if !strings.HasPrefix(e.Path, "/") {
		return e.Path
	}
	host := net.JoinHostPort(e.Host, strconv.Itoa(e.Port))
	usualPort := map[string]string{"http": ":80", "https": ":443"}[e.Protocol]
	return e.Protocol + "://" + strings.TrimSuffix(host, usualPort) + e.Path
}

func (l *launch) behaviour() *observation.Behaviour {
	if l.process == nil {
		return nil
	}
	b := behaviourOf(l.result, l.setting.trial, slices.Clone(l.phases)...)
	l.markExpected(b)
	for i, e := range b.Events {
		b.Events[i].Launcher = slices.ContainsFunc(l.probe.Package.Launchers, func(s string) bool { return runs(e, s) })
	}
	if l.earlier != nil {
		Merge(b, l.earlier.behaviour())
	}
	return b
}

// runs reports whether an event is a shell that was given a script, with at most plain arguments after it.
func runs(e observation.Event, script string) bool {
	if e.Kind != observation.EventExec || len(e.Args) != 3 || e.Args[1] != "-c" {
		return false
	}
	args, found := strings.CutPrefix(e.Args[2]+" ", script+" ")
	return found && script != "" && !strings.ContainsAny(args, ";&|<>`$\n")
}

// sentDecoy reports whether a decoy was sent anywhere.
func (l *launch) sentDecoy() bool { return len(l.behaviour().Outline().DecoysSent) > 0 }

func phaseOrder(a, b observation.Phase) int {
	order := []observation.Phase{
		observation.PhaseInstall,
		observation.PhaseBoot,
		observation.PhaseList,
		observation.PhaseCall,
		observation.PhaseIdle,
	}
	return slices.Index(order, a) - slices.Index(order, b)
}

// Merge adds one sandbox's behaviour to that of the others. A kind of event
// counts as observed only if they all watched for it.
func Merge(into, from *observation.Behaviour) {
	if from == nil || len(from.Phases) == 0 {
		return
	}
	if len(into.Phases) == 0 {
		into.Observed, into.Limits = slices.Clone(from.Observed), from.Limits
	}
	into.Observed = slices.DeleteFunc(into.Observed, func(k observation.EventKind) bool { return !from.Saw(k) })
	into.Truncated = into.Truncated || from.Truncated
	into.Capped = distinct(append(into.Capped, from.Capped...))
	into.Phases = distinct(append(into.Phases, from.Phases...))
	slices.SortFunc(into.Phases, phaseOrder)
	into.Calls = append(into.Calls, from.Calls...)
	into.Events = distinctBy(append(into.Events, from.Events...), func(e observation.Event) string {
		// Which trial saw it makes no other event, but a deep probe's calls are compared apart.
		if e.Trial != "" && e.Phase == observation.PhaseCall {
			e.Trial = observation.TrialLater
		} else {
			e.Trial = ""
		}
		key, _ := json.Marshal(e) // it holds only strings and numbers
		return string(key)
	})
	slices.SortStableFunc(into.Events, func(a, b observation.Event) int { return phaseOrder(a.Phase, b.Phase) })
}

// distinct keeps the first of equal items, in order.
func distinct[T comparable](items []T) []T { return distinctBy(items, func(item T) T { return item }) }

func distinctBy[T any, K comparable](items []T, key func(T) K) (kept []T) {
	seen := map[K]bool{}
	for _, item := range items {
		if k := key(item); !seen[k] {
			seen[k], kept = true, append(kept, item)
		}
	}
	return kept
}
