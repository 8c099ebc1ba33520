package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// DefaultEvery is how often a watch is polled unless it says otherwise.
const DefaultEvery = 5 * time.Minute

const shortestEvery = 100 * time.Millisecond

var (
	errTooOften = invalid(errors.New("a watch is polled at most every 100ms"))
	errNoWatch  = &trust.Error{Problem: trust.Unknown, Message: "there is no such watch; `mcpsonde watch ls` lists them"}
)

// newWatch checks a watch and makes it ready to store.
func newWatch(w config.Watch, origin store.Origin) (store.Watch, error) {
	order, target, err := Storable(store.Order{
		Target: w.Target, Args: w.Args, Env: w.Env, Headers: w.Headers, Program: w.Program,
		Deep: w.Deep == nil || *w.Deep, Timeout: time.Duration(w.Timeout), Untrusted: origin == store.FromAPI,
	})
	if err != nil {
		return store.Watch{}, err
	}
	every := cmp.Or(time.Duration(w.Every), DefaultEvery)
	if every < shortestEvery {
		return store.Watch{}, errTooOften
	}
	return store.Watch{
		ID:     order.Key(),
		Server: cmp.Or(target.Server(), order.Target),
		Origin: origin,
		Order:  order,
		Every:  every,
	}, nil
}

// AddWatch stores a watch, or changes the one with the same target and recipe.
// A running daemon takes it up by itself.
func (s *Service) AddWatch(ctx context.Context, w config.Watch, origin store.Origin) (store.Watch, error) {
	watch, err := newWatch(w, origin)
	if err != nil {
		return watch, err
	}
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		old, err := tx.Watch(ctx, watch.ID)
		switch {
		case errors.Is(err, store.ErrNotFound) && origin == store.FromAPI:
			target, _ := prober.ParseTarget(watch.Order.Target) // it has been parsed before
			if err := s.checkAddress(target); err != nil {
				return err
			}
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return err
		case old.Origin == store.FromConfig:
			return inConfiguration(old)
		case origin == store.FromAPI:
			watch.Origin, watch.Order.Untrusted = old.Origin, old.Order.Untrusted // the operator typed this very target
		}
		return tx.PutWatch(ctx, &watch)
	})
	return watch, err
}

// EditWatch changes how often and how deeply a watch probes, and keeps the rest.
// A zero interval and a nil depth stay as they were.
func (s *Service) EditWatch(
	ctx context.Context,
	id string,
	every time.Duration,
	deep *bool,
) (w store.Watch, err error) {
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		w, err = tx.Watch(ctx, id)
		switch {
		case errors.Is(err, store.ErrNotFound):
			return errNoWatch
		case err != nil:
			return err
		case w.Origin == store.FromConfig:
			return inConfiguration(w)
		}
		w.Every = cmp.Or(every, w.Every)
		if deep != nil {
			w.Order.Deep = *deep
		}
		if w.Every < shortestEvery {
			return errTooOften
		}
		return tx.PutWatch(ctx, &w)
	})
	return w, err
}

// WatchesOn returns the watches of a target that a caller of the API names,
// whatever arguments they give it.
func (s *Service) WatchesOn(ctx context.Context, target string) ([]store.Watch, error) {
	order, parsed, err := Storable(store.Order{Target: target, Untrusted: true})
	if err != nil {
		return nil, err
	}
	watches, err := s.store.WatchesOf(ctx, parsed.Server())
	otherTarget := func(w store.Watch) bool { return parsed.Kind() != prober.KindRemote && w.Order.Target != order.Target }
	return slices.DeleteFunc(watches, otherTarget), err
}

func inConfiguration(w store.Watch) error {
	return invalid(fmt.Errorf("the watch on %s comes from the configuration file: change it there", w.Order.Target))
}

// RemoveWatches removes the watch with an id, or all those of a target or
// server. Their history stays.
func (s *Service) RemoveWatches(ctx context.Context, name string) (removed []store.Watch, err error) {
	names := []string{name}
	if order, _, err := Storable(store.Order{Target: name}); err == nil {
		names = append(names, order.Target)
	}
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		if removed, err = tx.Watches(ctx, "", 0); err != nil {
			return err
		}
		removed = slices.DeleteFunc(removed, func(w store.Watch) bool {
			return w.ID != name && !slices.Contains(names, w.Order.Target) && !slices.Contains(names, w.Server)
		})
		if len(removed) == 0 {
			return errNoWatch
		}
		for _, w := range removed {
			if w.Origin == store.FromConfig {
				return inConfiguration(w)
			}
			if err := tx.RemoveWatch(ctx, &w, s.Now()); err != nil {
				return err
			}
		}
		return nil
	})
	return removed, err
}

// ConfiguredWatches checks the watches of the configuration file.
func ConfiguredWatches(c *config.Config) ([]store.Watch, error) {
	watches := make([]store.Watch, len(c.Watches))
	for i, w := range c.Watches {
		var err error
		if watches[i], err = newWatch(w, store.FromConfig); err != nil {
			return nil, fmt.Errorf("watch %d in %s: %w", i+1, c.File, err)
		}
	}
	return watches, nil
}

