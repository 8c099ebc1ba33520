package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Masterminds/semver/v3"
	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// patience bounds a question to a registry, other than for a layer.
	patience = time.Minute
	// mostAliases is how many of the newest release tags are compared with "latest".
	mostAliases = 3
)

// repository is an image's repository, and a client for it.
type repository struct {
	name.Repository
	puller *remote.Puller
	keys   *watchedKeys
}

// watchedKeys notes whether a registry was given credentials. If so, the names in its images may be private.
type watchedKeys struct {
	authn.Keychain
	used atomic.Bool
}

func (k *watchedKeys) Resolve(target authn.Resource) (authn.Authenticator, error) {
	found, err := k.Keychain.Resolve(target)
	if err == nil && found != authn.Anonymous {
		k.used.Store(true)
	}
	return found, err
}

func loopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.HasSuffix("."+host, ".localhost")
}

func (s *Source) repository(path string) (*repository, error) {
	repo, err := name.NewRepository(path)
	if err != nil {
		return nil, err
	}
	var trusted []*url.URL
	keys := &watchedKeys{Keychain: storedKeys{}}
	if !s.Untrusted {
		trusted, keys.Keychain = []*url.URL{
			{Scheme: "https", Host: repo.RegistryStr()},
			{Scheme: "http", Host: repo.RegistryStr()},
		}, authn.DefaultKeychain
	}
	next := s.Network.Transport(trusted...)
	puller, err := remote.NewPuller(
		remote.WithAuthFromKeychain(keys),
		remote.WithRetryBackoff(remote.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 3}),
		remote.WithTransport(outbound.RoundTripper(func(r *http.Request) (*http.Response, error) {
			// The library would fall back to plain HTTP on any private network.
			if r.URL.Scheme != "https" && !loopback(r.URL.Hostname()) {
				return nil, errors.New("plain HTTP is used only on loopback")
			}
			response, err := next.RoundTrip(r)
			if err == nil && response.StatusCode == http.StatusTooManyRequests {
				response.Body.Close()
				return nil, outbound.Overloaded(r.URL.Host, response)
			}
			return response, err
		})),
	)
	return &repository{repo, puller, keys}, err
}

// storedKeys gives the credentials written in Docker's configuration, and never
// runs a credential helper.
type storedKeys struct{}

func (storedKeys) Resolve(target authn.Resource) (authn.Authenticator, error) {
	config, err := dockerconfig.Load(os.Getenv("DOCKER_CONFIG"))
	if err != nil {
		return nil, err
	}
	host := target.RegistryStr()
	for key, c := range config.AuthConfigs {
		forDockerHub := key == authn.DefaultAuthKey && host == name.DefaultRegistry
		if key == host || key == "https://"+host || forDockerHub {
			return authn.FromConfig(
				authn.AuthConfig{
					Username:      c.Username,
					Password:      c.Password,
					IdentityToken: c.IdentityToken,
					RegistryToken: c.RegistryToken,
				},
			), nil
		}
	}
	return authn.Anonymous, nil
}

// explain restates a registry's refusal in the terms that all sources share.
func explain(err error, doing string) error {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		switch status := e.StatusCode; {
		case outbound.Lacks(status):
			err = outbound.ErrNotFound
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			err = fmt.Errorf("it may not exist, or %w", outbound.ErrDenied)
		case status >= 500 && e.Request != nil:
			err = &outbound.RetryError{Host: e.Request.URL.Host, Status: status}
		}
	}
	if err == nil || fault.From(err) != nil {
		return err
	}
	if cause := outbound.Cause(err); !errors.Is(err, outbound.ErrPrivate) || errors.Is(cause, outbound.ErrPrivate) {
		err = cause
	}
	return fmt.Errorf("%s: %w", doing, err)
}

func (r *repository) reference(version string) name.Reference {
	if strings.Contains(version, ":") {
		return r.Digest(version)
	}
	return r.Tag(version)
}

