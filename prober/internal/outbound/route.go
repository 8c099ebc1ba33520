package outbound

import (
	"cmp"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// Route is what a package manager's settings say about reaching its registries.
type Route struct {
	// CA holds more certificates to trust, as PEM.
	CA string
	// Proxy and NoProxy, where set, replace the environment's.
	Proxy, NoProxy string
}

// Via returns the network that takes a route. It is closed with n.
func (n *Network) Via(r Route) *Network {
	if r == (Route{}) {
		return n
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.routed[r] == nil {
		n.routed[r] = newNetwork(n.options, r)
	}
	return n.routed[r]
}

func (r Route) proxy() func(*http.Request) (*url.URL, error) {
	c := httpproxy.FromEnvironment()
	c.HTTPProxy = cmp.Or(r.Proxy, c.HTTPProxy)
	c.HTTPSProxy = cmp.Or(r.Proxy, c.HTTPSProxy)
	c.NoProxy = cmp.Or(r.NoProxy, c.NoProxy)
	choose := c.ProxyFunc()
	return func(request *http.Request) (*url.URL, error) { return choose(request.URL) }
}
