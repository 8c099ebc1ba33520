package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/clock"
)

// namespace is the containerd namespace that holds every sandbox.
const namespace = "mcpsonde"

// normalised checks a configuration and fills in its defaults.
func (c Config) normalised() (Config, error) {
	if len(c.Args) == 0 {
		return c, errors.New("no program to run")
	}
	if strings.ContainsRune(strings.Join(slices.Concat(c.Args, c.Env), ""), 0) {
		return c, errors.New("an argument or variable holds a zero byte")
	}
	c.Dir = cmp.Or(c.Dir, WorkDir)
	l := &c.Limits
	if min(l.Memory, int64(l.Processes), l.Home, l.Tmp, l.Scratch, l.Disk) < 0 {
		return c, errors.New("a limit is negative")
	}
	l.Memory, l.Processes, l.Disk = cmp.Or(l.Memory, 1<<30), cmp.Or(l.Processes, 256), cmp.Or(l.Disk, 8<<30)
	l.Home, l.Tmp, l.Scratch = cmp.Or(l.Home, 256<<20), cmp.Or(l.Tmp, 256<<20), cmp.Or(l.Scratch, 512<<20)

	// Outer mounts go first.
	c.Mounts = slices.SortedFunc(slices.Values(c.Mounts), func(a, b Mount) int { return cmp.Compare(a.Target, b.Target) })
	for i, m := range c.Mounts {
		reserved := slices.ContainsFunc([]string{"/proc", "/dev", "/tmp", Home}, func(dir string) bool {
			return within(m.Target, dir) || within(dir, m.Target)
		})
		cleanAbsolute := path.IsAbs(m.Target) && path.Clean(m.Target) == m.Target
		if reserved || m.Target == "/" || !cleanAbsolute {
			return c, fmt.Errorf("cannot mount at %q", m.Target)
		}
		covers := func(outer Mount) bool { return isLayered(outer) && within(m.Target, outer.Target) }
		if slices.ContainsFunc(c.Mounts[:i], covers) {
			return c, fmt.Errorf("cannot mount at %q, which a layer would cover", m.Target)
		}
		if m.Source == "" {
			return c, fmt.Errorf("nothing to mount at %s", m.Target)
		}
	}
	var err error
	if c.Toolchain, err = realPath(c.Toolchain); err != nil {
		return c, err
	}
	if c.Image, err = realPath(c.Image); err != nil {
		return c, err
	}
	for i, m := range c.Mounts {
		if c.Mounts[i].Source, err = realPath(m.Source); err != nil {
			return c, err
		}
	}
	return c, nil
}

// realPath returns a host path as an absolute one with no link in it. An empty path stays empty.
func realPath(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// newSpec returns the spec that either executor runs.
func newSpec(
	ctx context.Context,
	name string,
	id identity,
	c Config,
	root string,
	mounts []specs.Mount,
) (*specs.Spec, error) {
	hostname, _ := c.names()
	s, err := oci.GenerateSpec(namespaces.WithNamespace(ctx, namespace), nil, &containers.Container{ID: name},
		oci.WithRootFSPath(root),
		oci.WithRootFSReadonly(),
		oci.WithHostname(hostname),
		oci.WithProcessArgs(c.Args...),
		oci.WithProcessCwd(c.Dir),
		oci.WithCapabilities(nil),
		oci.WithUserNamespace(id.mappings(id.uid), id.mappings(id.gid)),
		oci.WithLinuxNamespace(specs.LinuxNamespace{Type: specs.CgroupNamespace}),
		oci.WithCgroup("/"+name),
		oci.WithMemoryLimit(uint64(c.Limits.Memory)),
		oci.WithMemorySwap(c.Limits.Memory),
		oci.WithPidsLimit(int64(c.Limits.Processes)),
	)
	if err != nil {
		return nil, err
	}
	umask := uint32(0o022)
	s.Process.User = specs.User{UID: userID, GID: userID, Umask: &umask}
	s.Process.Env = environment(c)
	s.Process.Rlimits = []specs.POSIXRlimit{
		rlimit("RLIMIT_NOFILE", 16384),
		// Unlike 0, a limit of 1 also keeps cores from the host's crash handler.
		rlimit("RLIMIT_CORE", 1),
	}
	s.Mounts = append([]specs.Mount{
		{Type: "proc", Source: "proc", Destination: "/proc", Options: []string{"nosuid", "noexec", "nodev"}},
		{
			Type:        "tmpfs",
			Source:      "tmpfs",
			Destination: "/dev",
			Options:     []string{"nosuid", "noexec", "mode=755", "size=64k", "nr_inodes=64"},
		},
		tmpfs("/dev/shm", 64<<20, "1777"),
		tmpfs("/tmp", c.Limits.Tmp, "1777"),
		tmpfs(Home, c.Limits.Home, "755"),
	}, mounts...)
	s.Linux.MaskedPaths = append(s.Linux.MaskedPaths, "/proc/cmdline", "/proc/kallsyms", "/proc/key-users")
	s.Linux.Seccomp = seccompProfile(s, !c.Unobserved)
	return s, nil
}

func tmpfs(target string, size int64, mode string) specs.Mount {
	return specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: target, Options: []string{
		"nosuid", "nodev", "mode=" + mode, fmt.Sprint("uid=", userID), fmt.Sprint("gid=", userID),
		fmt.Sprint("size=", size), fmt.Sprint("nr_inodes=", size/4096+1024),
	}}
}

