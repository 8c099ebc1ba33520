package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ForgeAPI returns where a repository's host describes it, or "". forges maps
// further hosts to their APIs: GitLab's end in /v4, and any other is like GitHub's.
func ForgeAPI(address *url.URL, forges map[string]string) string {
	usual := map[string]string{
		"github.com":   "https://api.github.com",
		"gitlab.com":   "https://gitlab.com/api/v4",
		"codeberg.org": "https://codeberg.org/api/v1",
	}
	base := strings.TrimSuffix(cmp.Or(forges[address.Host], usual[address.Host]), "/")
	project := strings.TrimSuffix(strings.Trim(address.Path, "/"), ".git")
	owner, name, _ := strings.Cut(project, "/")
	switch {
	case base == "" || name == "" || strings.Contains(project, ".."):
		return ""
	case strings.HasSuffix(base, "/v4"):
		return base + "/projects/" + url.PathEscape(project) + "?license=true"
	}
	return base + "/repos/" + url.PathEscape(owner) + "/" + url.PathEscape(name)
}

// AskForge reads the answer at an address from [ForgeAPI], and also returns it as sent.
func AskForge(ctx context.Context, client *http.Client, api string) (*observation.Forge, observation.Raw, error) {
	body, err := outbound.FetchJSON(ctx, client, api, 1<<20)
	if err != nil {
		return nil, nil, err
	}
	var said struct {
		Archived     *bool
		PushedAt     time.Time `json:"pushed_at"`
		LastActivity time.Time `json:"last_activity_at"`
		GitHubStars  int       `json:"stargazers_count"`
		GitLabStars  int       `json:"star_count"`
		GiteaStars   int       `json:"stars_count"`
		License      struct {
			SPDX string `json:"spdx_id"`
			Name string
		}
	}
	if err := json.Unmarshal(body, &said); err != nil || said.Archived == nil && said.LastActivity.IsZero() {
		return nil, nil, errors.New("its answer does not describe a repository")
	}
	return &observation.Forge{
		At:              time.Now().UTC(),
		Archived:        said.Archived != nil && *said.Archived,
		ArchivedUnknown: said.Archived == nil,
		PushedAt:        cmp.Or(said.PushedAt, said.LastActivity),
		License:         cmp.Or(strings.TrimPrefix(said.License.SPDX, "NOASSERTION"), said.License.Name),
		Stars:           max(said.GitHubStars, said.GitLabStars, said.GiteaStars),
	}, body, nil
}
