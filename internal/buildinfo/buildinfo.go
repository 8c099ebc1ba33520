// Package buildinfo says which mcpsonde this is.
package buildinfo

import "runtime/debug"

// release is set by the linker when a package is built.
var release string

// Version returns the release's version, or "devel" for a build that has none.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
