package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// behindNginx returns a client whose requests reach a daemon through a real nginx
// with only proxy_pass, which adds no forwarding header and sends the daemon's own Host.
func behindNginx(t *testing.T, d *program.Daemon) *http.Client {
	nginx := "/usr/sbin/nginx" // which is not on an ordinary user's PATH
	if _, err := os.Stat(nginx); err != nil {
		nginx = need.Program(t, "nginx")
	}
	// Directly under /tmp, because a socket's path must be short.
	dir, err := os.MkdirTemp("/tmp", "mcpsonde-nginx-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket, settings := filepath.Join(dir, "socket"), filepath.Join(dir, "nginx.conf")
	must(t, os.WriteFile(settings, fmt.Appendf(nil, `daemon off; master_process off; pid pid; events {}
		http {
			access_log off;
			client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
			server { listen unix:%s; location / { proxy_pass %s; } }
		}`, socket, d.URL), 0o600))
	cmd := exec.Command(nginx, "-p", dir, "-c", settings, "-e", "stderr")
	cmd.Stderr = t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	program.Eventually(t, "nginx listens", func() bool {
		conn, err := dial(t.Context(), "", "")
		return err == nil && conn.Close() == nil
	})
	return &http.Client{Transport: &http.Transport{DialContext: dial}}
}

func TestBehindNginxEveryReadNeedsAToken(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"public_url: https://team.test", "allowed_hosts: [localhost, team.test]"} {
		host := program.NewHost(t)
		host.Configure("registry_view: true\n%s", setting)
		d := host.Serve()
		client := behindNginx(t, d)
		status := func(pattern, token string) int {
			filled := strings.NewReplacer("{$}", "", "{id}", "1", "{name}", "style.css").Replace(pattern)
			method, path, _ := strings.Cut(filled, " ")
			request, err := http.NewRequest(method, "http://team.test"+path, strings.NewReader("{}"))
			must(t, err)
			if token != "" {
				request.Header.Set("Authorization", "Bearer "+token)
			}
			response, err := client.Do(request)
			must(t, err)
			defer response.Body.Close()
			_, _ = io.Copy(io.Discard, response.Body)
			return response.StatusCode
		}
		least := leastRoles()
		for _, pattern := range routesOf(t, d) {
			if role, known := least[pattern]; known && role == anyone {
				continue
			}
			if got := status(pattern, ""); got != http.StatusUnauthorized {
				t.Errorf("with %s, %s answers %d to a stranger", setting, pattern, got)
			}
		}
		for pattern, token := range map[string]string{
			"GET /healthz": "", "GET /readyz": "", "GET /v0.1/servers": "", "GET /sign-in": "",
			"GET /api/v1/decisions": program.Token, "GET /": program.Token, "GET /feed.atom": program.Token,
			"GET /metrics": program.Token, "GET /api/v1/badge.svg?server=npm:a": program.Token,
		} {
			if got := status(pattern, token); got != http.StatusOK {
				t.Errorf("with %s, %s answers %d to the token %q", setting, pattern, got, token)
			}
		}
	}
}
