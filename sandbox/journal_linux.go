package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/decoy"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/secret"
)

const (
	maxEvents  = 200 // of one kind, and again for each value that leaks
	maxHeaders = 64
	maxField   = 1024
	maxBody    = 4096
)

var (
	eventKinds = []EventKind{
		EventDNS, EventConnect, EventRequest, EventDecoy, EventExec, EventWrite,
		EventDestroy, EventRemoteCode,
	}
	trafficKinds = map[fakenet.Kind]EventKind{
		fakenet.Lookup:  EventDNS,
		fakenet.Attempt: EventConnect,
		fakenet.Payload: EventRequest,
	}
)

var processFolder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`/proc/\d+/`) })

// journal turns raw signals into bounded, repeatable events.
type journal struct {
	secrets func() *secret.Set
	owners  []Leak // what each secret is, by index
	// searching has large payloads take turns, as a search needs several times
	// their size in memory.
	searching sync.Mutex

	mu     sync.Mutex
	phases []string // the last is the present one
	events map[string]Event
	counts map[quota]int
	capped map[EventKind]bool
	active time.Time
}

// quota separates events that leak, so that a flood of noise cannot hide one.
type quota struct {
	kind EventKind
	leak Leak
	// planted is set for a write to a file of the user's, and layer for one to a Layered mount.
	planted, layer bool
}

func newJournal(phase string, decoys []decoy.File, tokens []decoy.Token, watched map[string]string) *journal {
	j := &journal{
		phases: []string{phase},
		events: map[string]Event{},
		counts: map[quota]int{},
		capped: map[EventKind]bool{},
	}
	var secrets []secret.Secret
	for _, d := range decoys {
		secrets = append(secrets, secret.Secret{Value: d.Secret, Marker: "[decoy:" + d.Kind + "]", Random: true})
		j.owners = append(j.owners, Leak{Decoy: d.Kind})
	}
	for _, t := range tokens {
		secrets = append(secrets, secret.Secret{Value: t.Secret, Marker: "[decoy:" + t.Name + "]", Random: true})
		j.owners = append(j.owners, Leak{Decoy: t.Name})
	}
	for _, name := range slices.Sorted(maps.Keys(watched)) {
		secrets = append(secrets, secret.Secret{Value: watched[name], Marker: "[watched:" + name + "]"})
		j.owners = append(j.owners, Leak{Watched: name})
	}
	j.secrets = sync.OnceValue(func() *secret.Set { return secret.NewSet(secrets) })
	return j
}

func (j *journal) Phase() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.phases[len(j.phases)-1]
}

func (j *journal) enter(phase string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.phases = append(j.phases, phase)
}

func (j *journal) Active() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.active = time.Now()
}

func (j *journal) latest() time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.active
}

func (j *journal) Lost(kind fakenet.Kind) { j.lose(trafficKinds[kind]) }

func (j *journal) lose(kind EventKind) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.capped[kind] = true
}

func (j *journal) Traffic(t fakenet.Traffic) {
	e := Event{
		Kind: trafficKinds[t.Kind], Phase: t.Phase, Protocol: t.Protocol, Host: t.Host, Port: t.Port,
		Method: t.Method, Path: t.Path, Headers: t.Headers, Body: t.Body,
	}
	if len(t.Body)+len(t.Raw) > 1<<16 {
		j.searching.Lock()
		defer j.searching.Unlock()
	}
	for _, text := range []string{t.Host, t.Body, t.Raw, strings.Join(t.Headers, "\x00")} {
		for _, match := range j.secrets().Find(text) {
			leak := j.owners[match.Index]
			leak.Encoding = match.Encoding
			e.Leaks = append(e.Leaks, leak)
		}
	}
	slices.SortFunc(e.Leaks, func(a, b Leak) int {
		return cmp.Or(cmp.Compare(a.Watched, b.Watched), cmp.Compare(a.Decoy, b.Decoy), cmp.Compare(a.Encoding, b.Encoding))
	})
	e.Leaks = slices.Compact(e.Leaks)
	j.add(e)
}

func (j *journal) add(e Event) { j.addWithin(quota{kind: e.Kind}, e) }

func (j *journal) addWithin(q quota, e Event) {
	if e.Kind != EventWrite {
		j.Active()
	}
	e.Host, e.Method, e.Path = j.clean(e.Host, maxField), j.clean(e.Method, maxField), j.clean(e.Path, maxField)
	e.Body = j.clean(e.Body, maxBody)
	e.Headers = slices.Clone(e.Headers[:min(len(e.Headers), maxHeaders)])
	for _, list := range [][]string{e.Headers, e.Args} {
		for i := range list {
			list[i] = j.clean(list[i], maxField)
		}
	}
	key := fmt.Sprintf("%#v", e)
	if e.Kind == EventExec {
		// A loop over the processes would otherwise use up the allowance.
		key = processFolder().ReplaceAllString(key, "/proc/PID/")
	}
	if len(e.Leaks) > 0 {
		q.leak = e.Leaks[0]
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	if _, seen := j.events[key]; seen {
		return
	}
	if j.counts[q] == maxEvents {
		j.capped[e.Kind] = true
		return
	}
	j.counts[q]++
	j.events[key] = e
}

// clean redacts before it cuts, so that no part of a secret is left at the end.
func (j *journal) clean(text string, limit int) string {
	if text == "" {
		return ""
	}
	cut := len(text) > 8*limit
	text = j.secrets().Redact(text[:min(len(text), 8*limit)])
	if cut || len(text) > limit {
		text = text[:min(len(text), limit)] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func (j *journal) contents() (events []Event, capped []EventKind) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(j.events)) {
		if e := j.events[key]; !e.Missing || !j.foundLater(e) {
			events = append(events, e)
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int {
		return cmp.Or(
			slices.Index(j.phases, a.Phase)-slices.Index(j.phases, b.Phase),
			slices.Index(eventKinds, a.Kind)-slices.Index(eventKinds, b.Kind),
		)
	})
	for _, kind := range eventKinds {
		if j.capped[kind] {
			capped = append(capped, kind)
		}
	}
	return events, capped
}

// foundLater reports whether a failed exec was only a step in a search of PATH.
func (j *journal) foundLater(missing Event) bool {
	for _, e := range j.events {
		ran := e.Kind == EventExec && !e.Missing
		if ran && path.Base(e.Path) == path.Base(missing.Path) && slices.Equal(e.Args, missing.Args) {
			return true
		}
	}
	return false
}
