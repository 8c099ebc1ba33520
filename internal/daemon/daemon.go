// Package daemon is the long-running service: a scheduler that turns watches
// and registries into jobs, workers that probe and send webhooks, and the HTTP
// interface.
//
// All that matters is in the store, so a process can be killed at any moment. An
// accepted probe is a row in the store's jobs; the dispatcher hands its id to
// the queue; and the worker ends the row in the transaction that files the
// result. Likewise the events table is the webhooks' outbox.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
)

// Options says what to run.
type Options struct {
	Config *config.Config
	// Reload reads the settings again, on SIGHUP.
	Reload func() (*config.Config, error)
	// Serve adds the HTTP interface and the configured watches to a worker.
	Serve bool
}

// daemon is what outlives a reload.
type daemon struct {
	Options
	log     *logrus.Logger
	metrics *metrics
	address string

	// swap guards engine against requests. Only Run's goroutine changes it.
	// It is nil until the database has first answered.
	swap   sync.Mutex
	engine *engine
}

// Run works until ctx ends, and then stops gracefully.
func Run(ctx context.Context, o Options) error {
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)

	d := &daemon{Options: o, log: newLogger()}
	d.metrics = newMetrics(d)
	var listener net.Listener
	if o.Serve {
		var err error
		if listener, err = net.Listen("tcp", o.Config.Listen); err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		defer listener.Close()
		d.address = listener.Addr().String()
	}
	failed := make(chan error, 1)
	server := &http.Server{
		Handler:           d,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
	}
	// A request waits in the listener for the engine, unless the database is down.
	answer := sync.OnceFunc(func() {
		if o.Serve {
			go func() { failed <- server.Serve(listener) }()
		}
	})
	release, err := d.startEngine(ctx, answer)
	if err != nil && ctx.Err() != nil {
		return nil //nolint:nilerr // it was told to stop
	}
	if err != nil {
		return err
	}
	defer func() { d.engine.close() }()
	defer release()
	answer()
	fields := logrus.Fields{"version": buildinfo.Version(), "data_dir": o.Config.DataDir}
	d.logWithAddress().WithFields(fields).Info("ready")
	notify(systemd.SdNotifyReady)

	err = d.supervise(ctx, reloads, failed)
	notify(systemd.SdNotifyStopping)
	d.log.Info("stopping")
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_ = server.Shutdown(draining) // past the grace, open requests end with the process
	d.engine.stop()
	return err
}

func (d *daemon) logWithAddress() logrus.FieldLogger {
	if !d.Serve {
		return d.log
	}
	return d.log.WithField("url", "http://"+d.address)
}

// lockStore makes this the only daemon of a SQLite store. Any lease in the store is then a dead
// daemon's, and is released. A PostgreSQL store can be shared, so it takes no lock.
func (d *daemon) lockStore(ctx context.Context, e *engine) (release func(), err error) {
	s := e.store
	if s.Shared() {
		return func() {}, nil
	}
	if !d.Serve {
		return nil, errors.New("a worker needs the PostgreSQL database that serve uses: give --database postgres://…")
	}
	lock, err := os.OpenFile(s.Path()+".daemon", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { _ = lock.Close() }
	// A killed daemon's lock can outlast it by a moment.
	for try := 0; syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil; try++ {
		if try == 20 {
			release()
			return nil, fmt.Errorf("another daemon is running on %s", filepath.Dir(s.Path()))
		}
		time.Sleep(50 * time.Millisecond)
	}
	return release, e.releaseLeases(ctx, time.Now().Add(time.Hour))
}

func (d *daemon) supervise(ctx context.Context, reloads <-chan os.Signal, failed <-chan error) error {
	watchdog := watchdogTicker()
	defer watchdog.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-reloads:
			notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
			if err := d.reload(ctx); err != nil {
				return err
			}
			notify(systemd.SdNotifyReady)
		case <-watchdog.C:
			if d.engine.alive() {
				notify(systemd.SdNotifyWatchdog)
			}
		}
	}
}

// reload moves to a new engine, or keeps the old one if the settings are bad.
// It fails only if it has been left with neither.
func (d *daemon) reload(ctx context.Context) error {
	next, err := d.openReloaded(ctx)
	if err != nil {
		d.log.WithError(err).Error("not reloaded; the old settings stay")
		d.reportReload(err)
		return nil
	}
	previous := d.engine
	d.swap.Lock()
	d.engine = next
	d.swap.Unlock()
	previous.stop()
	go func() { // a slow client must hold up neither the reload nor other requests
		previous.requests.Wait()
		previous.close()
	}()
	if err := next.start(ctx); err != nil {
		d.reportReload(err)
		return err
	}
	d.log.Info("reloaded")
	d.reportReload(nil)
	return nil
}

// openReloaded reads the settings again, and opens an engine with them.
func (d *daemon) openReloaded(ctx context.Context) (*engine, error) {
	c, err := d.Reload()
	if err != nil {
		return nil, err
	}
	if c.Listen != d.Config.Listen || c.DataDir != d.Config.DataDir || c.Database != d.Config.Database {
		return nil, errors.New("listen, data_dir and database change only with a restart")
	}
	return d.open(ctx, c)
}

// acquireEngine returns the engine, which no reload closes until done is called. It is
// nil while the daemon first waits for its database.
func (d *daemon) acquireEngine() (e *engine, done func()) {
	d.swap.Lock()
	defer d.swap.Unlock()
	if d.engine == nil {
		return nil, func() {}
	}
	d.engine.requests.Add(1)
	return d.engine, d.engine.requests.Done
}

func (d *daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e, done := d.acquireEngine()
	defer done()
	if e == nil {
		answerWhileWaiting(w, r)
		return
	}
	e.handler.ServeHTTP(w, r)
}

// notify tells systemd, if it is listening.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }
