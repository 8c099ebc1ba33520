package service

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Resolve looks up an order's references and makes a request of it. Text that
// the operator did not write is never read for references.
func Resolve(o store.Order) (prober.Request, error) {
	if o.Untrusted {
		return request(o, nil)
	}
	return request(o, config.Secret)
}

func request(o store.Order, secret func(kind, name string) (string, error)) (prober.Request, error) {
	var (
		failed  error
		secrets []string
	)
	expand := func(text string) string {
		if secret == nil {
			return text
		}
		expanded, err := config.Substitute(text, func(kind, name string) (string, error) {
			value, err := secret(kind, name)
			secrets = append(secrets, value)
			return value, err
		})
		if failed == nil {
			failed = err
		}
		return expanded
	}
	r := prober.Request{
		Env: map[string]string{}, Headers: map[string]string{}, Program: o.Program,
		Deep: o.Deep, Timeout: o.Timeout, Untrusted: o.Untrusted, Refresh: o.Refresh, NoRemotes: o.NoRemotes,
	}
	target := expand(o.Target)
	inTarget := slices.Clone(secrets)
	for _, arg := range o.Args {
		r.Args = append(r.Args, expand(arg))
	}
	for name, value := range o.Env {
		r.Env[name] = expand(value)
	}
	for name, value := range o.Headers {
		r.Headers[name] = expand(value)
	}
	if failed != nil {
		return r, failed
	}
	r.Secrets = secrets
	if o.Untrusted && !published(target) {
		return r, notPublished(target) // before parsing, which would tell what files exist
	}
	var err error
	r.Target, err = prober.ParseTarget(target)
	wouldShow := func(s string) bool { return s != "" && (err != nil || strings.Contains(r.Target.String(), s)) }
	if slices.ContainsFunc(inTarget, wouldShow) {
		return r, fmt.Errorf("%s: a secret there would become part of the server's id; "+
			"send it in a header or a query parameter such as token", o.Target)
	}
	return r, err
}

// published reports whether a target's form is that of a package or an endpoint.
func published(target string) bool {
	scheme, _, found := strings.Cut(strings.TrimSpace(target), ":")
	return found &&
		slices.Contains([]string{"npm", "pypi", "oci", "registry", "pkg", "http", "https"}, strings.ToLower(scheme))
}

func notPublished(target string) error {
	target = strings.TrimSpace(target)
	if t, err := prober.ParseTarget("npm:" + target); err == nil && !strings.Contains(t.Server(), ".") {
		//nolint:staticcheck // it ends in a question
		return fmt.Errorf("the target does not say which registry it is in. Did you mean `npm:%s`?", target)
	}
	return errors.New(
		"the target must be a package (npm:, pypi:, oci:, registry:) or an http(s) URL, not a path or a command",
	)
}

// fakeSecret fills references while an order is only being checked, since the
// daemon may have secrets that whoever adds a watch has not.
const fakeSecret = "x7Kq2mVb9RtL4wZc8NpY3hDf6JsG1aEu"

func isFakeSecret(value string) bool {
	return strings.Contains(value, fakeSecret) || strings.Contains(value, config.Placeholder)
}

// Storable checks that an order can be stored, which means that it holds no
// secret, and returns it with its target in the usual spelling.
func Storable(o store.Order) (store.Order, prober.Target, error) {
	secret := func(_, _ string) (string, error) { return fakeSecret, nil }
	if o.Untrusted {
		secret = nil
	}
	r, err := request(o, secret)
	if err != nil {
		return o, r.Target, invalid(err)
	}
	if r.Target.Kind() == prober.KindRemote && len(o.Args) > 0 {
		return o, r.Target, invalid(errors.New("a remote server takes no arguments"))
	}
	if o.Timeout < 0 || o.Timeout > time.Hour {
		return o, r.Target, invalid(errors.New("the timeout must be at most 1h"))
	}
	referring := func(_, value string) bool { return isFakeSecret(value) }
	literal := prober.Request{Env: r.Env, Headers: r.Headers}
	maps.DeleteFunc(literal.Env, referring)
	maps.DeleteFunc(literal.Headers, referring)
	for _, arg := range r.Args {
		if isFakeSecret(arg) {
			arg = "-" // keeps the next argument from being taken for a flag's value
		}
		literal.Args = append(literal.Args, arg)
	}
	if o.Untrusted || !config.HasReference(o.Target) {
		literal.Target, o.Target = r.Target, r.Target.String()
	}
	if literal.HasSecrets() {
		return o, r.Target, invalid(errors.New("this would store what looks like a secret: on the command line or in " +
			"the configuration file, refer to it as ${env:NAME}, ${file:PATH} or ${credential:NAME}"))
	}
	return o, r.Target, nil
}

func invalid(err error) error {
	return &trust.Error{Problem: trust.Invalid, Message: err.Error(), Cause: err}
}

// ParseRef reads SERVER[@VERSION] as people type it: a server's id, or any
// target that has one.
func ParseRef(text string) (trust.Ref, error) {
	text = strings.TrimSpace(text)
	if strings.ContainsRune(text, 0) || strings.ToValidUTF8(text, "") != text {
		return trust.Ref{}, invalid(errors.New("a server's id must be UTF-8 text"))
	}
	if name, local := strings.CutPrefix(text, "local:"); local {
		if at := strings.LastIndex(name, "@"); at > 0 {
			return trust.Ref{Server: "local:" + name[:at], Version: name[at+1:]}, nil
		}
		return trust.Ref{Server: text}, nil
	}
	if published(text) {
		t, err := prober.ParseTarget(text)
		if err != nil {
			return trust.Ref{}, invalid(err)
		}
		return trust.Ref{Server: t.Server(), Version: t.Version()}, nil
	}
	return trust.Ref{}, invalid(
		fmt.Errorf("%.100q is not a server's id, such as npm:NAME, local:NAME or a URL; `mcpsonde status` lists them", text),
	)
}