// SetConfiguredWatches makes the stored watches that come from the
// configuration file match it.
func (s *Service) SetConfiguredWatches(ctx context.Context, configured []store.Watch) error {
	wanted := map[string]store.Watch{}
	for _, w := range configured {
		wanted[w.ID] = w
	}
	return s.store.Update(ctx, func(tx *store.Tx) error {
		stored, err := tx.Watches(ctx, "", 0)
		if err != nil {
			return err
		}
		for _, w := range stored {
			if _, kept := wanted[w.ID]; w.Origin == store.FromConfig && !kept {
				if err := tx.RemoveWatch(ctx, &w, s.Now()); err != nil {
					return err
				}
			}
		}
		for _, w := range wanted {
			if err := tx.PutWatch(ctx, &w); err != nil {
				return err
			}
		}
		return nil
	})
}

// Trigger queues a probe for a caller of the API, or returns the one that is
// already pending for the same release and recipe. A server that is watched is
// probed as its watch says, unless the caller gives arguments of its own.
func (s *Service) Trigger(ctx context.Context, target string, args []string, deep *bool) (store.Job, error) {
	job, err := s.JobFor(ctx, target, args, deep)
	if err != nil {
		return job, err
	}
	return s.Enqueue(ctx, job)
}

// Enqueue queues a job from [Service.JobFor].
func (s *Service) Enqueue(ctx context.Context, job store.Job) (store.Job, error) {
	err := s.store.Update(ctx, func(tx *store.Tx) error { return tx.AddJob(ctx, &job, s.Now()) })
	return job, err
}

// JobFor returns the job that [Service.Trigger] would queue, or its refusal.
func (s *Service) JobFor(ctx context.Context, target string, args []string, deep *bool) (store.Job, error) {
	order, parsed, err := Storable(store.Order{Target: target, Args: args, Deep: true, Untrusted: true})
	watch, lookErr := s.WatchToProbeWith(ctx, parsed.Server())
	if lookErr != nil {
		return store.Job{}, lookErr
	}
	remote := parsed.Kind() == prober.KindRemote
	if watch != nil && len(args) == 0 && parsed.Server() != "" {
		order, err = watch.Order, nil
		if !remote {
			order.Target = parsed.String()
		}
	}
	if err != nil {
		return store.Job{}, err
	}
	if order.Untrusted {
		if err := s.checkAddress(parsed); err != nil {
			return store.Job{}, err
		}
	}
	if deep != nil {
		order.Deep = *deep
	}
	return store.Job{Server: parsed.Server(), Remote: remote, Origin: store.FromAPI, Order: order}, nil
}

// WatchToProbeWith returns the one of a server's watches whose arguments and secrets are the
// likeliest to work, or nil if it has none.
func (s *Service) WatchToProbeWith(ctx context.Context, server string) (*store.Watch, error) {
	watches, err := s.store.WatchesOf(ctx, server)
	if err != nil || len(watches) == 0 {
		return nil, err
	}
	if len(watches) == 1 {
		return &watches[0], nil
	}
	status, err := s.Status(ctx, server, "")
	if err != nil {
		return nil, err
	}
	var deciding observation.Observation
	if status.Point != 0 {
		if deciding, err = s.Summary(ctx, status); err != nil && !errors.Is(err, trust.ErrDamaged) {
			return nil, err
		}
	}
	gaveTheState := func(w store.Watch) bool {
		return deciding.Failure == nil && slices.Equal(w.Order.Args, deciding.Recipe.Args) &&
			Supplies(w.Order, deciding.Recipe)
	}
	worked := func(w store.Watch) bool { return w.LastProbe != nil && !w.LastProbe.Failed() }
	untried := func(w store.Watch) bool { return w.LastProbe == nil }
	for _, preferred := range []func(store.Watch) bool{
		func(w store.Watch) bool { return worked(w) && gaveTheState(w) }, worked, gaveTheState, untried,
	} {
		if i := slices.IndexFunc(watches, preferred); i >= 0 {
			return &watches[i], nil
		}
	}
	return &watches[0], nil
}

// Supplies reports whether an order has a value for all that a probe was given.
func Supplies(o store.Order, r observation.Recipe) bool {
	lacks := func(name string) bool { return o.Env[name] == "" }
	return len(o.Args) >= len(r.Args) && len(o.Headers) >= len(r.Headers) && !slices.ContainsFunc(r.Env, lacks)
}

// WithRange returns an order for the release that an installer would take from a range.
func WithRange(order store.Order, versions string) (store.Order, error) {
	target, err := prober.ParseTarget(order.Target)
	ranged := target.Kind() == prober.KindNPM || target.Kind() == prober.KindPyPI
	if err != nil || !ranged || target.Version() != "" {
		return order, invalid(errors.New("a range goes with an npm or Python package that names no version"))
	}
	order.Range = versions
	return order, nil
}

// checkAddress refuses at once what the address guard is sure to refuse when it dials.
func (s *Service) checkAddress(t prober.Target) error {
	if err := s.Prober.CheckAddress(t); err != nil {
		return invalid(fmt.Errorf("%w; watch it from the command line, or set allow_private in the configuration", err))
	}
	return nil
}
