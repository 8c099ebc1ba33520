package mcpregistry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
)

// Official is the address of the official registry.
const Official = "https://registry.modelcontextprotocol.io"

// MaxBytes bounds a reply or a file.
const MaxBytes = 32 << 20

// ErrUnreadable is wrapped by the error for one entry that makes no sense.
var ErrUnreadable = errors.New("the entry cannot be read")

// Client asks one registry, by version 0.1 of its API.
type Client struct {
	Base *url.URL
	HTTP *http.Client
}

// Page is part of a listing. Next is "" on the last page.
type Page struct {
	Entries    []*Entry
	Unreadable int
	Next       string
}

// Changed returns one page of the entries changed after since, deleted ones
// included. With the zero time it lists every entry that is not deleted.
func (c Client) Changed(ctx context.Context, since time.Time, cursor string) (Page, error) {
	query := url.Values{"limit": {"100"}}
	if !since.IsZero() {
		query.Set("updated_since", since.UTC().Format(time.RFC3339))
	}
	return c.page(ctx, "", query, cursor)
}

// Versions returns the readable versions of a server that are not deleted.
func (c Client) Versions(ctx context.Context, name string) ([]*Entry, error) {
	var all []*Entry
	cursor := ""
	for range 100 {
		page, err := c.page(ctx, "/"+url.PathEscape(name)+"/versions", url.Values{}, cursor)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Entries...)
		cursor = page.Next
		if cursor == "" {
			return all, nil
		}
	}
	return nil, errors.New("the MCP registry's list of versions does not end")
}

// Get returns one version of a server, or the latest for "". A deleted entry is
// returned too, since its status is evidence.
func (c Client) Get(ctx context.Context, name, version string) (*Entry, error) {
	path := "/" + url.PathEscape(name) + "/versions/" + url.PathEscape(cmp.Or(version, "latest"))
	data, err := c.get(ctx, path, url.Values{"include_deleted": {"true"}})
	if err != nil {
		return nil, err
	}
	e, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if e.Name != name || version != "" && e.Version != version {
		return nil, fmt.Errorf("the MCP registry answered with another entry, %.200q at version %.100q", e.Name, e.Version)
	}
	return e, nil
}

func (c Client) page(ctx context.Context, path string, query url.Values, cursor string) (Page, error) {
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	data, err := c.get(ctx, path, query)
	if err != nil {
		return Page{}, err
	}
	var reply struct {
		Servers  []jsontext.Value
		Metadata *struct{ NextCursor string }
	}
	if err := json.Unmarshal(data, &reply, lenient()); err != nil || reply.Servers == nil && reply.Metadata == nil {
		return Page{}, fmt.Errorf("%s did not answer with a list of MCP servers", c.Base.Host)
	}
	var page Page
	if reply.Metadata != nil {
		page.Next = reply.Metadata.NextCursor
	}
	if page.Next != "" && page.Next == cursor {
		return Page{}, errors.New("the MCP registry repeated its cursor")
	}
	for _, raw := range reply.Servers {
		if e, err := Decode(raw); err != nil {
			page.Unreadable++
		} else {
			page.Entries = append(page.Entries, e)
		}
	}
	return page, nil
}

func (c Client) get(ctx context.Context, path string, query url.Values) ([]byte, error) {
	return outbound.FetchJSON(ctx, c.HTTP, c.Base.JoinPath("v0.1", "servers").String()+path+"?"+query.Encode(), MaxBytes)
}
