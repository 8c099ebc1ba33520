package sandbox

import (
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/decoy"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/poll"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/trace"
)

// observer connects a sandbox's signals to its journal. The methods that Process
// calls do nothing on a nil observer.
type observer struct {
	*journal
	decoys    []decoy.File
	authority *fakenet.Authority
	handles   *handles

	network   *fakenet.Network
	reads     *poll.Queue
	stopTrace func()

	mu     sync.Mutex
	writes *trace.Writes // nil unless files are being watched
}

func newObserver(c Config, authority *fakenet.Authority) *observer {
	decoys := decoy.New(path.Base(WorkDir))
	if c.HomeFrom != nil && c.HomeFrom.observer != nil {
		decoys = c.HomeFrom.observer.decoys
	}
	return &observer{journal: newJournal(c.Phase, decoys, maps.Clone(c.Watch)), decoys: decoys, authority: authority}
}

func (o *observer) plant(home string) error {
	if o == nil {
		return nil
	}
	for _, d := range o.decoys {
		name := filepath.Join(home, d.Path)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(d.Content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (o *observer) watchNetwork(open fakenet.Opener) (err error) {
	o.network, err = fakenet.Start(open, o.authority, o.journal)
	return err
}

func (o *observer) watchFiles(h *handles, home string) (err error) {
	o.handles = h
	var names []string
	for _, d := range o.decoys {
		names = append(names, d.Path)
	}
	if o.reads, err = trace.Reads(home, names, o.decoyRead); err != nil {
		return err
	}
	o.writes = &trace.Writes{Dir: home}
	o.writes.Changed()
	return nil
}

func (o *observer) decoyRead(index int) {
	if index < 0 {
		o.lose(EventDecoy)
		return
	}
	d := o.decoys[index]
	o.add(Event{Kind: EventDecoy, Phase: o.Phase(), Decoy: d.Kind, Path: path.Join(Home, d.Path)})
}

func (o *observer) trace(listener int) {
	o.stopTrace = trace.Syscalls(listener, trace.Handler{Exec: o.exec, Connect: o.network.Expect})
}

func (o *observer) exec(program string, args []string, cut bool) {
	if cut || program == "" {
		o.lose(EventExec)
	}
	e := Event{Kind: EventExec, Phase: o.Phase(), Path: program, Args: args}
	if e.Missing = path.IsAbs(program) && !within(program, "/proc") && !o.handles.exists(program); e.Missing {
		// A search of PATH tries one folder after another.
		if len(args) > 0 && !strings.Contains(args[0], "/") {
			e.Path = path.Base(program)
		}
	}
	o.add(e)
}

// drain takes in what the kernel has queued, so that it gets the present phase.
func (o *observer) drain() {
	o.network.Drain()
	o.reads.Drain()
}

func (o *observer) noteWrites() {
	names, complete := o.writes.Changed()
	if !complete {
		o.lose(EventWrite)
	}
	slices.Sort(names)
	for _, name := range names {
		o.add(Event{Kind: EventWrite, Phase: o.Phase(), Path: path.Join(Home, name)})
	}
}

func (o *observer) setPhase(phase string) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writes != nil {
		o.drain()
		o.noteWrites()
		o.enter(phase)
	}
}

// lastActivity is the zero time if there has been none.
func (o *observer) lastActivity() time.Time {
	if o == nil {
		return time.Time{}
	}
	o.drain()
	return o.latest()
}

func (o *observer) owns(address netip.AddrPort) bool { return o != nil && o.network.Owns(address) }

// finish collects the last events of an empty sandbox and fills in the result.
func (o *observer) finish(r *Result) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stopTrace != nil {
		o.stopTrace()
	}
	if o.network != nil {
		o.network.Close()
	}
	if o.writes == nil {
		return
	}
	o.reads.Abandon()
	o.noteWrites()
	o.writes = nil

	r.Observed = slices.Clone(eventKinds)
	r.Events, r.Capped = o.contents()
	for _, d := range o.decoys {
		r.Decoys = append(r.Decoys, Decoy{Kind: d.Kind, Path: path.Join(Home, d.Path), Hosts: d.Hosts})
	}
}
