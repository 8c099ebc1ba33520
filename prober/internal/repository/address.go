// Package repository reads a git repository at one commit. It speaks the
// protocol and reads the objects itself, so no hook, filter or submodule of the
// repository can run, and it writes out regular files only.
package repository

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Address turns any usual spelling of a repository's link into its HTTP URL.
// A link to a page within a repository gives the repository.
func Address(link string) (*url.URL, error) {
	link, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(link), "git+"), "#")
	scheme, rest, hasScheme := strings.Cut(link, ":")
	forges := map[string]string{"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
	forge := forges[scheme]
	switch {
	case hasScheme && forge != "":
		link = "https://" + forge + "/" + rest
	case strings.HasPrefix(scheme, "git@"):
		link = "https://" + strings.TrimPrefix(scheme, "git@") + "/" + rest
	case regexp.MustCompile(`^[\w-]+/[\w.-]+$`).MatchString(link):
		link = "https://github.com/" + link
	case regexp.MustCompile(`^[\w-]+(\.[\w-]+)+/`).MatchString(link):
		link = "https://" + link
	case scheme == "git" || scheme == "ssh":
		link = "https:" + regexp.MustCompile(`^//(?:[^/@]*@)?([^/:]*)(?::\d+/|[:/])`).ReplaceAllString(rest, "//$1/")
	}
	u, err := url.Parse(link)
	isWeb := err == nil && (u.Scheme == "https" || u.Scheme == "http")
	if !isWeb || u.Host == "" {
		return nil, errors.New("it is not the address of a repository that can be read over HTTP")
	}
	parts := strings.Split(strings.Trim(u.Path, "/"), "/")
	if len(parts) > 2 {
		page := slices.IndexFunc(parts[2:], func(p string) bool { return p == "tree" || p == "blob" || p == "-" })
		if page >= 0 {
			parts = parts[:2+page]
		}
	}
	u = &url.URL{Scheme: u.Scheme, User: u.User, Host: strings.ToLower(u.Host), Path: "/" + strings.Join(parts, "/")}
	if u.Host == "github.com" || u.Host == "gitlab.com" {
		u.Path = strings.TrimSuffix(u.Path, ".git")
	}
	return u, nil
}

// Public returns a URL without its credentials.
func Public(u *url.URL) string {
	bare := *u
	bare.User = nil
	return bare.String()
}
