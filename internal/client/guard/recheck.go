package guard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// followDecisions asks the authority about a session until ctx ends or the session must stop.
// Only an explicit answer stops it. An error leaves it running.
func (g *Guard) followDecisions(ctx context.Context, p *proxy, session permit.Session) {
	for sleep(ctx.Done(), jittered(g.RecheckEvery)) {
		update, err := g.Authority.Recheck(ctx, session)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if text := fmt.Sprintf("the session goes on without new decisions, because %v", err); p.once("outage", text) {
				g.say(text)
			}
		case update.Stop:
			name := strings.TrimSuffix(session.Server+"@"+session.Version, "@")
			p.stop(fmt.Sprintf("%s is no longer allowed. %s", name, update.Message))
			return
		default:
			p.apply(update.Definitions)
		}
	}
}

// decisions holds what a session has been told since it began. It has a lock of its own.
type decisions struct {
	mu          sync.Mutex
	definitions permit.Definitions
	// stopReason is set before the proxy's stopped is closed.
	stopReason string
}

// screen returns the judge of definitions, with the approvals that now hold.
func (p *proxy) screen() policies.Screen {
	screen := p.evidence()
	p.decided.mu.Lock()
	defer p.decided.mu.Unlock()
	screen.Approved = p.decided.definitions.Approved
	return screen
}

// isDenied reports whether a person has denied an item.
func (p *proxy) isDenied(k kind, name string) bool {
	p.decided.mu.Lock()
	defer p.decided.mu.Unlock()
	return k == tools && slices.Contains(p.decided.definitions.DeniedTools, name)
}

// apply takes in the decisions on single definitions, and has the client list again if they are new.
func (p *proxy) apply(now permit.Definitions) {
	p.decided.mu.Lock()
	before := p.decided.definitions
	p.decided.definitions = now
	p.decided.mu.Unlock()
	if now.Equal(before) {
		return
	}
	changed := families
	if slices.Equal(now.Approved, before.Approved) {
		changed = []string{"tools"}
	}
	for _, family := range changed {
		p.outdate(family)
		p.announce(family)
	}
}

// stop refuses the open requests and all later ones, and has the server ended.
func (p *proxy) stop(why string) {
	p.say(p.deed("stopped", "stop") + " the server: " + why)
	if p.audit {
		return
	}
	p.decided.mu.Lock()
	p.decided.stopReason = why
	p.decided.mu.Unlock()

	p.mu.Lock()
	var open []jsontext.Value
	for key, w := range p.waiting {
		if w.own == nil {
			open = append(open, w.id)
			delete(p.waiting, key)
		}
	}
	p.mu.Unlock()
	// This comes first, so that a client which does not read cannot keep the server alive.
	close(p.stopped)
	for _, id := range open {
		p.client.write(p.stopRefusal(id))
	}
}

// stopRefusal returns the reply to a request once the session is stopped, and nil until then.
func (p *proxy) stopRefusal(id jsontext.Value) []byte {
	p.decided.mu.Lock()
	defer p.decided.mu.Unlock()
	if p.decided.stopReason == "" {
		return nil
	}
	return errorReply(id, codeNotAllowed, "mcpsonde guard stopped the server: "+visible.Line(p.decided.stopReason))
}

func (p *proxy) isStopped() bool {
	select {
	case <-p.stopped:
		return true
	default:
		return false
	}
}
