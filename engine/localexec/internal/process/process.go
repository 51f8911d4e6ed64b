// Package process runs a command so that nothing it starts outlives it, or this process.
package process

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// drainTime bounds the wait for output that a process which left the group still holds open.
const drainTime = time.Second

// Command is what to run.
type Command struct {
	Args []string
	// Env is the whole environment. Its PATH finds the program.
	Env map[string]string
	Dir string
	// Log takes both streams, and Stdout a copy of the standard output. Stdout may be nil, or both.
	Log    *os.File
	Stdout io.Writer
	// Grace is the time between asking the processes to end and killing them.
	Grace time.Duration
	// Started, if not nil, is called once the program runs.
	Started func()
}

// ErrTerminal is why a command is killed that tries to use this process's terminal.
var ErrTerminal = errors.New("it tried to use the terminal, as for a password, and a task has none")

// The exit codes that a shell gives to a program which it cannot start.
const (
	cannotRun = 126
	notFound  = 127
)

// Run returns the command's exit code, which is 128 plus the signal if one ended it. The error is
// [ErrTerminal], or says why the program could not be started.
func (c Command) Run(ctx context.Context) (int, error) {
	program, err := c.find()
	if err != nil {
		return notStarted(err)
	}
	cmd := &exec.Cmd{Path: program, Args: c.Args, Dir: c.Dir, Env: []string{}}
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	// Given the file itself, "echo > /dev/stderr" would truncate it.
	if c.Log != nil {
		pipe, drain, err := pipeTo(c.Log)
		if err != nil {
			return notStarted(err)
		}
		defer drain()
		cmd.Stdout, cmd.Stderr = pipe, pipe
	}
	if c.Stdout != nil {
		pipe, drain, err := pipeTo(io.MultiWriter(c.Stdout, c.Log))
		if err != nil {
			return notStarted(err)
		}
		defer drain()
		cmd.Stdout = pipe
	}
	g, err := start(cmd)
	if err != nil {
		return notStarted(err)
	}
	if c.Started != nil {
		c.Started()
	}
	return g.wait(ctx, cmd, c.Grace)
}

func notStarted(err error) (int, error) {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return notFound, err
	}
	return cannotRun, err
}

// wait returns when the command has exited, and the rest of the group is killed.
func (g *group) wait(ctx context.Context, cmd *exec.Cmd, grace time.Duration) (int, error) {
	exited := make(chan struct{})
	var stopper sync.WaitGroup
	stopper.Go(func() { g.stopOn(ctx, grace, exited) })
	err := cmd.Wait()
	close(exited)
	stopper.Wait()
	usedTerminal := g.close()
	switch {
	case cmd.ProcessState == nil:
		return cannotRun, err
	case usedTerminal:
		return exitCode(cmd.ProcessState), ErrTerminal
	}
	return exitCode(cmd.ProcessState), nil
}

// stopOn ends the group once ctx ends, unless the command exits first.
func (g *group) stopOn(ctx context.Context, grace time.Duration, exited <-chan struct{}) {
	select {
	case <-exited:
		return
	case <-ctx.Done():
		g.terminate()
	}
	select {
	case <-exited:
	case <-time.After(grace):
		g.kill()
	}
}

// find looks the program up in the command's own PATH and directory, not in this process's.
func (c Command) find() (string, error) {
	name := c.Args[0]
	inDir := func(name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(c.Dir, name)
	}
	if strings.ContainsAny(name, "/"+string(filepath.Separator)) {
		return exec.LookPath(inDir(name))
	}
	for _, dir := range filepath.SplitList(c.Env["PATH"]) {
		if program, err := exec.LookPath(inDir(filepath.Join(dir, name))); err == nil {
			return program, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// pipeTo returns a pipe that is copied to w, and a function that waits for the rest of its content.
func pipeTo(w io.Writer) (pipe *os.File, drain func(), err error) {
	r, pipe, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		// If the copy fails, closing the pipe fails the command's next write.
		defer r.Close()
		_, _ = io.Copy(w, r)
	}()
	return pipe, func() {
		pipe.Close()
		select {
		case <-copied:
		case <-time.After(drainTime):
			r.Close()
			<-copied
		}
	}, nil
}
