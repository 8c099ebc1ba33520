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

// A job whose process has died under it this often is a suspect, and runs in a
// process of its own. Only deaths there, which the daemon lives to see, are held
// against it: nothing tells an earlier one from a kill by somebody else.
const interruptionsTolerated, deathsTolerated = 2, 2

// AloneCommand is the hidden command that calls [WorkAlone].
const AloneCommand = "work-alone"

var errLethal = errors.New("it was set aside, because probing it kills the process, most likely for want of memory")

type assignment struct {
	Config *config.Config
	Job    store.Job
}

// aloneResult is how a job ended, if its process lived.
type aloneResult struct{ Error string }

// WorkAlone runs the job that a daemon hands it. It ends early if in does, since
// then the daemon has gone.
func WorkAlone(ctx context.Context, in io.Reader, out io.Writer) error {
	var given assignment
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
	s, err := service.Open(ctx, given.Config)
	if err == nil {
		_, err = runJob(ctx, s, given.Config, given.Job)
		err = errors.Join(err, s.Close())
	}
	var result aloneResult
	if err != nil {
		result.Error = err.Error()
	}
	return gob.NewEncoder(out).Encode(result)
}

// probeAlone runs one suspect at a time, each in a process of its own.
func (e *engine) probeAlone(ctx context.Context, job store.Job) error {
	select {
	case e.solitary <- struct{}{}:
		defer func() { <-e.solitary }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for range deathsTolerated {
		if lived, err := e.inChild(ctx, job); lived || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	return errLethal
}

func (e *engine) inChild(ctx context.Context, job store.Job) (lived bool, err error) {
	self, err := os.Executable()
	if err != nil {
		return true, err
	}
	var out bytes.Buffer
	child := exec.CommandContext(ctx, self, AloneCommand, "--config", os.DevNull, "--data-dir", e.config.DataDir)
	in, err := child.StdinPipe()
	if err != nil {
		return true, err
	}
	child.Stdout, child.Cancel, child.WaitDelay = &out, in.Close, grace
	if err := child.Start(); err != nil {
		return true, err
	}
	_ = gob.NewEncoder(in).Encode(assignment{e.config, job}) // it fails only if the child has died
	ended := child.Wait()
	var result aloneResult
	if gob.NewDecoder(&out).Decode(&result) != nil {
		e.log.WithError(ended).WithField("job", job.ID).Warn("a probe that ran alone lost its process")
		return false, nil //nolint:nilerr // the failure is the job's, and has been dealt with
	}
	if result.Error != "" {
		return true, errors.New(result.Error)
	}
	return true, nil
}
