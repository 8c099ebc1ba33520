package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// ErrNotFound is wrapped by the error for something that a registry lacks.
var ErrNotFound = errors.New("not found")

// Lacks reports whether a registry's status says that it does not have a thing, or no longer serves it.
func Lacks(status int) bool {
	return status == http.StatusNotFound || status == http.StatusGone || status == http.StatusUnavailableForLegalReasons
}

// ErrDenied is wrapped by the error for a request that a registry refused.
var ErrDenied = errors.New("access was refused: check the registry's credentials")

// RetryError says that a service is overloaded or out of order.
type RetryError struct {
	Host   string
	Status int
	// After is how long the service asked to be left alone, or zero.
	After time.Duration
}

func (e *RetryError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.Host, e.Status, http.StatusText(e.Status))
	if e.After > 0 {
		text += fmt.Sprintf("; try again in %s", e.After)
	}
	return text
}

// Overloaded returns the error for a response that asks to be tried later.
func Overloaded(host string, response *http.Response) *RetryError {
	return &RetryError{Host: host, Status: response.StatusCode, After: retryAfter(response.Header.Get("Retry-After"))}
}

const (
	attempts = 3
	// stall is how long a download may make no progress.
	stall = 45 * time.Second
	// longestPause is the most that is waited for here. More is the caller's choice.
	longestPause = 2 * time.Second
)

// Fetch gets a URL and gives a successful response to read, which must start
// afresh each time: a broken or cut-off transfer is tried again. For a
// conditional request, 304 is a success.
func Fetch(
	ctx context.Context,
	client *http.Client,
	address string,
	header http.Header,
	read func(*http.Response) error,
) error {
	for attempt := 1; ; attempt++ {
		transient, err := fetchOnce(ctx, client, address, header, read)
		pause := time.Duration(attempt) * 100 * time.Millisecond
		if retry, ok := errors.AsType[*RetryError](err); ok {
			pause = max(pause, retry.After)
		}
		giveUp := !transient || attempt == attempts || pause > longestPause
		if err == nil || giveUp {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

func fetchOnce(
	ctx context.Context,
	client *http.Client,
	address string,
	header http.Header,
	read func(*http.Response) error,
) (transient bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false, Cause(err)
	}
	if header != nil {
		request.Header = header.Clone()
	}
	host := request.URL.Host
	watchdog := time.AfterFunc(stall, func() { cancel(fmt.Errorf("nothing arrived for %s", stall)) })
	defer watchdog.Stop()
	response, err := client.Do(request)
	if err != nil {
		return !errors.Is(err, ErrPrivate) && ctx.Err() == nil, fmt.Errorf("%s: %w", host, Cause(err))
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case Lacks(status):
		return false, ErrNotFound
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return false, fmt.Errorf("%s answered %d: %w", host, status, ErrDenied)
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= 500:
		return true, Overloaded(host, response)
	case status != http.StatusOK && (status != http.StatusNotModified || header.Get("If-None-Match") == ""):
		return false, fmt.Errorf("%s answered %d", host, status)
	}
	body := &watchedBody{ReadCloser: response.Body, watchdog: watchdog}
	response.Body = body
	if err = read(response); err != nil && body.broken {
		return ctx.Err() == nil, fmt.Errorf("the transfer from %s broke off: %w", host, err)
	}
	return false, err
}

// Cause strips the URL, which may hold a secret, from an HTTP client's error.
func Cause(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	watchdog *time.Timer
	broken   bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.watchdog.Reset(stall)
	b.broken = b.broken || err != nil && err != io.EOF
	return n, err
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(at).Round(time.Second))
	}
	return 0
}
