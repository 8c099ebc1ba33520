package recorder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// patience is how long a page may take, of any list but the advertised tools.
const patience = 5 * time.Second

// List reads every list that the server advertises, and the tools regardless.
// The manifest holds whatever arrived. The error is for tools that could not be
// read or a limit that was passed; other lists carry their own.
func (s *Session) List(ctx context.Context) (observation.Manifest, error) {
	select {
	case <-s.changed:
	default:
	}
	s.values.Store(0)
	opening, _ := observation.ParseValue(s.opening, observation.MaxDepth)
	offered := func(name string) bool { return opening.Get("capabilities").Get(name).Type > observation.Null }
	m := observation.Manifest{ProtocolVersion: s.version, Opening: bytes.Clone(s.opening)}

	// Tools go first and alone: a server may crash on one of the others.
	err := s.list(ctx, &m.Tools, "tools/list", "tools", offered("tools"))
	switch {
	case offered("tools"):
	case err == nil:
		s.quirk("tools_not_advertised", "")
	case len(m.Tools.Pages) == 0 && (isMethodNotFound(err) || wantsStream(err)):
		m.Tools, err = observation.List{Status: observation.ListNotOffered}, nil
	}
	if err != nil {
		return m, s.explain("tools/list", err)
	}

	var wg sync.WaitGroup
	var limits [4]error
	for i, other := range []struct {
		list          *observation.List
		offered       bool
		method, field string
	}{
		{&m.Prompts, offered("prompts"), "prompts/list", "prompts"},
		{&m.Resources, offered("resources"), "resources/list", "resources"},
		{&m.ResourceTemplates, offered("resources"), "resources/templates/list", "resourceTemplates"},
		{&m.Skills, observation.OffersSkills(opening), "skills/list", "skills"},
	} {
		if !other.offered {
			if other.list != &m.Skills {
				other.list.Status = observation.ListNotOffered
			}
			continue
		}
		wg.Go(func() {
			err := s.list(ctx, other.list, other.method, other.field, false)
			if fault.Is(err, observation.LimitExceeded) {
				limits[i] = err
			}
			// Templates share a capability with resources, so a server cannot say
			// that it has none except by not knowing the method.
			if other.list == &m.ResourceTemplates && len(other.list.Pages) == 0 && isMethodNotFound(err) {
				*other.list = observation.List{Status: observation.ListNotOffered}
			}
		})
	}
	wg.Wait()
	for _, err := range limits {
		if err != nil {
			return m, err
		}
	}
	if err := s.checkRepeats(m); err != nil {
		return m, fault.New(observation.ProtocolError, "a reply can be read in two ways: "+err.Error(),
			"What a user is shown cannot be known, so do not trust the server. If it is yours, send each key once.")
	}
	return m, nil
}

func isMethodNotFound(err error) bool {
	reply := replyIn(err)
	return reply != nil && reply.code() == "-32601"
}

// checkRepeats refuses a listing in which a repeated key hides something.
func (s *Session) checkRepeats(m observation.Manifest) error {
	if s.twoResults.Load() {
		return errors.New(`the key "result" is a duplicate with another value`)
	}
	replies := []observation.Raw{m.Opening}
	for _, list := range m.Lists() {
		replies = append(replies, list.Pages...)
	}
	for _, reply := range replies {
		doc, _ := observation.ParseValue(reply, observation.MaxDepth) // it parsed as part of its frame
		if err := doc.CheckRepeats(); err != nil {
			return err
		}
	}
	return nil
}

// page is what paging needs to know of a list result.
type page struct {
	items      int
	valid      bool
	next       *string
	resultType string
}

func readPage(result []byte, field string) (p page) {
	each(result, '{', func(key string, value []byte) {
		switch key {
		case field:
			p.items = 0
			// Servers written in Go send an empty list as null.
			p.valid = string(value) == "null" || each(value, '[', func(string, []byte) { p.items++ })
		case "nextCursor":
			p.next = nil
			if cursor, ok := unquote(value); ok {
				p.next = &cursor
			} else if string(value) != "null" {
				p.next = new(string(value))
			}
		case "resultType":
			p.resultType, _ = unquote(value)
		}
	})
	return p
}

func (s *Session) list(ctx context.Context, l *observation.List, method, field string, essential bool) (err error) {
	defer func() {
		switch {
		case err == nil:
			l.Status = observation.ListComplete
		case errors.Is(err, context.DeadlineExceeded):
			l.Error = "no answer in time"
		default:
			l.Error = err.Error()
		}
	}()
	limits, asked, items := s.config.Limits, map[string]bool{}, 0
	var cursor *string
	for pages := 1; ; pages++ {
		result, err := s.askPage(ctx, method, cursor, essential)
		if cursor != nil && *cursor == "" {
			// An empty cursor may lead to a page, or be a careless way to say "no more".
			if replyIn(err) != nil ||
				slices.ContainsFunc(l.Pages, func(earlier observation.Raw) bool { return bytes.Equal(earlier, result) }) {
				s.quirk("empty_cursor", method)
				return nil
			}
		}
		if err != nil {
			return err
		}
		p := readPage(result, field)
		if p.resultType != "" && p.resultType != "complete" {
			return fmt.Errorf("the result is of type %q, which a list may not be", p.resultType)
		} else if !p.valid {
			return fmt.Errorf("the result has no %q array", field)
		}
		items += p.items
		if items > limits.Items {
			return fault.Limit("items", "%s has more than %d items", method, limits.Items)
		}
		l.Pages = append(l.Pages, result)
		l.Status = observation.ListPartial
		cursor = p.next
		switch {
		case cursor == nil:
			return nil
		case asked[*cursor]:
			s.quirk("repeated_cursor", method)
			return nil
		case pages >= limits.Pages:
			return fault.Limit("pages", "%s has more than %d pages", method, limits.Pages)
		}
		asked[*cursor] = true
	}
}

func (s *Session) askPage(ctx context.Context, method string, cursor *string, essential bool) ([]byte, error) {
	if !essential {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	if cursor == nil {
		return s.request(ctx, method, nil)
	}
	return s.request(ctx, method, params{"cursor": encode(*cursor)})
}

// Ended reports whether the session can go no further.
func (s *Session) Ended() bool { return s.life.Err() != nil }
