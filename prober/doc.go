// Package prober turns a target into an [observation.Observation]: it boots a
// package or a program in a sandbox, or connects to an endpoint, and records
// what the server lists and does. It judges nothing.
//
// # Probing
//
// [ParseTarget] reads what a person types. [New] makes a [Prober], which many
// goroutines may share, and [Prober.Probe] carries out one [Request]. A package
// is resolved, checked against its registry's digest, installed with its scripts
// off and kept in [Options].CacheDir. If it does not start bare, the prober
// tries the variables and arguments that it asks for, and records in the
// observation's recipe what worked. [Limits] bounds every step.
//
// # Whose fault it was
//
// A server's failure is evidence, and comes back inside the observation. An
// error is the fault of this host, a registry or the caller, and says nothing
// about the server. It may wrap [ErrNotFound], [ErrPrivate] or a [RetryError].
//
// # Trust
//
// Secrets in a request are masked in all that is returned. Set
// [Request].Untrusted for a target that somebody else chose, so that it can be
// neither a local file nor a private address.
//
// # Besides probing
//
// [Prober.Releases] and [Prober.RegistryPage] say what there is to probe.
// [Prober.Login] obtains the OAuth tokens that later probes of a remote use, and
// [Prober.Prune] bounds the cache.
package prober
