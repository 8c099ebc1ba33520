package osv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Official is the address of the public OSV database.
const Official = "https://api.osv.dev"

const (
	batchSize = 1000
	maxPages  = 50
	maxBytes  = 8 << 20
)

// API asks an OSV service.
type API struct {
	Base *url.URL
	HTTP *http.Client
	// Notes keeps each advisory's details until it is modified.
	Notes cache.Notes
}

type reference struct {
	ID       string `json:"id"`
	Modified string `json:"modified"`
}

type pagedQuery struct {
	Query
	PageToken string `json:"page_token,omitempty"`
}

// Find returns the advisories for the packages. If only details could not be
// had, it returns the error with a partial answer: some ids are enough to know
// malware by, but others only tell by their details.
func (a API) Find(ctx context.Context, queries []Query) (*observation.Advisories, []observation.Answer, error) {
	result := &observation.Advisories{At: time.Now().UTC()}
	hits := map[Query][]reference{}
	var answers []observation.Answer
	for batch := range slices.Chunk(queries, batchSize) {
		pages, err := a.batch(ctx, batch, hits)
		answers = append(answers, pages...)
		if err != nil {
			return nil, answers, err
		}
	}
	var wanted []reference
	place := map[string]int{}
	for _, q := range queries {
		for _, ref := range hits[q] {
			if _, known := place[ref.ID]; !known {
				place[ref.ID] = len(wanted)
				wanted = append(wanted, ref)
			}
		}
	}
	records, details := make([]*record, len(wanted)), make([]observation.Answer, len(wanted))
	var group errgroup.Group
	group.SetLimit(16)
	for i, ref := range wanted {
		group.Go(func() (err error) {
			if records[i], details[i], err = a.details(ctx, ref); err != nil {
				records[i] = &record{ID: ref.ID}
			}
			return err
		})
	}
	err := group.Wait()
	result.Partial = err != nil
	for _, q := range queries {
		var own []*record
		for _, ref := range hits[q] {
			own = append(own, records[place[ref.ID]])
		}
		result.Found = append(result.Found, advisories(q, own)...)
	}
	details = slices.DeleteFunc(details, func(a observation.Answer) bool { return a.Body == nil })
	return result, append(answers, details...), err
}

// batch adds the ids that match each query to hits. Each query pages on its own.
func (a API) batch(
	ctx context.Context,
	queries []Query,
	hits map[Query][]reference,
) (answers []observation.Answer, err error) {
	var open []pagedQuery
	for _, q := range queries {
		open = append(open, pagedQuery{Query: q})
	}
	for range maxPages {
		body, err := a.post(ctx, open)
		if err != nil {
			return answers, err
		}
		query := fmt.Sprintf("querybatch of %d packages", len(open))
		answers = append(answers, observation.Answer{Source: Source, Query: query, At: time.Now().UTC(), Body: body})
		var reply struct {
			Results []struct {
				Vulns []reference `json:"vulns"`
				Next  string      `json:"next_page_token"`
			} `json:"results"`
		}
		if json.Unmarshal(body, &reply) != nil || len(reply.Results) != len(open) {
			return answers[:len(answers)-1], errors.New("the reply does not hold one result for each package")
		}
		var more []pagedQuery
		for i, r := range reply.Results {
			q := open[i].Query
			hits[q] = append(hits[q], r.Vulns...)
			if r.Next != "" {
				more = append(more, pagedQuery{q, r.Next})
			}
		}
		open = more
		if len(open) == 0 {
			return answers, nil
		}
	}
	return answers, errors.New("the pages of results do not end")
}

func (a API) post(ctx context.Context, queries []pagedQuery) ([]byte, error) {
	body, err := json.Marshal(map[string][]pagedQuery{"queries": queries})
	if err != nil {
		return nil, err
	}
	// A query changes nothing, so it can take the retries of a GET.
	poster := &http.Client{Transport: outbound.RoundTripper(func(get *http.Request) (*http.Response, error) {
		post, err := http.NewRequestWithContext(get.Context(), http.MethodPost, get.URL.String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		post.Header = get.Header.Clone()
		post.Header.Set("Content-Type", "application/json")
		return a.HTTP.Transport.RoundTrip(post)
	})}
	return outbound.FetchJSON(ctx, poster, a.Base.JoinPath("v1", "querybatch").String(), maxBytes)
}

func (a API) details(ctx context.Context, ref reference) (*record, observation.Answer, error) {
	key := cache.Key("advisory", a.Base.String(), ref.ID, ref.Modified)
	var answer observation.Answer
	kept := ref.Modified != "" && a.Notes.Load(key, &answer)
	if !kept {
		address := a.Base.JoinPath("v1", "vulns").String() + "/" + url.PathEscape(ref.ID)
		body, err := outbound.FetchJSON(ctx, a.HTTP, address, maxBytes)
		if err != nil {
			return nil, observation.Answer{}, fmt.Errorf("the details of %.100s: %w", ref.ID, err)
		}
		answer = observation.Answer{Source: Source, Query: ref.ID, At: time.Now().UTC(), Body: body}
	}
	r, err := decode(answer.Body)
	if err != nil || r.ID == "" {
		return nil, observation.Answer{}, fmt.Errorf("the details of %.100s are not an OSV record", ref.ID)
	}
	if !kept {
		_ = a.Notes.Save(key, answer) // without the note it is only asked again
	}
	return r, answer, nil
}
