package guard

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

// Exit is how the guard must end: with a status, or by the signal that ended its server.
type Exit struct {
	Status int
	Signal syscall.Signal
}

// Raise ends this process by the signal, if there is one that Go can die of
// quietly. Otherwise Status says the same in a shell's terms.
func (e Exit) Raise() {
	switch e.Signal {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL:
		signal.Reset(e.Signal)
		_ = syscall.Kill(os.Getpid(), e.Signal)
		time.Sleep(time.Second) // another thread may be the one to receive it
	default:
	}
}

func exitBy(s syscall.Signal) Exit { return Exit{Status: 128 + int(s), Signal: s} }

// runProcess starts a server and relays until it ends.
func (p *proxy) runProcess(words, env []string, input io.Reader, stderr *os.File) (Exit, error) {
	output, serverOutput, err := os.Pipe()
	if err != nil {
		return Exit{}, err
	}
	defer output.Close()
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = env, serverOutput, stderr, diesWithGuard()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return Exit{}, errors.Join(err, serverOutput.Close())
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1,
		syscall.SIGUSR2)
	defer signal.Stop(signals)
	// The server is tied to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err = errors.Join(cmd.Start(), serverOutput.Close()); err != nil {
		return Exit{}, fmt.Errorf("the server could not be started: %w", err)
	}
	p.toServer = (&lineWriter{to: stdin}).write
	p.started()
	inputEnded := make(chan struct{})
	go func() {
		defer close(inputEnded)
		if err := p.readClient(input); err != nil {
			p.say("stopped reading from the client: " + err.Error())
		}
		stdin.Close()
	}()
	rest := &remainder{pipe: output}
	go func() {
		defer close(p.ended)
		if err := eachMessage(rest, p.fromServer); errors.Is(err, errTooLong) {
			p.say("ended the server: " + err.Error())
			_ = cmd.Process.Kill()
		}
	}()
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // its state says all
	}()
	for running := true; running; {
		select {
		case s := <-signals:
			_ = cmd.Process.Signal(s) // it may just have ended
		case <-exited:
			running = false
		case <-p.stopped:
			terminate(cmd.Process, func() { stdin.Close() })
			<-exited
			running = false
		}
	}
	rest.finish()
	<-p.ended
	p.replying.Wait()
	if p.isStopped() {
		// The guard stays, so that each further call is told the reason.
		select {
		case <-inputEnded:
		case <-signals:
		}
		return Exit{Status: notAllowed}, nil
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitBy(status.Signal()), nil
	}
	return Exit{Status: cmd.ProcessState.ExitCode()}, nil
}

// remainder reads a server's output. Once the server has ended it stops at the
// first pause, since a process that it left behind may keep the pipe open.
type remainder struct {
	pipe     *os.File
	finished atomic.Bool
}

func (r *remainder) finish() {
	r.finished.Store(true)
	_ = r.pipe.SetReadDeadline(time.Now().Add(time.Second)) // pipes take deadlines
}

func (r *remainder) Read(into []byte) (int, error) {
	if r.finished.Load() {
		r.finish()
	}
	return r.pipe.Read(into)
}
