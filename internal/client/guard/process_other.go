//go:build !linux

package guard

import "syscall"

// diesWithGuard has no means here. A server whose guard is killed sees its input end.
func diesWithGuard() *syscall.SysProcAttr { return nil }

// shedStartUp is left to the system here.
func shedStartUp() {}
