package daemon

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober"
)

// syncMark is how far the registry has been read.
type syncMark struct {
	// Since is zero until one whole pass is done.
	Since time.Time `json:"since,omitzero"`
	// Cursor and Began belong to a pass that is under way.
	Cursor string    `json:"cursor,omitempty"`
	Began  time.Time `json:"began,omitzero"`
	DueAt  time.Time `json:"due_at,omitzero"`
}

// clockSlack is how far the registry's clock may be behind ours.
const clockSlack = 5 * time.Minute

// syncRegistry reads pages for as long as a pass is due. Each page is stored
// with its jobs, so a pass goes on where a restart broke it off.
func (e *engine) syncRegistry(ctx context.Context) error {
	settings := e.config.RegistrySync
	// Other settings choose other entries, so they start from the beginning.
	name := "registry " + digest(fmt.Sprint(e.config.MCPRegistry, settings.Namespaces, settings.Remotes))
	mark, _, err := store.Mark[syncMark](ctx, e.store.Reader, name)
	if err != nil {
		return err
	}
	end := time.Now().Add(roundTimeout / 2)
	for !time.Now().Before(mark.DueAt) && time.Now().Before(end) {
		jobs, failure := e.readPage(ctx, &mark)
		if failure != nil {
			mark.DueAt = time.Now().Add(max(min(time.Duration(settings.Every), time.Minute), retryAfter(failure)))
			e.log.WithError(failure).Warn("could not read the MCP registry")
		}
		err = e.update(ctx, func(tx *store.Tx) error {
			if err := store.PutMark(ctx, tx, name, mark); err != nil {
				return err
			}
			return tx.AddJobs(ctx, jobs, time.Now())
		})
		e.wakeDispatcher()
		if err != nil {
			return err
		}
	}
	return nil
}

// readPage returns the jobs for the next page, and moves the mark past it.
func (e *engine) readPage(ctx context.Context, mark *syncMark) ([]store.Job, error) {
	if mark.Cursor == "" {
		mark.Began = time.Now()
	}
	page, err := e.service.Prober.RegistryPage(ctx, mark.Since, mark.Cursor)
	if err != nil {
		if _, passing := errors.AsType[*prober.RetryError](err); !passing && ctx.Err() == nil {
			mark.Cursor = "" // it may be the cursor that is refused
		}
		return nil, err
	}
	var jobs []store.Job
	for _, entry := range page.Entries {
		wanted, err := e.wants(ctx, entry, mark.Since)
		if err != nil {
			return nil, err
		}
		if wanted {
			jobs = append(jobs, store.Job{
				Server: entry.Target.Server(),
				Remote: !entry.HasPackage,
				Origin: store.FromRegistry,
				Order: store.Order{
					Target:    entry.Target.String(),
					Deep:      true,
					Untrusted: true,
					NoRemotes: !e.config.RegistrySync.Remotes,
				},
			})
		}
	}
	if len(jobs)+page.Unreadable > 0 {
		fields := logrus.Fields{"wanted": len(jobs), "unreadable": page.Unreadable}
		e.log.WithFields(fields).Info("read a page of the MCP registry")
	}
	if page.Next == "" || page.Next == mark.Cursor {
		*mark = syncMark{
			Since: mark.Began.Add(-clockSlack),
			DueAt: time.Now().Add(jittered(time.Duration(e.config.RegistrySync.Every))),
		}
	} else {
		mark.Cursor = page.Next
	}
	return jobs, nil
}

// wants chooses each server's latest release on the first pass, and afterwards
// every release that is new or has changed since it was probed.
func (e *engine) wants(ctx context.Context, entry prober.RegistryListing, since time.Time) (bool, error) {
	settings := e.config.RegistrySync
	canProbe := entry.HasPackage || entry.HasRemote && settings.Remotes
	if !inNamespaces(settings, entry.Name) || !canProbe {
		return false, nil
	}
	probed, err := e.store.Standing(ctx, entry.Target.Server(), entry.Version)
	if errors.Is(err, store.ErrNotFound) {
		return entry.Status != "deleted" && (entry.Latest || !since.IsZero()), nil
	}
	return probed.ObservedAt.Before(entry.UpdatedAt), err
}

func inNamespaces(settings config.RegistrySync, name string) bool {
	namespace, _, _ := strings.Cut(strings.ToLower(name), "/")
	return len(settings.Namespaces) == 0 || slices.ContainsFunc(settings.Namespaces, func(pattern string) bool {
		matched, _ := path.Match(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(pattern), "/*"), "/"), namespace)
		return matched
	})
}
