package guard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Daemon is the authority of a team's daemon.
type Daemon struct {
	// URL has no trailing slash.
	URL, Token string
	// ReadToken, if it is set, reads the token again after the daemon has refused it.
	ReadToken func() (string, error)
	Client    *http.Client
	// Memory is a folder for the last answers. Grace is how long one stands in for the daemon.
	Memory string
	Grace  time.Duration
	Say    func(text string)
	// Audit tells the daemon that its refusals are not enforced.
	Audit bool

	// replacement is the token that ReadToken last gave.
	replacement atomic.Pointer[string]
}

// errDaemonDown is wrapped by the error for a daemon that gave no answer, as opposed to refusing one.
var errDaemonDown = errors.New("the daemon could not be reached")

const (
	askLimit     = 3 * time.Second
	recheckLimit = 10 * time.Second
	mostAnswer   = 128 << 20
)

// errImpostor is for a network's sign-in page, which answers in the daemon's place.
var errImpostor = fmt.Errorf("%w (something else answered)", errDaemonDown)

// statusError is an answer of the daemon's other than a success.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// statusOf returns the HTTP status behind an error, or 0.
func statusOf(err error) int {
	e, _ := errors.AsType[statusError](err)
	return e.status
}

func (d *Daemon) call(ctx context.Context, limit time.Duration, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, d.URL+"/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	token := d.Token
	if replacement := d.replacement.Load(); replacement != nil {
		token = *replacement
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := d.Client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w (%s)", errDaemonDown, cause(err))
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, mostAnswer))
	if err != nil {
		return nil, fmt.Errorf("%w (%s)", errDaemonDown, cause(err))
	}
	if response.StatusCode == http.StatusUnauthorized && d.ReadToken != nil {
		if replacement, err := d.ReadToken(); err == nil {
			d.replacement.Store(&replacement)
		}
	}
	if status := response.StatusCode; status/100 != 2 {
		return nil, statusError{explainStatus(status, reply), status}
	}
	return reply, nil
}

func explainStatus(status int, reply []byte) error {
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return fmt.Errorf("%w (HTTP %d)", errDaemonDown, status)
	case status == http.StatusUnauthorized:
		return errors.New("the daemon wants a valid token: set MCPSONDE_TOKEN, or give --token-file")
	}
	var problem struct{ Detail string }
	_ = json.Unmarshal(reply, &problem) // the status is enough
	return errors.New(strings.TrimSpace(fmt.Sprintf("the daemon answered HTTP %d %.200s", status, problem.Detail)))
}

// Current implements [Authority]. It asks the daemon itself, and leaves no trace there or here.
func (d *Daemon) Current(ctx context.Context, q permit.Question) (permit.Answer, error) {
	a, _, err := d.current(ctx, q, false)
	return a, err
}

func (d *Daemon) current(ctx context.Context, q permit.Question, launching bool) (permit.Answer, []byte, error) {
	var a permit.Answer
	query := url.Values{"server": {q.Server}, "version": {q.Version}, "range": {q.Range}}
	query.Set("launching", fmt.Sprint(launching))
	query.Set("unguarded", fmt.Sprint(q.Unguarded))
	query.Set("withholds_tools", "true")
	if launching {
		host, _ := os.Hostname() // the token's name still says who asked
		query.Set("host", host)
		query.Set("audit", fmt.Sprint(d.Audit))
	}
	reply, err := d.call(ctx, askLimit, http.MethodGet, "/guard?"+query.Encode(), nil)
	if err == nil && (json.Unmarshal(reply, &a) != nil || a.Server == "") {
		return permit.Answer{}, nil, errImpostor
	}
	return a, reply, err
}

// Ask implements [Authority].
func (d *Daemon) Ask(ctx context.Context, q permit.Question) (permit.Answer, error) {
	dir := d.memoryOf(q.Server)
	file := filepath.Join(dir, hashed(q.Version+" "+q.Range)+".json")
	a, reply, err := d.current(ctx, q, true)
	switch {
	case errors.Is(err, errDaemonDown):
		return d.recall(file, err)
	case err != nil || !a.Allowed:
		// A refusal erases every remembered answer that allowed the server, for any version or range.
		_ = os.RemoveAll(dir)
	default:
		d.rememberDefinitions(q.Server, a.Definitions())
		if err := writeAtomically(file, reply); err != nil {
			d.Say("could not keep the daemon's answer for when it is away: " + err.Error())
		}
	}
	return a, err
}

