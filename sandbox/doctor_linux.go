package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const containerFix = "run on the host, or start the container with " +
	"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"

// Doctor reports what this host can do, and really starts a sandbox to find out.
func Doctor(ctx context.Context, o Options) []Check {
	trial, result := tryBoot(ctx, o)
	var checks []Check
	if o.Executor == Containerd {
		checks = append(checks, checkContainerd(ctx, o))
	} else {
		for _, c := range thisHost().checks() {
			// A restriction that the trial got past does not apply to this program.
			if trial.OK && !c.OK {
				c = Check{Name: c.Name, OK: true, Detail: c.Detail + ", but that does not stop this program"}
			}
			checks = append(checks, c)
		}
	}
	checks = append(checks, trial)
	if trial.OK {
		checks = append(checks, checkLimits(result), checkObservation(result))
	}
	return checks
}

func tryBoot(ctx context.Context, o Options) (Check, Result) {
	const name = "trial sandbox"
	r, err := Open(ctx, o)
	if err != nil {
		return failed(name, err), Result{}
	}
	defer r.Close()
	p, err := r.Start(ctx, Config{Args: []string{"/bin/sh", "-c", "exit 0"}})
	if err != nil {
		return failed(name, err), Result{}
	}
	result := p.Wait()
	if result.ExitCode != 0 {
		return failed(name, fmt.Errorf("a shell ended with status %d %s", result.ExitCode, result.Signal)), result
	}
	return Check{Name: name, OK: true, Detail: "started a confined shell"}, result
}

func failed(name string, err error) Check {
	if u, ok := errors.AsType[*UnavailableError](err); ok {
		return Check{Name: name, Detail: u.Reason, Fix: u.Fix}
	}
	return Check{
		Name:   name,
		Detail: err.Error(),
		Fix:    "check that the data folder is writable and that /bin/sh runs with only /usr, /bin and /lib",
	}
}

func checkContainerd(ctx context.Context, o Options) Check {
	d, err := connect(ctx, o)
	if err != nil {
		return failed("containerd", err)
	}
	defer d.client.Close()
	return Check{
		Name:   "containerd",
		OK:     true,
		Detail: fmt.Sprintf("%s at %s, runtime %s", d.version, d.address, d.runtime),
	}
}

func checkLimits(r Result) Check {
	c := Check{Name: "limits", Optional: true, OK: r.Enforcement != Watchdog, Detail: string(r.Enforcement)}
	if !c.OK {
		_, err := delegatedCgroup()
		c.Detail += ", which is best effort: no cgroup is delegated (" + strings.ReplaceAll(fmt.Sprint(err), "\n", "; ") + ")"
		c.Fix = "run under `systemd-run --user --scope -p Delegate=yes`, or set Delegate=yes in the unit"
	}
	return c
}

func checkObservation(r Result) Check {
	c := Check{
		Name:     "observation",
		Optional: true,
		OK:       len(r.Observed) > 0,
		Detail:   "network, decoys, programs and writes",
	}
	if !c.OK {
		c.Detail, c.Fix = "this runtime hides what a package does", "use runc or the embedded sandbox to observe behaviour"
	}
	return c
}

// host is what decides whether this process may create user namespaces.
type host struct {
	release     string
	root        bool
	inContainer bool
	program     string
	sysctl      func(name string) string
}

func thisHost() host {
	h := host{root: os.Geteuid() == 0, sysctl: func(name string) string {
		value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
		return strings.TrimSpace(string(value))
	}}
	h.release = h.sysctl("kernel.osrelease")
	h.program, _ = os.Executable()
	for _, marker := range []string{"/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"} {
		h.inContainer = h.inContainer || unix.Access(marker, unix.F_OK) == nil
	}
	return h
}

func (h host) checks() []Check {
	check := func(name string, bad bool, good, problem, fix string) Check {
		if bad {
			return Check{Name: name, Detail: problem, Fix: fix}
		}
		return Check{Name: name, OK: true, Detail: good}
	}
	var major, minor int
	_, _ = fmt.Sscanf(h.release, "%d.%d", &major, &minor)
	return []Check{
		check("kernel", major < 5 || major == 5 && minor < 14,
			"Linux "+h.release, "Linux "+h.release+" is older than 5.14", "upgrade to Linux 5.14 or later"),
		check("user namespaces", h.sysctl("user.max_user_namespaces") == "0",
			"enabled", "user.max_user_namespaces is 0", "run `sudo sysctl -w user.max_user_namespaces=15000`"),
		check(
			"unprivileged use",
			!h.root && h.sysctl("kernel.unprivileged_userns_clone") == "0",
			"allowed for this user",
			"kernel.unprivileged_userns_clone is 0",
			"run `sudo sysctl -w kernel.unprivileged_userns_clone=1`",
		),
		check(
			"AppArmor",
			!h.root && h.sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1",
			"no restriction for this user",
			"AppArmor restricts user namespaces",
			fmt.Sprintf(
				"run `echo 'abi <abi/4.0>, profile mcpsonde %q flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/mcpsonde"+
					" && sudo apparmor_parser -r /etc/apparmor.d/mcpsonde`, or lift the restriction for every program with"+
					" `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`",
				h.program,
			),
		),
		check("container", h.inContainer, "not inside one", "running inside a container", containerFix),
	}
}

// diagnose names the likeliest reason why the kernel refused to set up a sandbox.
func diagnose(err error) error {
	for _, refusal := range []error{unix.EPERM, unix.EACCES, unix.ENOSPC, unix.ENOSYS, unix.EINVAL} {
		if errors.Is(err, refusal) {
			return thisHost().explain(err)
		}
	}
	return fmt.Errorf("set up the sandbox: %w", err)
}

func (h host) explain(err error) *UnavailableError {
	for _, c := range h.checks() {
		if !c.OK {
			return &UnavailableError{Reason: fmt.Sprintf("%s (%v)", c.Detail, err), Fix: c.Fix}
		}
	}
	return &UnavailableError{
		Reason: err.Error(),
		Fix:    "under systemd, remove RestrictNamespaces=, SystemCallFilter= and ProtectKernel*= from the unit; in a container, " + containerFix,
	}
}
