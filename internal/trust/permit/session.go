package permit

import (
	"slices"
	"time"
)

// Session is a server that a guard is running.
type Session struct {
	Server, Version, Tree string
	// Since is the At of the answer that allowed it.
	Since time.Time
}

// Session returns the session that an answer allows.
func (a Answer) Session() Session {
	return Session{Server: a.Server, Version: a.Version, Tree: a.Tree, Since: a.At}
}

// Definitions holds what people have decided about single definitions of a server.
type Definitions struct {
	DeniedTools []string `json:"denied_tools,omitempty"`
	// Approved is as in [Evidence].
	Approved []string `json:"approved,omitempty"`
}

// Equal reports whether both hold the same decisions.
func (d Definitions) Equal(other Definitions) bool {
	return slices.Equal(d.DeniedTools, other.DeniedTools) && slices.Equal(d.Approved, other.Approved)
}

// Definitions returns those of an answer.
func (a Answer) Definitions() Definitions {
	d := Definitions{DeniedTools: a.DeniedTools}
	if a.Evidence != nil {
		d.Approved = a.Evidence.Approved
	}
	return d
}

// Update says what now holds for a session.
type Update struct {
	Server string `json:"server"`
	// Stop is set if the session must end. Code and Message then say why, as in a status.
	Stop    bool   `json:"stop"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	Definitions
}

// CodeOldGuard refuses a guard that would show a tool which is denied.
const CodeOldGuard = "guard_too_old"

// ForOldGuard returns the answer for a guard that cannot withhold a denied tool.
func (a Answer) ForOldGuard() Answer {
	if !a.Allowed || len(a.DeniedTools) == 0 {
		return a
	}
	a.Allowed, a.Evidence, a.Code = false, nil, CodeOldGuard
	a.Message = "One of its tools is denied, and this guard is too old to withhold it. Upgrade mcpsonde on this host."
	return a
}
