//go:build linux

// Package seccomp compiles an OCI seccomp profile to classic BPF for the native
// ABI. A call through any other ABI kills the process.
package seccomp

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in the kernel's seccomp_data, on a little-endian machine.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

const x32Bit = 0x40000000

// Compile returns the filter for a GOARCH. It refuses what it cannot express
// rather than approximate it. As under runc, names that the architecture lacks
// are skipped, and calls newer than all that the profile names get ENOSYS.
func Compile(profile *specs.LinuxSeccomp, goarch string) ([]bpf.Instruction, error) {
	info := map[string]*arch.Info{"amd64": arch.X86_64, "arm64": arch.AARCH64}[goarch]
	if info == nil {
		return nil, fmt.Errorf("no system call table for %s", goarch)
	}
	fallback, err := verdict(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	blocks := map[int][]bpf.Instruction{}
	for _, rule := range profile.Syscalls {
		block, err := compileRule(rule)
		if err != nil {
			return nil, fmt.Errorf("seccomp rule for %v: %w", rule.Names, err)
		}
		for _, name := range rule.Names {
			if number, ok := info.SyscallNames[name]; ok {
				blocks[number] = append(blocks[number], block...)
			}
		}
	}

	kill := bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(info.ID), SkipTrue: 1},
		kill,
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: x32Bit, SkipTrue: 1},
		kill,
	}
	// Neighbouring numbers with the same treatment share one range test, since
	// the kernel's time to load a filter grows with its length.
	last := slices.Max(append(slices.Collect(maps.Keys(blocks)), 0))
	for number := 0; number <= last; number++ {
		block := blocks[number]
		if number < last && slices.Equal(block, blocks[number+1]) {
			continue
		}
		block = append(slices.Clip(block), fallback)
		if _, unconditional := block[0].(bpf.RetConstant); unconditional {
			block = block[:1]
		}
		if len(block) > math.MaxUint8 {
			return nil, fmt.Errorf("too many seccomp rules for %s", info.SyscallNumbers[number])
		}
		program = append(program, bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: uint32(number), SkipTrue: uint8(len(block))})
		program = append(program, block...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}), nil
}

// compileRule returns code that gives the rule's verdict or falls off its end.
func compileRule(rule specs.LinuxSyscall) ([]bpf.Instruction, error) {
	ret, err := verdict(rule.Action, rule.ErrnoRet)
	if err != nil {
		return nil, err
	}
	block := []bpf.Instruction{ret}
	for _, arg := range rule.Args {
		mask, want := uint64(math.MaxUint64), arg.Value
		if arg.Op == specs.OpMaskedEqual {
			mask, want = arg.Value, arg.ValueTwo
		} else if arg.Op != specs.OpEqualTo {
			return nil, fmt.Errorf("unsupported comparison %s", arg.Op)
		}
		for half := range uint32(2) {
			block = append([]bpf.Instruction{
				bpf.LoadAbsolute{Off: argsOffset + 8*uint32(arg.Index) + 4*half, Size: 4},
				bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask >> (32 * half))},
				bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: uint32(want >> (32 * half)), SkipTrue: uint8(len(block))},
			}, block...)
		}
	}
	return block, nil
}

func verdict(action specs.LinuxSeccompAction, errno *uint) (bpf.Instruction, error) {
	switch action {
	case specs.ActAllow:
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}, nil
	case specs.ActNotify:
		return bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}, nil
	case specs.ActErrno:
		code := uint32(unix.EPERM)
		if errno != nil {
			code = uint32(*errno)
		}
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | code}, nil
	}
	return nil, fmt.Errorf("unsupported seccomp action %s", action)
}
