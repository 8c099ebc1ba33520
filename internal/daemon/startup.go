package daemon

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/jackc/pgx/v5/pgconn"
)

// databaseRetry is the wait between attempts to reach a database that is down.
const databaseRetry = time.Second

// startEngine starts the first engine, and waits for as long as the database is
// away. It calls onWait before it first waits. release ends the claim on the store.
func (d *daemon) startEngine(ctx context.Context, onWait func()) (release func(), err error) {
	release, err = d.tryStart(ctx)
	if !databaseIsDown(err) {
		return release, err
	}
	onWait()
	// The service counts as started, as it does if the database goes away later.
	// Otherwise systemd would hold up the boot, and kill it at the start timeout.
	notify(systemd.SdNotifyReady + "\nSTATUS=Waiting for PostgreSQL")
	defer notify("STATUS=")
	waiting, stopFeeding := context.WithCancel(ctx)
	defer stopFeeding()
	go feedWatchdog(waiting)

	logged := ""
	for databaseIsDown(err) {
		if err.Error() != logged {
			logged = err.Error()
			d.logWithAddress().WithError(err).Warn("waiting for the database")
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(databaseRetry):
		}
		release, err = d.tryStart(ctx)
	}
	return release, err
}

func (d *daemon) tryStart(ctx context.Context) (release func(), err error) {
	e, err := d.open(ctx, d.Config)
	if err != nil {
		return nil, err
	}
	release, err = d.lockStore(ctx, e)
	if err != nil {
		e.close()
		return nil, err
	}
	if err := e.start(ctx); err != nil {
		release()
		e.close()
		return nil, err
	}
	d.swap.Lock()
	defer d.swap.Unlock()
	d.engine = e
	return release, nil
}

// databaseIsDown tells a PostgreSQL that cannot be reached, or is starting or stopping,
// from one that answers and refuses us. Waiting does not mend a password or a certificate.
func databaseIsDown(err error) bool {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		const shuttingDown, crashed, startingUp, tooManyConnections = "57P01", "57P02", "57P03", "53300"
		switch answer.Code {
		case shuttingDown, crashed, startingUp, tooManyConnections:
			return true
		case "08P01":
			// PgBouncer uses this code both for a wrong password and for a server that is down.
			return !strings.Contains(answer.Message, "auth") && !strings.Contains(answer.Message, "no such")
		}
		return strings.HasPrefix(answer.Code, "08") // the class of connection faults
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		const tlsAlert = "remote error"
		return network.Op != tlsAlert
	}
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	unanswered := errors.Is(err, io.EOF) || errors.Is(err, context.DeadlineExceeded)
	connectionLost := errors.Is(err, io.ErrUnexpectedEOF) || connecting && unanswered
	return unresolved || connectionLost
}

// watchdogTicker ticks often enough for systemd's watchdog, if there is one.
func watchdogTicker() *time.Ticker {
	timeout, _ := systemd.SdWatchdogEnabled(false)
	if timeout == 0 {
		return time.NewTicker(time.Hour) // nothing is listening
	}
	return time.NewTicker(timeout / 3)
}

// feedWatchdog runs by itself, since one attempt to connect can outlast the watchdog.
func feedWatchdog(ctx context.Context) {
	ticker := watchdogTicker()
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			notify(systemd.SdNotifyWatchdog)
		}
	}
}

// answerWhileWaiting stands in for every route until there is an engine.
func answerWhileWaiting(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthz" {
		_, _ = io.WriteString(w, "ok\n")
		return
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = io.WriteString(w, `{"title":"Service Unavailable","status":503,"detail":"the store does not answer"}`+"\n")
}
