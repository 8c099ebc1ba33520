package catalog

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

// ViewPrefix is the path under which the view lies.
const ViewPrefix = "/v0.1/"

type listing struct {
	Servers  []entry `json:"servers"`
	Metadata struct {
		Count      int    `json:"count"`
		NextCursor string `json:"nextCursor,omitempty"`
	} `json:"metadata"`
}

// View serves the allowed releases by the registry's read API, to anyone and to any site's pages.
func (c *Catalog) View(log logrus.FieldLogger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Access-Control-Allow-Origin", "*")
		h.Set("Access-Control-Allow-Methods", "GET, OPTIONS")
		h.Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-cache")
		if r.Method == http.MethodOptions {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			h.Set("Allow", "GET, HEAD, OPTIONS")
			problem(w, http.StatusMethodNotAllowed, "this registry can only be read")
			return
		}
		entries, err := c.entries(r.Context())
		if err != nil {
			log.WithError(err).Error("could not read the registry view")
			problem(w, http.StatusServiceUnavailable, "the store could not be used")
			return
		}
		answer(w, r.URL, entries)
	})
}

// answer goes by the decoded path, since proxies differ on whether a name's slash stays encoded.
func answer(w http.ResponseWriter, u *url.URL, entries []entry) {
	parts := strings.SplitN(strings.TrimSuffix(strings.TrimPrefix(u.Path, ViewPrefix), "/"), "/", 5)
	if len(parts) == 1 && parts[0] == "servers" {
		cursor := u.Query().Get("cursor")
		list(w, u.Query(), slices.DeleteFunc(entries, func(e entry) bool { return e.key() <= cursor }), 30)
		return
	}
	if len(parts) < 4 || parts[0] != "servers" || parts[3] != "versions" {
		problem(w, http.StatusNotFound, "there is no such route")
		return
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return e.Server.Name != parts[1]+"/"+parts[2] || len(parts) == 5 && !e.is(parts[4])
	})
	switch {
	case len(entries) == 0:
		problem(w, http.StatusNotFound, "no such server or version is allowed")
	case len(parts) == 5:
		reply(w, http.StatusOK, "application/json", entries[0])
	default:
		// The API gives a server's versions newest first.
		slices.Reverse(entries)
		slices.SortStableFunc(entries, func(a, b entry) int {
			return b.Meta.Record.PublishedAt.Compare(a.Meta.Record.PublishedAt)
		})
		cursor := u.Query().Get("cursor")
		read := slices.IndexFunc(entries, func(e entry) bool { return e.key() == cursor }) + 1
		list(w, u.Query(), entries[read:], len(entries))
	}
}

func (e entry) is(version string) bool {
	return e.Server.Version == version || version == "latest" && e.Meta.Record.IsLatest
}

func list(w http.ResponseWriter, query url.Values, entries []entry, limit int) {
	var err error
	if query.Get("limit") != "" {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 {
			problem(w, http.StatusBadRequest, "limit must be a number from 1")
			return
		}
		limit = min(limit, 100)
	}
	var since time.Time
	if text := query.Get("updated_since"); text != "" {
		since, err = time.Parse(time.RFC3339, text)
		if err != nil {
			problem(w, http.StatusBadRequest, "updated_since must be an RFC 3339 time")
			return
		}
	}
	search, version := strings.ToLower(query.Get("search")), query.Get("version")
	page := listing{Servers: []entry{}}
	for _, e := range entries {
		nameMatches := strings.Contains(strings.ToLower(e.Server.Name), search)
		versionMatches := version == "" || e.is(version)
		if !nameMatches || !versionMatches || e.Meta.Record.UpdatedAt.Before(since) {
			continue
		}
		if len(page.Servers) == limit {
			page.Metadata.NextCursor = page.Servers[limit-1].key()
			break
		}
		page.Servers = append(page.Servers, e)
	}
	page.Metadata.Count = len(page.Servers)
	reply(w, http.StatusOK, "application/json", page)
}

// problem gives its reason twice: the API's specification has error, and the official registry detail.
func problem(w http.ResponseWriter, status int, detail string) {
	reply(w, status, "application/problem+json", struct {
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
		Error  string `json:"error"`
	}{http.StatusText(status), status, detail, detail})
}

func reply[T any](w http.ResponseWriter, status int, media string, body T) {
	w.Header().Set("Content-Type", media)
	w.WriteHeader(status)
	_ = visible.WriteJSON(w, body) // the reader has gone
}
