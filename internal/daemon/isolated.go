package daemon

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// A job that was running when the daemon died this often may be the cause, so it then runs in a
// process of its own. Only deaths of that process count against it, because an earlier one cannot
// be told from the daemon's being killed by somebody else.
const interruptionsTolerated, deathsTolerated = 2, 2

// IsolatedCommand is the hidden command that calls [WorkIsolated].
const IsolatedCommand = "work-alone"

var errKillsProcess = errors.New("it was set aside, because probing it kills the process, " +
	"most likely for want of memory")

type isolatedJob struct {
	Config *config.Config
	Job    store.Job
}

// isolatedResult is how a job ended, if its process lived.
type isolatedResult struct{ Error string }

// WorkIsolated runs the job that a daemon hands it. It ends early if in does, since
// then the daemon has gone.
func WorkIsolated(ctx context.Context, in io.Reader, out io.Writer) error {
	var given isolatedJob
	if err := gob.NewDecoder(in).Decode(&given); err != nil {
		return fmt.Errorf("this command is only for the daemon to run: %w", err)
	}
	// Under a shared memory cap, this is the process for the kernel to choose.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0)
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		cancel()
	}()
	var result isolatedResult
	if err := given.run(ctx); err != nil {
		result.Error = err.Error()
	}
	return gob.NewEncoder(out).Encode(result)
}

func (a isolatedJob) run(ctx context.Context) error {
	s, err := service.Open(ctx, a.Config)
	if err != nil {
		return err
	}
	_, err = runJob(ctx, s, a.Config, a.Job)
	return errors.Join(err, s.Close())
}

// probeIsolated runs one such job at a time, each in a process of its own.
func (e *engine) probeIsolated(ctx context.Context, job store.Job) error {
	select {
	case e.isolatedSlot <- struct{}{}:
		defer func() { <-e.isolatedSlot }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for range deathsTolerated {
		if lived, err := e.inChild(ctx, job); lived || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	return errKillsProcess
}

func (e *engine) inChild(ctx context.Context, job store.Job) (lived bool, err error) {
	self, err := os.Executable()
	if err != nil {
		return true, err
	}
	var out bytes.Buffer
	child := exec.CommandContext(ctx, self, IsolatedCommand, "--config", os.DevNull, "--data-dir", e.config.DataDir)
	in, err := child.StdinPipe()
	if err != nil {
		return true, err
	}
	child.Stdout, child.Cancel, child.WaitDelay = &out, in.Close, grace
	if err := child.Start(); err != nil {
		return true, err
	}
	_ = gob.NewEncoder(in).Encode(isolatedJob{e.config, job}) // it fails only if the child has died
	ended := child.Wait()
	var result isolatedResult
	if gob.NewDecoder(&out).Decode(&result) != nil {
		e.log.WithError(ended).WithField("job", job.ID).Warn("a probe that ran alone lost its process")
		return false, nil //nolint:nilerr // the failure is the job's, and has been dealt with
	}
	if result.Error != "" {
		return true, errors.New(result.Error)
	}
	return true, nil
}
