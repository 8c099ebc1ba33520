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
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Daemon is the authority of a team's daemon.
type Daemon struct {
	// URL has no trailing slash.
	URL, Token string
	Client     *http.Client
	// Memory is a folder for the last answers. Grace is how long one stands in for the daemon.
	Memory string
	Grace  time.Duration
	Say    func(text string)
}

// errAway is wrapped by the error for a daemon that gave no answer, as opposed to refusing one.
var errAway = errors.New("the daemon could not be reached")

const (
	askLimit   = 3 * time.Second
	mostAnswer = 128 << 20
)

func (d *Daemon) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, d.URL+"/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if request.Header.Set("Content-Type", "application/json"); d.Token != "" {
		request.Header.Set("Authorization", "Bearer "+d.Token)
	}
	response, err := d.Client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w (%s)", errAway, cause(err))
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, mostAnswer))
	switch status := response.StatusCode; {
	case err != nil:
		return nil, fmt.Errorf("%w (%s)", errAway, cause(err))
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return nil, fmt.Errorf("%w (HTTP %d)", errAway, status)
	case status == http.StatusUnauthorized:
		return nil, errors.New("the daemon wants a valid token: set MCPSONDE_TOKEN, or give --token-file")
	case status/100 != 2:
		var problem struct{ Detail string }
		_ = json.Unmarshal(reply, &problem) // the status is enough
		return nil, errors.New(strings.TrimSpace(fmt.Sprintf("the daemon answered HTTP %d %.200s", status, problem.Detail)))
	}
	return reply, nil
}

// Current asks the daemon itself, and leaves no trace there or here.
func (d *Daemon) Current(ctx context.Context, q permit.Question) (permit.Answer, error) {
	a, _, err := d.current(ctx, q, false)
	return a, err
}

func (d *Daemon) current(ctx context.Context, q permit.Question, launching bool) (permit.Answer, []byte, error) {
	var a permit.Answer
	query := url.Values{"server": {q.Server}, "version": {q.Version}, "range": {q.Range}}
	query.Set("launching", fmt.Sprint(launching))
	query.Set("unguarded", fmt.Sprint(q.Unguarded))
	reply, err := d.call(ctx, http.MethodGet, "/guard?"+query.Encode(), nil)
	// A network's sign-in page answers in the daemon's place.
	if err == nil && (json.Unmarshal(reply, &a) != nil || a.Server == "") {
		return permit.Answer{}, nil, fmt.Errorf("%w (something else answered)", errAway)
	}
	return a, reply, err
}

// Ask implements [Authority].
func (d *Daemon) Ask(ctx context.Context, q permit.Question) (permit.Answer, error) {
	hashed := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return hex.EncodeToString(sum[:16])
	}
	dir := filepath.Join(d.Memory, hashed(d.URL+" "+q.Server))
	file := filepath.Join(dir, hashed(q.Version+" "+q.Range)+".json")
	a, reply, err := d.current(ctx, q, true)
	switch {
	case errors.Is(err, errAway):
		return d.recall(file, err)
	case err != nil || !a.Allowed:
		// No earlier yes about the server may outlive this no, however it was asked for.
		_ = os.RemoveAll(dir)
	default:
		if err := remember(file, reply); err != nil {
			d.Say("could not keep the daemon's answer for when it is away: " + err.Error())
		}
	}
	return a, err
}

// remember replaces a file in one step. Its time is that of the answer.
func remember(file string, answer []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(file), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if _, err = f.Write(answer); errors.Join(err, f.Close()) != nil {
		return errors.New("the disk may be full")
	}
	return os.Rename(f.Name(), file)
}

func (d *Daemon) recall(file string, away error) (permit.Answer, error) {
	var a permit.Answer
	text, unread := os.ReadFile(file)
	info, err := os.Stat(file)
	if errors.Join(unread, err) != nil || json.Unmarshal(text, &a) != nil {
		return permit.Answer{}, fmt.Errorf("%w, and has not allowed it here before. Try again when it is back", away)
	}
	// An answer from the future means that the clock was set back.
	age := time.Since(info.ModTime())
	if age < -time.Minute || age >= d.Grace || !a.Until.IsZero() && time.Now().After(a.Until) {
		return permit.Answer{}, fmt.Errorf("%w, and its last answer is too old. Try again when it is back", away)
	}
	d.Say(fmt.Sprintf("%v, so its answer of %s ago is used", away, age.Round(time.Second)))
	return a, nil
}

// Remedy implements [Authority]. It queues a package that nobody has probed.
func (d *Daemon) Remedy(ctx context.Context, a permit.Answer, target prober.Target) string {
	if !a.Unknown {
		return "Ask whoever runs " + d.URL + " to review it."
	}
	advice := fmt.Sprintf("Ask whoever runs %s to add it, with `mcpsonde watch add %s`.", d.URL, target)
	if d.Token == "" || target.Kind() == prober.KindRemote {
		return advice
	}
	order := fmt.Appendf(nil, `{"target":%s}`, quoted(target.String()))
	if _, err := d.call(ctx, http.MethodPost, "/probes", order); err != nil {
		return fmt.Sprintf("It could not be queued, because %v. %s", err, advice)
	}
	return "It has been queued for a probe, so try again in a few minutes."
}

// Report implements [Authority]. Without a token it sends nothing.
func (d *Daemon) Report(ctx context.Context, r permit.Report) error {
	body, err := json.Marshal(r)
	if err == nil && d.Token != "" {
		_, err = d.call(ctx, http.MethodPost, "/guard/reports", body)
	}
	return err
}
