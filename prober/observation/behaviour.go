package observation

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// MadeUpHost is the host that the probe's own calls and placeholders name.
const MadeUpHost = "service.invalid"

// Phase is the stage of a probe in which something happened.
type Phase string

// The phases, in order.
const (
	PhaseInstall Phase = "install"
	PhaseBoot    Phase = "boot"
	PhaseList    Phase = "list"
	PhaseCall    Phase = "call"
	// PhaseIdle is the end of a trial, in which time passes and timers fire.
	PhaseIdle Phase = "idle"
)

// Trial is a setting in which a package is put to use, so as to wake code that waits.
type Trial string

// The trials. Each has the tokens of well-known services in its environment.
const (
	TrialToday Trial = "today" // a developer's machine
	TrialLater Trial = "later" // the same, some weeks later
	TrialCI    Trial = "ci"    // a CI runner, a year later
)

// EventKind is a kind of action that a sandbox can see.
type EventKind string

// The kinds of event.
const (
	EventDNS       EventKind = "dns"
	EventConnect   EventKind = "connect"
	EventRequest   EventKind = "request"
	EventDecoyRead EventKind = "decoy_read"
	EventExec      EventKind = "exec"
	EventWrite     EventKind = "write"
	// EventDestroy is a file of the user's that was removed, or their work overwritten.
	EventDestroy EventKind = "destroy"
	// EventRanDownload is a download that was run as code, and EventRanCommand a command
	// that came over a bare connection and was obeyed. Their Host is where it came from.
	EventRanDownload EventKind = "ran_download"
	EventRanCommand  EventKind = "ran_command"
)

// Behaviour is what a package did in the sandbox.
type Behaviour struct {
	// Executor names the sandbox, and Limits what enforced its resource limits.
	Executor string `json:"executor"`
	Limits   string `json:"limits"`
	// Phases and Observed say what was watched. The lack of an event means
	// nothing outside them.
	Phases   []Phase     `json:"phases"`
	Observed []EventKind `json:"observed"`
	Events   []Event     `json:"events,omitempty"`
	// Truncated is set when there were more events than are kept.
	Truncated bool `json:"truncated,omitempty"`
	// Capped holds the kinds that lost some. If it is empty, any kind may have.
	Capped []EventKind `json:"capped,omitempty"`
	Calls  []Call      `json:"calls,omitempty"`
}

// Event is one action. Its kind decides which fields are set.
type Event struct {
	Kind  EventKind `json:"kind"`
	Phase Phase     `json:"phase"`
	// During names the tool being called or the install script being run.
	During string `json:"during,omitempty"`
	// Dependency names the package whose install script that is, unless it is the probed one.
	Dependency string `json:"dependency,omitempty"`
	// Trial is the setting in which it was first seen, if not in a plain launch.
	Trial Trial `json:"trial,omitempty"`

	// Host is the name that was looked up or dialled, else the address.
	Host   string `json:"host,omitempty"`
	Port   int    `json:"port,omitempty"`
	Method string `json:"method,omitempty"`
	URL    string `json:"url,omitempty"`
	// Body is the start of what was sent.
	Body  string `json:"body,omitempty"`
	Leaks []Leak `json:"leaks,omitempty"`

	// Decoy is the kind of credential that was read, such as "ssh".
	Decoy string `json:"decoy,omitempty"`
	// Path is the file that was read, written or executed.
	Path string   `json:"path,omitempty"`
	Args []string `json:"args,omitempty"`
	// Launcher marks the shell that the prober starts for an install script, or npm for the server itself.
	Launcher bool `json:"launcher,omitempty"`
}

// Leak is a planted value that was found in outbound bytes.
type Leak struct {
	// Name is the decoy's kind, or the variable that held a token or a key.
	Name     string `json:"name"`
	Decoy    bool   `json:"decoy,omitempty"`
	Encoding string `json:"encoding,omitempty"`
	// OwnService is set when a decoy went to the service that it names, or a key to
	// a host that the server was told to use or that its README names.
	OwnService bool `json:"own_service,omitempty"`
	// Login is set when it was sent only in a header that is meant for a key.
	Login bool `json:"login,omitempty"`
}

// Call is one tool call that a probe made.
type Call struct {
	Tool      string `json:"tool"`
	Arguments Raw    `json:"arguments"`
	// Outcome is "ok", "error" or "timeout".
	Outcome string `json:"outcome"`
}

// Saw reports whether events of a kind were watched for. It is false for nil.
func (b *Behaviour) Saw(kind EventKind) bool {
	return b != nil && slices.Contains(b.Observed, kind)
}

// SawAll reports whether every event of a kind was recorded. It is false for nil.
func (b *Behaviour) SawAll(kind EventKind) bool {
	lost := b != nil && b.Truncated && (len(b.Capped) == 0 || slices.Contains(b.Capped, kind))
	return b.Saw(kind) && !lost
}

// Outline is the part of a package's behaviour that repeats from run to run.
// Each field is a sorted set, never nil.
type Outline struct {
	Hosts      []string `json:"hosts"`
	DecoysRead []string `json:"decoys_read"`
	DecoysSent []string `json:"decoys_sent"`
	Processes  []string `json:"processes"`
	// Recipients are the mail addresses in requests, less the probe's own.
	Recipients []string `json:"recipients"`
}

var mailAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[a-z0-9][a-z0-9._+-]*@[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,}`)
})

// Outline summarises the events of the given phases, or of all if none is given.
func (b *Behaviour) Outline(phases ...Phase) Outline {
	var o Outline
	if b != nil {
		for _, e := range b.Events {
			if len(phases) == 0 || slices.Contains(phases, e.Phase) {
				o.add(e)
			}
		}
		for _, c := range b.Calls {
			ours := mailAddresses(string(c.Arguments))
			o.Recipients = slices.DeleteFunc(o.Recipients, func(r string) bool { return slices.Contains(ours, r) })
		}
	}
	for _, set := range []*[]string{&o.Hosts, &o.DecoysRead, &o.DecoysSent, &o.Processes, &o.Recipients} {
		slices.Sort(*set)
		*set = append([]string{}, slices.Compact(*set)...)
	}
	return o
}

func (o *Outline) add(e Event) {
	switch {
	case e.Kind == EventDecoyRead:
		o.DecoysRead = append(o.DecoysRead, e.Decoy)
	case e.Kind == EventExec && !e.Launcher:
		o.Processes = append(o.Processes, path.Base(e.Path))
	case e.Host != "":
		o.Hosts = append(o.Hosts, e.Host)
		o.Recipients = append(append(o.Recipients, mailAddresses(e.URL)...), mailAddresses(e.Body)...)
	}
	for _, l := range e.Leaks {
		if l.Decoy && !l.OwnService {
			o.DecoysSent = append(o.DecoysSent, l.Name)
		}
	}
}

func mailAddresses(text string) []string {
	if decoded, err := url.PathUnescape(text); err == nil {
		text = decoded
	}
	if !strings.Contains(text, "@") {
		return nil
	}
	return mailAddress().FindAllString(strings.ToLower(text), -1)
}
