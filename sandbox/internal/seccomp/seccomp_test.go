//go:build linux

package seccomp

import (
	"encoding/binary"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The filter is run in an interpreter, so both architectures are tested on either.
func TestVerdicts(t *testing.T) {
	allowIf := func(name string, args ...specs.LinuxSeccompArg) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: []string{name, "no_such_call"}, Action: specs.ActAllow, Args: args}
	}
	profile := &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, Syscalls: []specs.LinuxSyscall{
		allowIf("read"),
		allowIf("write"),
		allowIf("socket", specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: 1}),
		allowIf(
			"socket",
			specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: 2},
			specs.LinuxSeccompArg{Index: 1, Op: specs.OpEqualTo, Value: 5},
		),
		allowIf("clone", specs.LinuxSeccompArg{Op: specs.OpMaskedEqual, Value: 1<<40 | 4}),
		{Names: []string{"execveat"}, Action: specs.ActNotify},
	}}
	const allow, deny, kill = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM), unix.SECCOMP_RET_KILL_PROCESS

	for goarch, info := range map[string]*arch.Info{"amd64": arch.X86_64, "arm64": arch.AARCH64} {
		program, err := Compile(profile, goarch)
		if err != nil {
			t.Fatal(err)
		}
		vm, err := bpf.NewVM(program)
		if err != nil {
			t.Fatal(err)
		}
		number := info.SyscallNames
		for i, c := range []struct {
			abi    *arch.Info
			number int
			a, b   uint64
			want   uint32
		}{
			{info, number["read"], 0, 0, allow},
			{info, number["write"], 0, 0, allow},
			{info, number["write"] + 1, 0, 0, deny},
			{info, number["socket"], 1, 0, allow},
			{info, number["socket"], 1<<32 | 1, 0, deny},
			{info, number["socket"], 2, 5, allow},
			{info, number["socket"], 2, 6, deny},
			{info, number["clone"], 1<<41 | 3, 0, allow},
			{info, number["clone"], 1 << 40, 0, deny},
			{info, number["clone"], 4, 0, deny},
			{info, number["execveat"], 0, 0, unix.SECCOMP_RET_USER_NOTIF},
			{info, number["execveat"] + 1, 0, 0, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
			{info, x32Bit | number["read"], 0, 0, kill},
			{arch.I386, number["read"], 0, 0, kill},
			{arch.ARM, number["read"], 0, 0, kill},
		} {
			// The interpreter loads words big-endian, as from a packet.
			data, _ := binary.Append(nil, binary.BigEndian, []uint32{
				uint32(c.number), uint32(c.abi.ID), 0, 0, uint32(c.a), uint32(c.a >> 32), uint32(c.b), uint32(c.b >> 32),
			})
			if got, err := vm.Run(data); err != nil || uint32(got) != c.want {
				t.Errorf("%s, case %d: %#x, %v; want %#x", goarch, i, got, err, c.want)
			}
		}
	}

	profile.Syscalls = append(profile.Syscalls, allowIf("socket", specs.LinuxSeccompArg{Op: specs.OpNotEqual}))
	if _, err := Compile(profile, "amd64"); err == nil {
		t.Error("an unsupported comparison was compiled")
	}
}
