package observation

import "time"

// The transports of a remote server.
const (
	StreamableHTTP = "streamable-http"
	SSE            = "sse"
)

// Remote is what the connection to an endpoint showed.
type Remote struct {
	// URL has its secrets removed; URLSecrets names the parts that held them.
	URL        string   `json:"url"`
	URLSecrets []string `json:"url_secrets,omitempty"`
	// Loopback is set when the endpoint is on the probing host.
	Loopback bool `json:"loopback,omitempty"`
	// Transport is "" when no session was opened.
	Transport string `json:"transport,omitempty"`
	// TLS is nil for plain HTTP, and when no handshake began.
	TLS       *TLS       `json:"tls,omitempty"`
	Redirects []Redirect `json:"redirects,omitempty"`
	// Auth is nil when the endpoint never answered.
	Auth *Auth `json:"auth,omitempty"`
}

// TLS describes a handshake.
type TLS struct {
	// Version is as in crypto/tls, such as "TLS 1.3".
	Version  string    `json:"version,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	Issuer   string    `json:"issuer,omitempty"`
	NotAfter time.Time `json:"not_after,omitzero"`
	// Error says why the certificate or the handshake was refused.
	Error string `json:"error,omitempty"`
}

// Redirect is one redirect that an endpoint gave.
type Redirect struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Status   int    `json:"status"`
	Followed bool   `json:"followed"`
}

// AuthKind is the kind of authorization in front of an endpoint.
type AuthKind string

// The kinds of authorization.
const (
	AuthNone   AuthKind = "none"   // it answers a client that has no credential
	AuthStatic AuthKind = "static" // it wants a credential, and names no OAuth server
	AuthOAuth  AuthKind = "oauth"
)

// Auth is how an endpoint treats a client with no credential.
type Auth struct {
	Kind AuthKind `json:"kind"`
	// Sent is set when the probe presented a credential.
	Sent bool `json:"sent,omitempty"`
	// Challenge is the WWW-Authenticate header.
	Challenge string `json:"challenge,omitempty"`
	// Issuer and PKCE come from the authorization server's metadata.
	Issuer string `json:"issuer,omitempty"`
	PKCE   bool   `json:"pkce,omitempty"`
	// Problem says what is wrong with the OAuth metadata.
	Problem string `json:"problem,omitempty"`
}