var rlimitNumbers = map[string]int{
	"RLIMIT_NOFILE": unix.RLIMIT_NOFILE, "RLIMIT_CORE": unix.RLIMIT_CORE, "RLIMIT_NPROC": unix.RLIMIT_NPROC,
}

// rlimit stays within the supervisor's hard limit, which a sandbox cannot raise.
func rlimit(name string, value uint64) specs.POSIXRlimit {
	var own unix.Rlimit
	if unix.Getrlimit(rlimitNumbers[name], &own) == nil {
		value = min(value, own.Max)
	}
	return specs.POSIXRlimit{Type: name, Soft: value, Hard: value}
}

func environment(c Config) []string {
	_, user := c.names()
	env := []string{
		"PATH=" + ToolchainDir + "/bin:/usr/local/bin:/usr/bin:/bin",
		"HOME=" + Home, "USER=" + user, "LOGNAME=" + user, "SHELL=/bin/sh", "LANG=C.UTF-8",
	}
	if needsLibraryPath(c.Toolchain) {
		env = append(env, "LD_LIBRARY_PATH="+ToolchainDir+"/lib")
	}
	if !c.Unobserved {
		for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"} {
			env = append(env, name+"="+caFile)
		}
	}
	machine := cmp.Or(c.Machine, &Machine{})
	for _, entry := range slices.Concat(machine.Env, c.Env) {
		name, value, _ := strings.Cut(entry, "=")
		env = setenv(env, name, value)
	}
	if c.Machine != nil {
		for _, v := range clock.Variables() {
			env = setenv(env, v.Name, strings.TrimSuffix(v.Value+v.Separator+getenv(env, v.Name), v.Separator))
		}
	}
	if !c.Unobserved {
		// NODE_EXTRA_CA_CERTS would have Node parse all its roots at start-up.
		env = setenv(env, "NODE_OPTIONS", strings.TrimSpace(getenv(env, "NODE_OPTIONS")+" --use-openssl-ca"))
	}
	return env
}

// needsLibraryPath recognises a Python, such as pyenv's, that looks for its own
// library under the prefix where it was built. Conda's uses a relative path.
func needsLibraryPath(prefix string) bool {
	if prefix == "" || prefix == "/usr" || unix.Access(filepath.Join(prefix, "conda-meta"), unix.F_OK) == nil {
		return false
	}
	libraries, _ := filepath.Glob(filepath.Join(prefix, "lib", "libpython*.so*"))
	return len(libraries) > 0
}

func setenv(env []string, name, value string) []string {
	env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return append(env, name+"="+value)
}

func getenv(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// seccompProfile is containerd's default, narrowed to the native ABI and to the
// socket families that a network namespace contains.
func seccompProfile(s *specs.Spec, observed bool) *specs.LinuxSeccomp {
	profile := seccomp.DefaultProfile(s)
	profile.Architectures = slices.DeleteFunc(profile.Architectures, func(a specs.Arch) bool {
		return a != specs.ArchX86_64 && a != specs.ArchAARCH64
	})
	var rules []specs.LinuxSyscall
	for _, family := range []uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		rules = append(rules, specs.LinuxSyscall{
			Names: []string{"socket"}, Action: specs.ActAllow,
			Args: []specs.LinuxSeccompArg{{Index: 0, Op: specs.OpEqualTo, Value: family}},
		})
	}
	replaced := []string{"socket"}
	if observed {
		traced := []string{"execve", "execveat", "connect"}
		replaced = append(replaced, traced...)
		rules = append(rules, specs.LinuxSyscall{Names: traced, Action: specs.ActNotify})
	}
	for _, rule := range profile.Syscalls {
		rule.Names = slices.DeleteFunc(rule.Names, func(name string) bool { return slices.Contains(replaced, name) })
		if len(rule.Names) > 0 {
			rules = append(rules, rule)
		}
	}
	profile.Syscalls = rules
	return profile
}
