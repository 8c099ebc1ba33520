package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober"
)

// usesEvery is how often to look for releases in use that have aged.
func (e *engine) usesEvery() time.Duration {
	every := min(time.Duration(e.config.Refresh)/2, time.Minute)
	if e.config.MaxAge > 0 {
		every = min(every, time.Duration(e.config.MaxAge)/4)
	}
	return max(every, 250*time.Millisecond)
}

// refreshUses probes again the releases that guards run, watched or not.
func (e *engine) refreshUses(ctx context.Context) error {
	uses, err := e.service.AgingInUse(ctx, time.Duration(e.config.Refresh))
	for _, u := range uses {
		job, refused := e.jobAgain(ctx, u)
		if refused != nil {
			e.log.WithError(refused).WithField("server", u.Server).Warn("a guard uses it, but it cannot be kept fresh")
		}
		err = errors.Join(err, e.update(ctx, func(tx *store.Tx) error {
			if err := tx.NoteUseQueued(ctx, u, time.Now()); err != nil || refused != nil {
				return err
			}
			return tx.AddJob(ctx, &job, time.Now())
		}))
		e.newJobs.ring()
	}
	return err
}

// jobAgain returns a probe like a release's last. Any other might not boot it,
// which would stop everyone who uses it.
func (e *engine) jobAgain(ctx context.Context, u store.Use) (store.Job, error) {
	o, err := e.service.Listing(ctx, ledger.Ref{Server: u.Server, Version: u.Version}, prober.Request{}.Recipe(), false)
	watches, lookErr := e.service.WatchesOf(ctx, u.Server)
	if err = errors.Join(err, lookErr); err != nil {
		return store.Job{}, err
	}
	if o == nil {
		return store.Job{}, errors.New("it has never listed its tools")
	}
	name, recipe := u.Server, o.Recipe
	if strings.HasPrefix(name, "pypi:") {
		name, _, _ = strings.Cut(name, "+")
		name += "[" + strings.Join(recipe.Extras, ",") + "]"
	}
	target, err := prober.ParseTarget(name)
	if err == nil {
		target, err = target.With(recipe.With...)
	}
	args, deep := recipe.Args, &o.Deep
	switch {
	case err != nil:
		return store.Job{}, err
	case len(watches) > 0:
		args, deep = nil, nil // the watch says how
	case len(recipe.Env)+len(recipe.Headers) > 0, o.Remote != nil && len(o.Remote.URLSecrets) > 0,
		strings.Contains(fmt.Sprint(args), "[masked]"):
		return store.Job{}, errors.New("it was probed with values that are not kept, so watch it with them")
	}
	job, err := e.service.JobFor(ctx, target.WithVersion(u.Version).String(), args, deep)
	job.Origin, job.Order.Refresh = store.FromGuard, !job.Remote
	if len(watches) == 0 {
		job.Order.Program = recipe.Program
	}
	return job, err
}
