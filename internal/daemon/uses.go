package daemon

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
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

// usesPollEvery is how often registries are asked about the releases in use that nobody watches.
func (e *engine) usesPollEvery() time.Duration {
	return min(service.DefaultEvery, time.Duration(e.config.Refresh))
}

// pollUses notices when a release that guards run is removed or gets other bytes, as a watch would.
func (e *engine) pollUses(ctx context.Context) error {
	uses, err := e.service.InUse(ctx)
	if err != nil {
		return err
	}
	// A round that runs out of time does not always leave out the same ones.
	rand.Shuffle(len(uses), func(i, j int) { uses[i], uses[j] = uses[j], uses[i] })
	var failed []error
	asked := packagePolls{}
	for _, u := range uses {
		// A Python package with others beside it is offered as itself.
		name, _, _ := strings.Cut(u.Server, "+")
		target, invalid := prober.ParseTarget(name)
		if invalid != nil || u.Version == "" || target.Kind() == prober.KindRegistry {
			continue
		}
		watches, err := e.service.WatchesOf(ctx, name)
		if err != nil {
			return err
		}
		// A watch hears of all of a package's releases, but of only one of an image's tags.
		if len(watches) > 0 && target.Kind() != prober.KindOCI {
			continue
		}
		if _, err := asked.poll(ctx, e, target.WithVersion(u.Version), u.Version); !errors.Is(err, prober.ErrNotFound) {
			failed = append(failed, err)
		}
	}
	e.wakeDispatcher()
	return errors.Join(failed...)
}

// refreshUses probes again the releases that guards run, watched or not.
func (e *engine) refreshUses(ctx context.Context) error {
	uses, err := e.service.AgingInUse(ctx, time.Duration(e.config.Refresh))
	for _, u := range uses {
		job, refused := e.repeatJob(ctx, trust.Ref{Server: u.Server, Version: u.Version})
		if refused != nil {
			e.log.WithError(refused).WithField("server", u.Server).Warn("a guard uses it, but it cannot be kept fresh")
		}
		err = errors.Join(err, e.update(ctx, func(tx *store.Tx) error {
			if err := tx.NoteUseQueued(ctx, u, time.Now()); err != nil || refused != nil {
				return err
			}
			return tx.AddJob(ctx, &job, time.Now())
		}))
		e.wakeDispatcher()
	}
	return err
}

// repeatJob returns a probe like a release's last. Any other might not boot it,
// which would stop everyone who uses it. If there can be none, the error is a refusal.
func (e *engine) repeatJob(ctx context.Context, u trust.Ref) (store.Job, error) {
	o, err := e.service.Listing(ctx, u, prober.Request{}.Recipe(), false)
	watches, lookErr := e.service.WatchesOf(ctx, u.Server)
	if err = errors.Join(err, lookErr); err != nil {
		return store.Job{}, err
	}
	if o == nil {
		return store.Job{}, trust.Refuse(trust.Invalid, "it has never listed its tools")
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
		return store.Job{}, trust.Refuse(trust.Invalid, "%v", err)
	case len(watches) > 0:
		args, deep = nil, nil // the watch says how
	case len(recipe.Env)+len(recipe.Headers) > 0, o.Remote != nil && len(o.Remote.URLSecrets) > 0,
		strings.Contains(fmt.Sprint(args), "[masked]"):
		return store.Job{}, trust.Refuse(trust.Invalid, "it was probed with values that are not kept, so watch it with them")
	}
	job, err := e.service.JobFor(ctx, target.WithVersion(u.Version).String(), args, deep)
	job.Origin, job.Order.Refresh = store.FromGuard, !job.Remote
	if len(watches) == 0 {
		job.Order.Program = recipe.Program
	}
	return job, err
}
