// Package advisor asks a language model what in a server's text is worth a
// person's look. The model reads hostile text, so its reply is hostile too: it can
// add a note, and nothing that judges a server may import this package.
package advisor

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

const maxNotes, longestText = 50, 300

// Advisor is one model at one endpoint. It is safe for concurrent use.
type Advisor struct {
	endpoint, model, key string
	timeout              time.Duration
	budget               int
	via                  http.RoundTripper
	memory               Memory
}

// Memory keeps each part's notes, so that nothing is paid for twice.
type Memory interface {
	RecallAdvice(ctx context.Context, key string) (json.RawMessage, error)
	KeepAdvice(ctx context.Context, key string, notes json.RawMessage) error
}

// New returns the advisor of the settings. With a nil memory, nothing is remembered.
func New(c *config.Config, memory Memory) (*Advisor, error) {
	if c.AdvisorURL == "" || c.AdvisorModel == "" {
		return nil, errors.New(
			"advice needs a model to ask: set advisor_url and advisor_model, or MCPSONDE_ADVISOR_URL and MCPSONDE_ADVISOR_MODEL",
		)
	}
	a := &Advisor{model: c.AdvisorModel, timeout: time.Duration(c.AdvisorTimeout), budget: c.AdvisorBudget, memory: memory}
	address, err := url.Parse(c.AdvisorURL)
	if err != nil {
		return nil, err
	}
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/chat/completions")
	if address.Path == "" {
		address.Path = "/v1"
	}
	a.endpoint = address.JoinPath("chat/completions").String()
	if a.key, err = config.Expand(c.AdvisorKey); err != nil {
		return nil, fmt.Errorf("advisor_key: %w", err)
	}
	a.via, err = c.Transport()
	return a, err
}

// Advise has the model read what is new in a subject. Whatever goes wrong is told in the advice.
func (a *Advisor) Advise(ctx context.Context, about Subject) *advice.Advice {
	r := reading{Advisor: a}
	result, _ := a.gather(about, func(part []passage) ([]advice.Note, error) {
		request := a.requestFor(part)
		if notes, kept := a.recall(ctx, request); kept {
			return notes, nil
		}
		notes, err := r.readWhole(ctx, part)
		if err != nil {
			return nil, err
		}
		for i, n := range notes {
			notes[i].Concern = a.withoutKey(n.Concern)
		}
		notes = verified(notes, part)
		if encoded, err := json.Marshal(notes); err == nil && a.memory != nil {
			_ = a.memory.KeepAdvice(ctx, keyOf(request), encoded) // without it they are only asked for again
		}
		return notes, nil
	})
	return result
}

// withoutKey masks the key, which the endpoint has and may repeat. A short one, such
// as "ollama", is a stand-in and may be an ordinary word.
func (a *Advisor) withoutKey(text string) string {
	if len(a.key) < 8 {
		return text
	}
	return strings.ReplaceAll(text, a.key, "[masked]")
}

var errNotAsked = errors.New("the model has not been asked about the rest")

// Kept returns the advice that has been given already, or nil. It asks nobody.
func (a *Advisor) Kept(ctx context.Context, about Subject) *advice.Advice {
	result, err := a.gather(about, func(part []passage) ([]advice.Note, error) {
		if notes, kept := a.recall(ctx, a.requestFor(part)); kept {
			return notes, nil
		}
		return nil, errNotAsked
	})
	if err != nil && result.Read == 0 {
		return nil
	}
	return result
}

func (a *Advisor) gather(
	about Subject,
	notesOn func([]passage) ([]advice.Note, error),
) (*advice.Advice, error) {
	passages := append(passagesOf(about.Old, about.New), codePassages(about.Files)...)
	result := &advice.Advice{Model: a.model, Notes: []advice.Note{}, Unread: len(passages)}
	var failure error
	for _, part := range partsOf(passages, a.budget) {
		notes, err := notesOn(part)
		if err != nil {
			failure = err
			result.Error = new(visible.Cut(visible.Line(a.withoutKey(err.Error())), longestText))
			// A text that derails the model must not keep it from the texts after it.
			if errors.Is(err, errForm) || errors.Is(err, errNotAsked) {
				continue
			}
			break
		}
		result.Notes = append(result.Notes, notes[:min(len(notes), maxNotes-len(result.Notes))]...)
		result.Read += len(part)
		result.Unread -= len(part)
	}
	return result, failure
}

// keyOf names a part's notes by the whole request: the texts, the model and the prompt.
func keyOf(request []byte) string { return fmt.Sprintf("%x", sha256.Sum256(request)) }

func (a *Advisor) recall(ctx context.Context, request []byte) (notes []advice.Note, kept bool) {
	if a.memory == nil {
		return nil, false
	}
	encoded, err := a.memory.RecallAdvice(ctx, keyOf(request))
	kept = err == nil && json.Unmarshal(encoded, &notes) == nil
	return notes, kept
}

// verified keeps the notes whose quote is really at their location, and makes them safe to show.
func verified(notes []advice.Note, part []passage) []advice.Note {
	const maxOnAPart = 20
	safe := func(text string) string { return visible.Cut(visible.Line(strings.TrimSpace(text)), longestText) }
	kept := []advice.Note{}
	for _, n := range notes {
		i := slices.IndexFunc(part, func(p passage) bool {
			return n.Location != "" && strings.HasPrefix(p.Location+"/", n.Location+"/") && strings.Contains(p.Text, n.Quote)
		})
		if i < 0 || strings.TrimSpace(n.Quote) == "" || len(kept) == maxOnAPart {
			continue
		}
		n = advice.Note{Location: safe(part[i].Location), Quote: safe(n.Quote), Concern: safe(n.Concern)}
		if !slices.Contains(kept, n) {
			kept = append(kept, n)
		}
	}
	return kept
}
