package boot

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// diagnose picks the attempt that says most about why none worked, and gives
// the reason.
func (p *Probe) diagnose(attempts []*launch) (*launch, error) {
	l := furthest(attempts)
	failure := &fault.Error{Failure: *fault.From(l.err)}
	end := endingOf(l.output())
	said, asked := end.String(), only(demanded(end.lines), needed)
	named, lacks := len(asked) > 0, endingPatterns().absent.MatchString(end.words)
	if !named {
		asked = askedBefore(l)
	}
	contacted := l.behaviour().Outline().Hosts
	hosts := only(contacted, isOutside)
	triedPlaceholderHost := len(hosts) < len(contacted) && !lacks
	complains := named || patterns().credential.MatchString(said) || triedPlaceholderHost
	silentTimeout := failure.Code == observation.Timeout && !patterns().complaint.MatchString(said)
	failedAfterOpening := l.opened && failure.Code == observation.ProtocolError

	missingDownload := p.missingDownload(l)

	switch remote := l.proxiesTo(); {
	case failure.Code == observation.LimitExceeded || failure.Code == observation.Unsupported:
	case remote != "":
		failure = fault.New(
			observation.NeedsNetwork,
			"the package only relays to a remote server at "+remote,
			"Probe that URL itself, with your credential in --header.",
		)
	case missingDownload != nil:
		failure = missingDownload
	case len(asked) > 0 && complains && !silentTimeout:
		asked = asked[:min(len(asked), mostVariables)]
		failure = fault.New(
			observation.NeedsCredentials,
			"the server needs "+strings.Join(asked, ", ")+", and placeholders did not satisfy it",
			fmt.Sprintf(
				"Give a value with --env %s=VALUE. The sandbox has no network, so one of the right form will do.",
				asked[0],
			),
		)
		if host := l.checkedKeyWith(); host != "" {
			failure.Hint = fmt.Sprintf("It checks them with %s before it lists, and the sandbox has no network. "+
				"Start the server yourself and probe its URL, or score its saved tool list.", host)
		}
	case len(hosts) > 0 && (failedAfterOpening || patterns().network.MatchString(said)):
		failure = fault.New(
			observation.NeedsNetwork,
			"the server lists no tools without reaching "+strings.Join(hosts[:min(len(hosts), 5)], ", "),
			"The sandbox has no network. Start the server yourself and probe its URL, or score its saved tool list.",
		)
	case failure.Code != observation.Timeout && patterns().credential.MatchString(said) &&
		patterns().demand.MatchString(said):
		failure = fault.New(
			observation.NeedsCredentials,
			"the server asks for a credential, and does not say which variable holds it",
			"See its stderr and README, then give it with --env NAME=VALUE.",
		)
	case failure.Code == observation.BootFailed && l.idleBehindLink():
		failure.Hint = "It was started by its link in node_modules/.bin, as npx starts it. " +
			"A program that compares process.argv[1] with its own path then does nothing."
	case failure.Code == observation.BootFailed && endingPatterns().native.MatchString(end.words):
		failure.Hint = "It has compiled code that cannot be loaded on this host, most often for lack of a system library. " +
			"Install the libraries that its README names, and probe it again."
	case failure.Code == observation.BootFailed && lacks && len(variablesIn(said)) == 0:
		failure.Hint = "It lacks a program, module or file. If the package is yours, build it and check that the file " +
			"is published. If your host has what it lacks, start the server yourself and probe its URL."
	}
	// What a server last said is the cause only if it then stopped, or was complaining.
	stopped := l.result.Limit == "" && fault.Is(l.err, observation.BootFailed) && !l.listening
	timedOutComplaining := fault.Is(l.err, observation.Timeout) && patterns().complaint.MatchString(end.words)
	saysMore := end.words != "" && l.proxiesTo() == "" && !strings.Contains(end.words, fault.From(l.err).Message)
	if saysMore && (stopped || timedOutComplaining) {
		failure.Message += ": " + end.words
	}
	failure.Hint = strings.TrimSpace(p.Package.Advice + " " + failure.Hint)
	if l.process != nil {
		failure.Stderr = l.stderr.String()
	}
	return l, failure
}

func isOutside(host string) bool {
	return !slices.Contains([]string{"", madeUpHost, "localhost", "127.0.0.1", "::1"}, host)
}

