package guard

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Outbox delivers launches and reports to the daemon. Each is a file until the daemon has it, so
// what one guard cannot deliver, the next one on this host does. A nil Outbox drops everything.
type Outbox struct {
	daemon *Daemon
	dir    string

	added, closing, done chan struct{}
	abandon              context.CancelFunc

	mu sync.Mutex
	// unsaved holds the records that could not be written to a file.
	unsaved []record
}

// record is a request's body. Its kind is the last part of the route, and of its file's name.
type record struct {
	kind string
	body []byte
	at   time.Time
}

const (
	launchRecord = "launches"
	reportRecord = "reports"

	mostSavedRecords = 2000
	deliveryLimit    = 30 * time.Second
	// closeLimit is how long deliveries may hold up the guard's exit.
	closeLimit = 5 * time.Second
)

func openOutbox(d *Daemon, dir string) *Outbox {
	ctx, abandon := context.WithCancel(context.Background())
	o := &Outbox{
		daemon: d, dir: dir, abandon: abandon,
		added: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go o.run(ctx)
	return o
}

func (o *Outbox) add(kind string, content any) {
	if o == nil {
		return
	}
	body, err := json.Marshal(content)
	if err != nil {
		o.daemon.Say("could not tell the daemon: " + err.Error())
		return
	}
	r := record{kind: kind, body: body, at: time.Now()}
	name := fmt.Sprintf("%020d-%s.%s", r.at.UnixNano(), rand.Text(), kind)
	if len(o.files()) >= mostSavedRecords || writeAtomically(filepath.Join(o.dir, name), body) != nil {
		o.mu.Lock()
		o.unsaved = append(o.unsaved, r)
		o.mu.Unlock()
	}
	select {
	case o.added <- struct{}{}:
	default:
	}
}

// close makes a last attempt to deliver what is left.
func (o *Outbox) close() {
	if o == nil {
		return
	}
	close(o.closing)
	defer time.AfterFunc(closeLimit, o.abandon).Stop()
	<-o.done
}

func (o *Outbox) run(ctx context.Context) {
	defer close(o.done)
	defer o.abandon()
	var retry <-chan time.Time
	for failures := 0; ; {
		select {
		case <-o.closing:
			o.finish(ctx)
			return
		case <-o.added:
		case <-retry:
		}
		if o.deliverAll(ctx) == nil {
			failures, retry = 0, nil
			continue
		}
		retry = time.After(backoff(failures))
		failures++
	}
}

// finish waits for a daemon that is busy, but not for one that is down.
func (o *Outbox) finish(ctx context.Context) {
	err := o.deliverAll(ctx)
	for statusOf(err) == http.StatusTooManyRequests && sleep(ctx.Done(), backoff(0)) {
		err = o.deliverAll(ctx)
	}
	isReport := func(name string) bool { return strings.HasSuffix(name, reportRecord) }
	if err != nil && slices.ContainsFunc(o.files(), isReport) {
		o.daemon.Say(fmt.Sprintf("what was withheld will be reported at the next launch, because %v", err))
	}
}

// files returns the names of the saved records, oldest first.
func (o *Outbox) files() []string {
	entries, _ := os.ReadDir(o.dir) // it is made with the first record
	var names []string
	for _, entry := range entries {
		if kind := filepath.Ext(entry.Name()); kind == "."+launchRecord || kind == "."+reportRecord {
			names = append(names, entry.Name())
		}
	}
	return names
}

// deliverAll stops at the first record that must be tried again.
func (o *Outbox) deliverAll(ctx context.Context) error {
	o.mu.Lock()
	unsaved := o.unsaved
	o.mu.Unlock()
	for _, r := range unsaved {
		if err := o.deliver(ctx, r); err != nil {
			return err
		}
		o.mu.Lock()
		o.unsaved = o.unsaved[1:]
		o.mu.Unlock()
	}
	for _, name := range o.files() {
		if err := o.deliverFile(ctx, filepath.Join(o.dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// deliverFile leaves alone a file that another guard is delivering, or has just delivered.
func (o *Outbox) deliverFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	defer file.Close()
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	body, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	r := record{kind: strings.TrimPrefix(filepath.Ext(path), "."), body: body, at: info.ModTime()}
	if err := o.deliver(ctx, r); err != nil {
		return err
	}
	return os.Remove(path)
}

// deliver fails only if another attempt could succeed. One with a removed token can, once it is replaced.
func (o *Outbox) deliver(ctx context.Context, r record) error {
	route := fmt.Sprintf("/guard/%s?age=%d", r.kind, max(time.Since(r.at), 0)/time.Second)
	reply, err := o.daemon.call(ctx, deliveryLimit, http.MethodPost, route, r.body)
	switch {
	case err == nil && !json.Valid(reply):
		return errImpostor
	case errors.Is(err, errDaemonDown), statusOf(err) == http.StatusUnauthorized:
		return err
	case err != nil && r.kind == reportRecord:
		// A refused launch is not logged, since the token may be only for reading.
		o.daemon.Say("could not report what was withheld: " + err.Error())
	}
	return nil
}
