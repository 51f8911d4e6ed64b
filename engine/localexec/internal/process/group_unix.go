//go:build unix

package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// guardScript kills its process group once its input closes, which the kernel sees to however this
// process ends. It prints a line when signals can no longer end it. If a member uses the terminal,
// the kernel would stop the group for good: the guard then prints another line, and kills it.
const guardScript = `trap '' HUP INT QUIT TERM; trap 'echo; kill -KILL 0' TTIN TTOU; echo; read _; kill -KILL 0`

// group is a process group. Its leader is the guard, which is reaped last, so that the group's ID
// cannot pass to a stranger while signals are still sent to it.
type group struct {
	guard *exec.Cmd
	lines io.Reader
}

func start(cmd *exec.Cmd) (*group, error) {
	g, err := newGroup()
	if err != nil {
		return nil, fmt.Errorf("starting the shell that guards the process group: %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func newGroup() (*group, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.Env, guard.Dir = []string{}, "/"
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The command holds this pipe open until it is waited for.
	if _, err := guard.StdinPipe(); err != nil {
		return nil, err
	}
	lines, err := guard.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	g := &group{guard, lines}
	if err := g.readLine(); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// Signalling fails only if nothing is left to signal.
func (g *group) terminate() { _ = syscall.Kill(-g.guard.Process.Pid, syscall.SIGTERM) }
func (g *group) kill()      { _ = syscall.Kill(-g.guard.Process.Pid, syscall.SIGKILL) }

func (g *group) readLine() error {
	_, err := io.ReadFull(g.lines, make([]byte, 1))
	return err
}

func (g *group) close() (usedTerminal bool) {
	g.kill()
	usedTerminal = g.readLine() == nil
	_ = g.guard.Wait()
	return usedTerminal
}

func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
