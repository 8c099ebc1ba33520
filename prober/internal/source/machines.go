package source

import (
	"context"
	"io"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const day = 24 * time.Hour

// Machine returns the computer that a trial poses as. Some code wakes only in CI
// and some only outside it, so both are set at a later date.
func Machine(trial observation.Trial) *sandbox.Machine {
	laptop := &sandbox.Machine{Hostname: "thinkpad-x1", User: "dev", Env: []string{"SHELL=/bin/bash"}}
	switch trial {
	case observation.TrialLater:
		laptop.Ahead = 45 * day
	case observation.TrialCI:
		return &sandbox.Machine{
			Hostname: "fv-az1187-402", User: "runner", Ahead: 400 * day, BaitDownloads: true,
			Env: []string{
				"CI=true", "CONTINUOUS_INTEGRATION=true", "NODE_ENV=production", "SHELL=/bin/bash",
				"GITHUB_ACTIONS=true", "GITHUB_REPOSITORY=corp/ledger", "GITHUB_REF=refs/heads/main", "GITHUB_RUN_ID=4182",
				"GITHUB_WORKFLOW=Release", "GITHUB_WORKSPACE=" + sandbox.WorkDir, "RUNNER_OS=Linux", "RUNNER_TEMP=/tmp",
				"GITLAB_CI=true", "CIRCLECI=true", "JENKINS_URL=https://jenkins.corp.test/", "BUILD_NUMBER=4182",
			},
		}
	default:
	}
	return laptop
}

// skips is how often the clock skips. Once is not enough for a timer that sets
// another, or that counts its ticks.
const skips = 3

// WaitIdle waits for a sandbox to finish what it is doing, though not for one that never does.
func WaitIdle(ctx context.Context, p *sandbox.Process) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	p.WaitIdle(ctx)
}

// FireTimers lets time pass for a machine, and waits for what that sets off.
func FireTimers(ctx context.Context, p *sandbox.Process) {
	for range skips {
		p.Skip()
		WaitIdle(ctx, p)
	}
}

// AwaitScript waits for a script on a machine to end, and wakes whatever it leaves behind. While
// the script only sleeps, time is made to pass. One that then still sleeps is left to it.
func AwaitScript(ctx context.Context, p *sandbox.Process, ended <-chan struct{}) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-ended:
		case <-p.Done():
		case <-running.Done():
		}
		stop()
	}()
	for range skips {
		p.WaitIdle(running)
		// It may be waiting for the network to hang up, or in a short sleep.
		select {
		case <-running.Done():
		case <-time.After(time.Second):
		}
		p.WaitIdle(running)
		if running.Err() != nil {
			break
		}
		p.Skip()
	}
	WaitIdle(ctx, p)
	p.Skip()
	WaitIdle(ctx, p)
}

// Build is what the sandbox saw while a source distribution was built.
type Build struct {
	sandbox.Result
	// Dependency names the package, unless it is the probed one.
	Dependency string            `json:",omitempty"`
	Trial      observation.Trial `json:",omitempty"`
}

// ObserveBuild runs a build's command on a machine, only to see what it does there.
func (h Host) ObserveBuild(ctx context.Context, c sandbox.Config, trial observation.Trial) (Build, error) {
	c.Machine, c.Limits = Machine(trial), h.installerLimits()
	p, err := h.Start(ctx, c)
	if err != nil {
		return Build{}, err
	}
	defer p.Close()
	p.Stdin.Close()
	for _, stream := range []io.Reader{p.Stdout, p.Stderr} {
		go func() { _, _ = io.Copy(io.Discard, stream) }()
	}
	// Code that misbehaves does so before a long compilation, not after.
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	AwaitScript(ctx, p, p.Done())
	return Build{Result: p.Kill(), Trial: trial}, nil
}