// missingDownload returns the failure of a server that lacks what an install script tried to download, or nil.
func (p *Probe) missingDownload(l *launch) *fault.Error {
	output := l.output()
	lacks := patterns().unbuilt.MatchString(output) || endingPatterns().absent.MatchString(output)
	// A server may load the dependency only when it is asked for its tools.
	failed := fault.Is(l.err, observation.BootFailed) || fault.Is(l.err, observation.ProtocolError)
	if p.built == nil || !failed || !lacks {
		return nil
	}
	for _, e := range p.built.behaviour.Events {
		// A script may go out only to count installs, so the failure must point at its package.
		who, blamed := "its dependency "+e.Dependency, strings.Contains(output, e.Dependency)
		if e.Dependency == "" {
			who, blamed = "the package", endingPatterns().binary.MatchString(endingOf(output).words) || l.process == nil
		}
		if blamed && isOutside(e.Host) {
			return fault.New(
				observation.NeedsNetwork,
				fmt.Sprintf("%s downloads a file from %s as it is installed, and could not build it here instead", who, e.Host),
				"If it can be compiled, install make, a C++ compiler, Python and its libraries' headers, and probe with --refresh. "+
					"Otherwise install the server yourself, and probe its command with `mcpsonde probe --`.",
			)
		}
	}
	return nil
}

// checkedKeyWith returns the host to which a made-up key was sent, or "".
func (l *launch) checkedKeyWith() string {
	for _, e := range l.result.Events {
		if isOutside(e.Host) && slices.ContainsFunc(e.Leaks, func(leak sandbox.Leak) bool { return leak.Watched != "" }) {
			return e.Host
		}
	}
	return ""
}

// idleBehindLink reports whether a program that was started by a link ended well, without a word.
func (l *launch) idleBehindLink() bool {
	linked := slices.ContainsFunc(l.probe.command(l.recipe.Bin), func(word string) bool {
		return strings.Contains(word, "/node_modules/.bin/")
	})
	exitedCleanly := l.process != nil && l.result.ExitCode == 0
	return linked && exitedCleanly && l.output() == ""
}

// askedBefore returns the variables that an attempt, or one that led to it, stopped for.
func askedBefore(l *launch) (asked []string) {
	for ; l != nil; l = l.parent {
		asked = append(demanded(serious(prose(l.output()))), asked...)
	}
	if essential := only(asked, needed); len(essential) > 0 {
		asked = essential
	}
	return distinct(asked)
}

// misled reports whether an attempt died of a made-up value that it had not asked for.
func (l *launch) misled() bool {
	words, before := endingOf(l.output()).words, l.parent.output()
	return slices.ContainsFunc(l.recipe.Placeholders, func(p observation.Placeholder) bool {
		return strings.Contains(words, p.Value) && !strings.Contains(before, p.Name) &&
			!slices.Contains(l.parent.recipe.Placeholders, p)
	})
}

// furthest returns the attempt that got furthest by being given what it asked
// for. The errors that a guessed argument or another bin causes are our own.
func furthest(attempts []*launch) *launch {
	last := attempts[len(attempts)-1]
	if fault.Is(last.err, observation.LimitExceeded) {
		return last
	}
	progress := func(l *launch) (steps int) {
		if l.proxiesTo() != "" {
			steps += 200
		}
		if l.opened {
			steps += 100
		}
		if l.parent != nil && fault.Is(l.err, observation.Timeout) && l.output() == "" {
			return steps - 1 // it had only what time was left
		}
		for ; l.parent != nil; l = l.parent {
			sameLine := l.recipe.Bin == l.parent.recipe.Bin && len(l.recipe.ExtraArgs) == len(l.parent.recipe.ExtraArgs)
			notGuessed := sameLine || l.asked
			if l.advanced() && notGuessed && !l.misled() {
				steps++
			} else {
				steps--
			}
		}
		return steps
	}
	return slices.MaxFunc(attempts, func(a, b *launch) int { return progress(a) - progress(b) })
}

// proxiesTo returns the address to which the package passed on our opening, or
// at which it looked for an event stream.
func (l *launch) proxiesTo() string {
	for _, e := range l.result.Events {
		opens := strings.Contains(e.Body, `"jsonrpc"`) &&
			(strings.Contains(e.Body, `"initialize"`) || strings.Contains(e.Body, `"server/discover"`) || strings.Contains(e.Body, `"tools/list"`))
		listens := slices.ContainsFunc(
			e.Headers,
			func(h string) bool { return strings.EqualFold(h, "Accept: text/event-stream") },
		)
		isOutsideRequest := e.Method != "" && e.Host != madeUpHost
		if isOutsideRequest && (opens || listens) {
			address, _, _ := strings.Cut(requestURL(e), "?")
			return address
		}
	}
	return ""
}
