package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober"
)

// orderFlags say how to start or reach a server.
type orderFlags struct {
	env, headers  []string
	deep, refresh bool
	timeout       config.Duration
}

func (f *orderFlags) register(cmd *cobra.Command, deep bool) {
	set := cmd.Flags()
	set.BoolVar(&f.deep, "deep", deep, "also pose as other clients, and listen for changes to the lists")
	set.StringArrayVarP(&f.env, "env", "e", nil, "give a package the variable `K=V`; V may be ${env:NAME} or ${file:PATH}")
	set.StringArrayVarP(&f.headers, "header", "H", nil,
		"send a remote the header `'K: V'`; V may hold ${env:NAME} or ${file:PATH}")
	set.Var(&f.timeout, "timeout", "time allowed to boot and list (default 30s)")
}

// order reads the flags. Its errors repeat no value, since one may be a secret.
func (f *orderFlags) order(target string, serverArgs []string) (store.Order, error) {
	o := store.Order{
		Target: target, Args: serverArgs, Env: map[string]string{}, Headers: map[string]string{},
		Deep: f.deep, Refresh: f.refresh, Timeout: time.Duration(f.timeout),
	}
	for _, pair := range f.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" || strings.ContainsAny(name, " \t") {
			return o, errors.New("--env takes NAME=VALUE; to pass on a variable of yours, write NAME='${env:NAME}'")
		}
		o.Env[name] = value
	}
	for _, line := range f.headers {
		name, value, ok := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return o, errors.New("--header takes 'Name: value', on one line")
		}
		o.Headers[http.CanonicalHeaderKey(name)] = value
	}
	return o, nil
}

// request makes a probe's request, which reports its progress.
func (a *app) request(f *orderFlags, target string, serverArgs []string) (prober.Request, error) {
	order, err := f.order(target, serverArgs)
	if err != nil {
		return prober.Request{}, err
	}
	r, err := service.Resolve(order)
	r.Progress = func(step string) { a.note("%s", step) }
	return r, err
}

// about names the target in an error that does not already.
func about(t prober.Target, err error) error {
	if err == nil || strings.Contains(err.Error(), t.String()) {
		return err
	}
	return fmt.Errorf("%s: %w", t, err)
}
