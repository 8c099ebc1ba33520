package guard

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Some rules weigh one item against the rest: a change to every tool at once comes from a schema
// generator, while the same change to one tool may not. So a list is judged whole, however it is paged.

const (
	mostPages = 1000
	// mostListBytes bounds all the pages of a list together.
	mostListBytes = 64 << 20
	// listLimit is how long the guard waits for a list that it has asked for.
	listLimit = 30 * time.Second
)

// wholeList is the judgement of a whole list, for the pages of one of the client's readings.
type wholeList struct {
	pass pass
	// objections holds one for each item, by its digest. It is "" for an item that may be shown.
	objections map[string]string
}

func digestOf(item observation.Value) string { return policies.DefinitionDigest("", "", item) }

// needsWholeList holds for a reply that is one page of several, and differs from what was allowed.
func (p *proxy) needsWholeList(m message, w waiter) bool {
	k, isList := kindListedBy(w.method)
	if !isList || p.audit || len(m.result) > mostListing {
		return false
	}
	page, _ := members(m.result, "nextCursor") // judging it tells what is wrong
	if !w.laterPage && textOf(page[0]) == "" {
		return false
	}
	p.mu.Lock()
	judged := p.lists[k].judged.pass == w.pass && p.lists[k].judged.objections != nil
	p.mu.Unlock()
	return !judged && p.screen().Differs(manifestOf(k, p.mask(m.result)).Parse(), time.Now())
}

// judgeWholeList reads and judges a list for one of the client's readings. If it cannot be read,
// each page is judged alone.
func (p *proxy) judgeWholeList(k kind, w waiter) {
	whole := wholeList{pass: w.pass, objections: map[string]string{}}
	if items, err := p.fetchList(k, w.meta); err == nil {
		for i, objection := range p.judgeItems(k, items) {
			whole.objections[digestOf(items[i])] = objection
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lists[k].judged = whole
}

// objectionsTo returns one for each item of a page: that from the whole list, if it had these very items.
func (p *proxy) objectionsTo(k kind, items []observation.Value, at pass) []string {
	p.mu.Lock()
	whole := p.lists[k].judged
	p.mu.Unlock()
	if whole.pass != at {
		return p.judgeItems(k, items)
	}
	var objections []string
	for _, item := range items {
		objection, found := whole.objections[digestOf(item)]
		if !found {
			return p.judgeItems(k, items)
		}
		objections = append(objections, objection)
	}
	return objections
}

// readList reads and judges a list for a call that needs it.
func (p *proxy) readList(k kind, meta jsontext.Value) error {
	p.mu.Lock()
	at := p.lists[k].join(true)
	p.mu.Unlock()
	items, err := p.fetchList(k, meta)
	if err != nil {
		return err
	}
	p.noteItems(k, items, p.judgeItems(k, items), at)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lists[k].whole = p.lists[k].now.era == at.era
	return nil
}

// fetchList asks for every page of a list on the guard's own account. meta is that of the
// request which needs it: a server with no session learns the protocol from it.
func (p *proxy) fetchList(k kind, meta jsontext.Value) ([]observation.Value, error) {
	params := observation.Value{Type: observation.Object}
	given, _ := observation.ParseValue(meta, mostDepth) // most requests have none
	given.Members = slices.DeleteFunc(given.Members, func(m observation.Member) bool {
		return !strings.HasPrefix(m.Key, "io.modelcontextprotocol/") || strings.HasSuffix(m.Key, "/related-task")
	})
	stateless := len(given.Members) > 0
	if stateless {
		params = with(params, "_meta", given)
	}
	var all []observation.Value
	limit, size := time.After(listLimit), 0
	for range mostPages {
		reply, err := p.ask(kinds[k].method, params, limit)
		if err != nil {
			return nil, err
		}
		if reply.result == nil {
			return all, p.listFailure(k, reply)
		}
		size += len(reply.result)
		if size > mostListBytes {
			return nil, fmt.Errorf("it is longer than the limit of %d MiB", mostListBytes>>20)
		}
		page, items, err := parsePage(reply.result, k)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		// An empty cursor ends a list, except on the first page in the revisions that have no session.
		cursor := page.Get("nextCursor")
		mayBeEmpty := stateless && !params.Get("cursor").Exists()
		if cursor.Type != observation.String || cursor.Str() == "" && !mayBeEmpty {
			return all, nil
		}
		params = with(params, "cursor", cursor)
	}
	return nil, fmt.Errorf("it has more than %d pages", mostPages)
}

// listFailure is nil for an error that only says that there is no such list. A server may have
// resources and no templates, or the reverse, and say so with any code.
func (p *proxy) listFailure(k kind, reply message) error {
	failure, _ := members(reply.failure, "code")
	if string(failure[0]) == fmt.Sprint(codeNoMethod) || p.neverListed(k) {
		return nil
	}
	return errors.New("the request for it failed")
}
