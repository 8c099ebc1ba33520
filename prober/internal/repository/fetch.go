package repository

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
)

// ErrGone says that the host has no public repository at the address.
var ErrGone = errors.New("there is no public repository at that address")

// ErrNoRevision says that a repository has none of the revisions asked for.
var ErrNoRevision = errors.New("the repository has no such commit, tag or branch")

// Head is the revision of the default branch.
const Head = "HEAD"

// Fetch downloads the first of the revisions that a repository has, into memory.
func Fetch(
	ctx context.Context,
	via http.RoundTripper,
	address *url.URL,
	revisions []string,
	limits archive.Limits,
) (*Snapshot, error) {
	endpoint, err := transport.NewEndpoint(address.String())
	if err != nil {
		return nil, err
	}
	d := download{limits: limits, left: limits.Bytes}
	client := &http.Client{Transport: outbound.RoundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := via.RoundTrip(r)
		if err == nil {
			response.Body = &metered{response.Body, &d}
		}
		return response, err
	})}
	if d.session, err = githttp.NewClient(client).NewUploadPackSession(endpoint, nil); err != nil {
		return nil, err
	}
	defer d.session.Close()
	snapshot, err := d.first(ctx, revisions)
	switch {
	case d.left < 0:
		return nil, limits.Check(0, -1)
	case errors.Is(err, transport.ErrRepositoryNotFound), errors.Is(err, transport.ErrAuthenticationRequired):
		return nil, ErrGone
	}
	return snapshot, outbound.Cause(err)
}

type download struct {
	session transport.UploadPackSession
	refs    *packp.AdvRefs
	limits  archive.Limits
	// left is the number of bytes that may still arrive.
	left int64
}

type metered struct {
	io.ReadCloser
	d *download
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.d.left -= int64(n)
	if m.d.left < 0 {
		return 0, m.d.limits.Check(0, -1)
	}
	return n, err
}

func (d *download) first(ctx context.Context, revisions []string) (_ *Snapshot, err error) {
	if d.refs, err = d.session.AdvertisedReferencesContext(ctx); err != nil {
		return nil, err
	}
	for _, revision := range revisions {
		want, listed := d.listed(revision)
		var snapshot *Snapshot
		switch {
		case listed:
			return d.commit(ctx, revision, want, want.String())
		case plumbing.IsHash(revision):
			snapshot, err = d.commit(ctx, revision, plumbing.NewHash(revision), revision)
		case len(revision) >= 7 && strings.Trim(revision, "0123456789abcdef") == "" && d.refs.Head != nil:
			snapshot, err = d.commit(ctx, revision, *d.refs.Head, revision)
		}
		// A host refuses a commit that it lacks in many ways, all of which mean "try the next".
		if snapshot != nil || ctx.Err() != nil || errors.As(err, new(tooLarge)) {
			return snapshot, err
		}
	}
	return nil, ErrNoRevision
}

func (d *download) listed(revision string) (plumbing.Hash, bool) {
	if revision == Head && d.refs.Head != nil {
		return *d.refs.Head, true
	}
	if hash, ok := d.refs.Peeled["refs/tags/"+revision]; ok {
		return hash, true
	}
	for _, kind := range []string{"refs/tags/", "refs/heads/"} {
		if hash, ok := d.refs.References[kind+revision]; ok {
			return hash, true
		}
	}
	return plumbing.ZeroHash, false
}

// commit asks for one commit, and the default branch's latest for its date. If
// the hash sought is abbreviated, it asks for their history to look through.
func (d *download) commit(ctx context.Context, revision string, want plumbing.Hash, sought string) (*Snapshot, error) {
	request := packp.NewUploadPackRequest()
	request.Wants = []plumbing.Hash{want}
	if d.refs.Head != nil && *d.refs.Head != want {
		request.Wants = append(request.Wants, *d.refs.Head)
	}
	if plumbing.IsHash(sought) && d.refs.Capabilities.Supports(capability.Shallow) {
		request.Depth = packp.DepthCommits(1)
		_ = request.Capabilities.Set(capability.Shallow) // it takes no argument, so cannot fail
	}
	response, err := d.session.UploadPack(ctx, request)
	if err != nil {
		return nil, err
	}
	defer response.Close()
	var pack bytes.Buffer
	if err := measure(io.TeeReader(response, &pack), d.limits); err != nil {
		return nil, err
	}
	objects := memory.NewStorage()
	if err := packfile.UpdateObjectStorage(objects, &pack); err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Revision: revision}
	for hash := range objects.Commits {
		c, err := object.GetCommit(objects, hash)
		if err != nil {
			return nil, err
		}
		if c.Committer.When.After(snapshot.ActiveAt) {
			snapshot.ActiveAt = c.Committer.When.UTC()
		}
		if strings.HasPrefix(hash.String(), sought) {
			if snapshot.commit != nil {
				return nil, ErrNoRevision
			}
			snapshot.commit = c
		}
	}
	if snapshot.commit == nil {
		return nil, ErrNoRevision
	}
	return snapshot, nil
}

type tooLarge struct{ error }

// measure reads a pack to its end, and stops as soon as what it would expand to
// passes the limits. A small delta can stand for a huge object.
func measure(pack io.Reader, limits archive.Limits) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	var total int64
	add := func(size uint64) error {
		total += int64(min(size, 1<<50))
		if err := limits.Check(int(count), total); err != nil {
			return tooLarge{err}
		}
		return nil
	}
	for range count {
		if err := measureObject(scanner, add); err != nil {
			return err
		}
	}
	_, err = io.Copy(io.Discard, pack)
	return err
}

func measureObject(scanner *packfile.Scanner, add func(uint64) error) error {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return fmt.Errorf("its pack is damaged: %w", err)
	}
	if err := add(uint64(header.Length)); err != nil {
		return err
	}
	content := bounded{left: header.Length}
	if _, _, err := scanner.NextObject(&content); err != nil || !header.Type.IsDelta() {
		return err
	}
	_, skip := binary.Uvarint(content.start)
	size, _ := binary.Uvarint(content.start[max(skip, 0):])
	return add(size)
}

// bounded keeps the start of an object, and refuses more than its header promised.
type bounded struct {
	start []byte
	left  int64
}

func (b *bounded) Write(p []byte) (int, error) {
	b.left -= int64(len(p))
	if b.left < 0 {
		return 0, errors.New("its pack is damaged: an object is longer than it says")
	}
	b.start = append(b.start, p[:min(len(p), 2*binary.MaxVarintLen64-len(b.start))]...)
	return len(p), nil
}
