package access

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestWhoMayRead(t *testing.T) {
	const loopback, exposed, public = "127.0.0.1:7474", "[::]:7474", "https://sonde.test"
	for _, tc := range []struct {
		name, listen, publicURL, host string
		header                        http.Header
		want                          int
	}{
		{"on loopback", loopback, "", "localhost:7474", nil, 200},
		{"on IPv6 loopback", "[::1]:7474", "", "[::1]:7474", nil, 200},
		{"by a rebound name", loopback, "", "localhost.rebound.invalid", nil, 403},
		{"from a sandboxed frame", loopback, "", "localhost", http.Header{"Origin": {"null"}}, 403},
		{"from another port's page", loopback, "", "localhost:7474", http.Header{"Origin": {"http://localhost:3000"}}, 403},
		{"off loopback", exposed, "", "192.0.2.1:7474", nil, 401},
		{"off loopback, claiming otherwise", exposed, "", "localhost", nil, 401},
		{"off loopback with the token", exposed, "", "any.test", http.Header{"Authorization": {"bearer token"}}, 200},
		{"off loopback by an unknown name", exposed, public, "any.test", http.Header{"Authorization": {"Bearer token"}}, 403},
		{"through a proxy", loopback, public, "sonde.test", http.Header{"Origin": {public}}, 401},
		{"through a proxy that adds no header", loopback, public, "127.0.0.1:7474", nil, 401},
		{"with a public_url on loopback", loopback, "http://localhost:8080", "127.0.0.1:7474", nil, 200},
		{"through a proxy that names the client", loopback, "", "127.0.0.1:7474", http.Header{"X-Real-Ip": {"192.0.2.1"}}, 401},
		{"through a proxy that rewrites Host", loopback, "", "127.0.0.1:7474", http.Header{"X-Forwarded-For": {"192.0.2.1"}}, 401},
	} {
		g := New(nil, tc.listen, "token", tc.publicURL, nil)
		request, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Host, request.Header = tc.host, tc.header
		g.Checked(g.ByMethod(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))).ServeHTTP(reply, request)
		if reply.Code != tc.want {
			t.Errorf("%s: status %d, want %d", tc.name, reply.Code, tc.want)
		}
	}
}