// releases lists the tags that name a release, such as 1.2.3, oldest first.
func (r *repository) releases(ctx context.Context) (all []observation.Release, err error) {
	tags, err := r.puller.List(ctx, r.Repository)
	for _, tag := range tags {
		// A suffix is far more often a variant, such as -alpine, than a prerelease.
		if v, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v")); err == nil && v.Prerelease() == "" {
			all = append(all, observation.Release{Version: tag})
		}
	}
	observation.SortReleases(observation.OCI, all)
	return all, explain(err, "listing the tags of "+r.Name())
}

// digest asks what a version stands for, in a way that registries do not count as a pull.
func (r *repository) digest(ctx context.Context, version string) (string, error) {
	d, err := r.puller.Head(ctx, r.reference(version))
	if err != nil {
		return "", explain(err, "looking up "+r.reference(version).Name())
	}
	return d.Digest.String(), nil
}

// resolve returns the version to record and its digest. For "" that is the
// release tag which "latest" stands for, else "latest" itself, else the newest
// release tag.
func (r *repository) resolve(ctx context.Context, wanted string) (list source.Releases, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	list.Latest = cmp.Or(wanted, "latest")
	list.Digest, err = r.digest(ctx, list.Latest)
	if wanted != "" || err != nil && !errors.Is(err, outbound.ErrNotFound) {
		return list, err
	}
	// Some registries list no tags. One that is out of order must not change a version's name.
	var unlisted error
	list.All, unlisted = r.releases(ctx)
	if unlisted != nil && !errors.Is(unlisted, outbound.ErrNotFound) && !errors.Is(unlisted, outbound.ErrDenied) {
		return list, unlisted
	}
	for _, release := range slices.Backward(list.All[max(0, len(list.All)-mostAliases):]) {
		digest, failure := r.digest(ctx, release.Version)
		if failure != nil && !errors.Is(failure, outbound.ErrNotFound) {
			return list, failure
		} else if failure == nil && (err != nil || digest == list.Digest) {
			list.Latest, list.Digest = release.Version, digest
			return list, nil
		}
	}
	return list, err
}

// Releases implements [source.Lister]. A tag or digest that is asked for has no releases beside it.
func (s *Source) Releases(ctx context.Context, path, wanted string) (source.Releases, error) {
	r, err := s.repository(path)
	if err != nil {
		return source.Releases{}, err
	}
	list, err := r.resolve(ctx, wanted)
	if err == nil && !slices.Contains(list.All, observation.Release{Version: list.Latest}) {
		list.All = append(list.All, observation.Release{Version: list.Latest})
	}
	return list, err
}

func unsupported(message string) error {
	return fault.New(
		observation.Unsupported,
		message,
		"Start it where it does run, and probe its URL or score its saved tool list.",
	)
}

func runsHere(p v1.Platform) bool {
	return cmp.Or(p.OS, "linux") == "linux" && cmp.Or(p.Architecture, runtime.GOARCH) == runtime.GOARCH
}

// image returns the image with a digest, or this host's from an index.
func (r *repository) image(ctx context.Context, digest string) (v1.Image, error) {
	for range 4 {
		d, err := r.puller.Get(ctx, r.Digest(digest))
		switch {
		case err != nil:
			return nil, err
		case d.MediaType.IsImage():
			return d.Image()
		case !d.MediaType.IsIndex():
			return nil, unsupported(fmt.Sprintf("it is not an image, but %.100s", d.MediaType))
		}
		index, err := v1.ParseIndexManifest(strings.NewReader(string(d.Manifest)))
		if err != nil {
			return nil, malformed(err)
		}
		i := slices.IndexFunc(
			index.Manifests,
			func(m v1.Descriptor) bool { return m.Platform == nil || runsHere(*m.Platform) },
		)
		if i < 0 {
			break
		}
		digest = index.Manifests[i].Digest.String()
	}
	return nil, unsupported("it has no image for linux/" + runtime.GOARCH)
}
