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
	// Log takes both streams, and Stdout, if not nil, a copy of the standard output.
	Log    *os.File
	Stdout io.Writer
	// Grace is the time between asking the processes to end and killing them.
	Grace time.Duration
	// Started, if not nil, is called once the program runs.
	Started func()
}

// Run returns the command's exit code, which is 128 plus the signal if one ended it. If the program
// could not be started, the error says why, and the code is a shell's: 127 or 126.
func (c Command) Run(ctx context.Context) (int, error) {
	code, err := c.run(ctx)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return 127, err
	case err != nil:
		return 126, err
	}
	return code, nil
}

func (c Command) run(ctx context.Context) (int, error) {
	program, err := c.find()
	if err != nil {
		return 0, err
	}
	cmd := &exec.Cmd{Path: program, Args: c.Args, Dir: c.Dir, Env: []string{}}
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if c.Log != nil {
		cmd.Stdout, cmd.Stderr = c.Log, c.Log
	}
	if c.Stdout != nil {
		pipe, drain, err := tee(io.MultiWriter(c.Stdout, c.Log))
		if err != nil {
			return 0, err
		}
		defer drain()
		cmd.Stdout = pipe
	}
	g, err := start(cmd)
	if err != nil {
		return 0, err
	}
	defer g.close()
	if c.Started != nil {
		c.Started()
	}

	exited := make(chan struct{})
	var stopper sync.WaitGroup
	stopper.Go(func() { g.stopOn(ctx, c.Grace, exited) })
	err = cmd.Wait()
	close(exited)
	stopper.Wait()
	if cmd.ProcessState == nil {
		return 0, err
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

// tee returns a pipe that is copied to w, and a function that waits for the rest of its content.
func tee(w io.Writer) (pipe *os.File, drain func(), err error) {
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
