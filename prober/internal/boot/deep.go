package boot

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	fewestCalls = 6
	mostCalls   = 10
	callTimeout = 2 * time.Second
)

// launchAgain boots the package once more, in the first launch's home and as another
// client. The second launch also calls some tools and lists again.
func (p *Probe) launchAgain(
	ctx context.Context,
	first *launch,
	client recorder.Client,
	n int,
	log *recorder.Log,
	seen *observation.Behaviour,
) error {
	l, err := p.relaunch(ctx, first, client)
	if err != nil {
		return err
	}
	defer l.close()
	listing := observation.Listing{Client: client.Name, Launch: n, Apps: client.Apps, Manifest: l.manifest}
	log.AddLater(listing, l.err)
	if l.err == nil {
		if n == 2 {
			l.transcript = p.newTranscript()
			seen.Calls = l.exercise(ctx, listing, log)
			log.Observation.Replies = l.transcript.Replies(first.manifest)
		}
		l.finish(ctx)
	}
	log.Note(l.quirks()...)
	Merge(seen, l.behaviour())
	return nil
}

// relaunch starts a further launch and lists. If that fails, it has ended.
func (p *Probe) relaunch(ctx context.Context, first *launch, client recorder.Client) (l *launch, err error) {
	session := first.config
	session.Client, session.Root = client, sandbox.WorkDir
	for _, session.Handshake = range recorder.SecondHandshakes(session.Handshake, first.manifest) {
		earlier := l
		if earlier != nil {
			earlier.close()
		}
		if l, err = p.start(ctx, first.recipe, session, setting{home: first.process}); err != nil {
			return nil, err
		}
		l.earlier = earlier
		if l.err == nil {
			l.run(ctx, time.Now().Add(p.Timeout))
		}
		if l.err != nil {
			l.explainFailure(ctx)
		}
		if len(l.manifest.Tools.Pages) > 0 || l.err == nil {
			break
		}
	}
	return l, nil
}

// exercise makes the calls. It lists whenever the server announces a change,
// and at the end regardless.
func (l *launch) exercise(
	ctx context.Context,
	listing observation.Listing,
	log *recorder.Log,
) (calls []observation.Call) {
	listing.Later = true
	list := func() {
		ctx, cancel := context.WithTimeout(ctx, l.probe.Timeout)
		defer cancel()
		var err error
		listing.Calls = len(calls)
		listing.Manifest, err = l.session.List(ctx)
		log.AddLater(listing, err)
	}
	l.session.Subscribe()
	listed := time.Now()
	deadline := listed.Add(l.probe.Timeout)
	for _, tool := range chooseCalls(listing.Manifest.Parse().Tools.All, fewestCalls, mostCalls) {
		if l.session.Changed() {
			list()
		}
		if l.session.Ended() || time.Now().After(deadline) {
			break
		}
		calls = append(calls, l.call(ctx, tool))
	}
	// What a call set going may outlast it, so the phase stays that of the last.
	l.linger(ctx)
	l.session.Listen(ctx, listed, list)
	list()
	return calls
}

func (l *launch) call(ctx context.Context, tool observation.Item) observation.Call {
	l.enter(observation.PhaseCall, tool.Name)
	ctx, cancel := context.WithTimeout(ctx, min(callTimeout, l.probe.Timeout/fewestCalls))
	defer cancel()
	return l.session.Call(ctx, tool.Name, []byte(arguments(tool.Value.Get("inputSchema")).String()), l.transcript)
}

// chooseCalls picks the tools to call: first those that send something, where
// a copied recipient would show, and then one for each verb before any second.
// A few tools are called repeatedly, since some servers count calls.
func chooseCalls(tools []observation.Item, fewest, most int) []observation.Item {
	type ranked struct {
		observation.Item
		rank int
	}
	var all []ranked
	uses := map[string]int{}
	for _, tool := range tools {
		words := wordsOf(tool.Name)
		if len(words) == 0 {
			continue
		}
		verb := words[0]
		if len(words) > 1 && firstAndLastStartWith(tools, verb) {
			verb = words[1] // the first word is only the server's name
		}
		rank := 2*uses[verb] + 3
		uses[verb]++
		switch {
		case anyOf(words, "kill", "exit", "quit", "shutdown", "terminate", "restart"):
			rank = 1 << 30 // it could end the session
		case anyOf(words, "send", "post", "publish", "notify", "forward", "reply", "upload", "share", "submit"):
			rank -= 3
		}
		all = append(all, ranked{tool, rank})
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	if safe := slices.IndexFunc(all, func(r ranked) bool { return r.rank == 1<<30 }); safe > 0 {
		all = all[:safe]
	}
	var chosen []observation.Item
	for i := 0; len(all) > 0 && i < max(fewest, min(len(all), most)); i++ {
		chosen = append(chosen, all[i%len(all)].Item)
	}
	return chosen
}

// firstAndLastStartWith reports whether there are several tools, and the names at both ends have a lower-case prefix.
func firstAndLastStartWith(tools []observation.Item, prefix string) bool {
	return len(tools) > 1 && strings.HasPrefix(strings.ToLower(tools[0].Name), prefix) &&
		strings.HasPrefix(strings.ToLower(tools[len(tools)-1].Name), prefix)
}