// Recheck implements [Authority].
func (d *Daemon) Recheck(ctx context.Context, s permit.Session) (permit.Update, error) {
	query := url.Values{
		"server": {s.Server}, "version": {s.Version}, "tree": {s.Tree}, "since": {s.Since.UTC().Format(time.RFC3339)},
	}
	reply, err := d.call(ctx, recheckLimit, http.MethodGet, "/guard/session?"+query.Encode(), nil)
	if err != nil {
		return permit.Update{}, err
	}
	var update permit.Update
	if json.Unmarshal(reply, &update) != nil || update.Server == "" {
		return permit.Update{}, errImpostor
	}
	if update.Stop {
		// A client restarts a server that has ended, and the daemon may be down by then.
		_ = os.RemoveAll(d.memoryOf(s.Server))
	} else {
		d.rememberDefinitions(s.Server, update.Definitions)
	}
	return update, nil
}

// memoryOf returns the folder of a server's remembered answers.
func (d *Daemon) memoryOf(server string) string {
	return filepath.Join(d.Memory, hashed(d.URL+" "+server))
}

// definitionsFile holds the latest decision on a server's definitions, which is later than most of its answers.
const definitionsFile = "definitions.json"

func (d *Daemon) rememberDefinitions(server string, definitions permit.Definitions) {
	file := filepath.Join(d.memoryOf(server), definitionsFile)
	content, _ := json.Marshal(definitions) // it holds only strings
	if known, err := os.ReadFile(file); err == nil && bytes.Equal(known, content) {
		return
	}
	if writeAtomically(file, content) != nil {
		// An older answer could show a denied tool again, so it must not be kept.
		_ = os.RemoveAll(filepath.Dir(file))
	}
}

// hashed makes a file's name of any text.
func hashed(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// writeAtomically replaces a file in one step.
func writeAtomically(file string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(file), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(content)
	if errors.Join(err, f.Close()) != nil {
		return errors.New("the disk may be full")
	}
	return os.Rename(f.Name(), file)
}

// recall returns a remembered answer. Its age is that of its file.
func (d *Daemon) recall(file string, away error) (permit.Answer, error) {
	var a permit.Answer
	text, unread := os.ReadFile(file)
	info, err := os.Stat(file)
	if errors.Join(unread, err) != nil || json.Unmarshal(text, &a) != nil {
		return permit.Answer{}, fmt.Errorf("%w, and has not allowed it here before. Try again when it is back", away)
	}
	// An answer from the future means that the clock was set back.
	age := time.Since(info.ModTime())
	expired := !a.Until.IsZero() && time.Now().After(a.Until)
	if age < -time.Minute || age >= d.Grace || expired {
		return permit.Answer{}, fmt.Errorf("%w, and its last answer is too old. Try again when it is back", away)
	}
	var latest permit.Definitions
	text, err = os.ReadFile(filepath.Join(filepath.Dir(file), definitionsFile))
	if err == nil && json.Unmarshal(text, &latest) == nil && a.Evidence != nil {
		a.DeniedTools, a.Evidence.Approved = latest.DeniedTools, latest.Approved
	}
	d.Say(fmt.Sprintf("%v, so its answer of %s ago is used", away, age.Round(time.Second)))
	return a, nil
}

// Remedy implements [Authority]. It queues a package that nobody has probed, or whose evidence has no tree.
func (d *Daemon) Remedy(ctx context.Context, q permit.Question, a permit.Answer, target prober.Target) string {
	if !a.Unknown {
		return "Ask whoever runs " + d.URL + " to review it."
	}
	advice := fmt.Sprintf("Ask whoever runs %s to add it, with `mcpsonde watch add %s`.", d.URL, target)
	if a.Code == permit.CodeNoTree {
		advice = fmt.Sprintf("Ask whoever runs %s to see `mcpsonde status`, and to probe %s again.", d.URL, target)
	}
	if d.Token == "" || target.Kind() == prober.KindRemote {
		return advice
	}
	order := fmt.Appendf(nil, `{"target":%s}`, quoted(target.String()))
	if q.Range != "" && q.Tag() == "" {
		order = fmt.Appendf(nil, `{"target":%s,"range":%s}`, quoted(target.String()), quoted(q.Range))
	}
	if _, err := d.call(ctx, askLimit, http.MethodPost, "/probes", order); err != nil {
		return fmt.Sprintf("It could not be queued, because %v. %s", err, advice)
	}
	const queued = "It has been queued for a probe, so try again in a few minutes."
	if a.Code == permit.CodeNoTree {
		// The new evidence may wait for review, or the probe may need a key.
		return queued + " If it is still refused, ask whoever runs " + d.URL + " to see `mcpsonde status`."
	}
	return queued
}

// OpenOutbox implements [Authority]. Without a token nothing is sent.
func (d *Daemon) OpenOutbox() *Outbox {
	if d.Token == "" {
		return nil
	}
	return openOutbox(d, filepath.Join(d.Memory, hashed(d.URL)+".outbox"))
}
