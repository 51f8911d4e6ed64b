package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

// Errors of the calls that name a run's node, or edit a run.
var (
	// ErrFinished means that the run has ended already.
	ErrFinished = errors.New("the run has ended")
	// ErrNotRetryable means that the run has not ended as Failed or Error.
	ErrNotRetryable = machine.ErrNotRetryable
	// ErrNoSuchNode means that no node, or more than one, goes by the name.
	ErrNoSuchNode = machine.ErrNoSuchNode
	// ErrDecided means that the suspend node no longer waits.
	ErrDecided = machine.ErrDecided
)

// Decision approves or rejects one suspend node.
type Decision struct {
	// Node is the node's ID, its name, or a display name that no other suspend node has.
	Node string
	// Reject makes the node Failed. Otherwise it succeeds.
	Reject bool
	// Outputs are the values of its supplied output parameters.
	Outputs map[string]string
	// By and Message are kept in the status.
	By, Message string
}

// decide returns the edit that makes a decision. One that names no node approves all that wait.
func (c *core) decide(wf *workflow.Workflow, d Decision) (edit revision, err error) {
	decision := workflow.Decision{NodeID: d.Node, Approved: !d.Reject, By: d.By, Message: d.Message, At: workflow.At(c.Now())}
	err = c.guard("the state machine", func() (err error) {
		edit.wf, edit.nodes, err = machine.Resume(wf, decision, d.Outputs)
		return err
	})
	return edit, err
}

func (d Decision) check() error {
	if d.Node == "" {
		return fmt.Errorf("%w: the decision names none", ErrNoSuchNode)
	}
	return nil
}

// inspect calls f with the machine of a run.
func (c *core) inspect(wf *workflow.Workflow, f func(*machine.Machine)) error {
	m, err := c.loadMachine(wf)
	if err != nil {
		return fmt.Errorf("run %s: %w", KeyOf(wf), err)
	}
	return c.guard("the state machine", func() error { f(m); return nil })
}

func (c *core) explain(wf *workflow.Workflow) (waits []workflow.Wait, err error) {
	if wf.Status.Phase.Final() {
		return nil, nil
	}
	err = c.inspect(wf, func(m *machine.Machine) { waits = m.Waits() })
	return waits, err
}

func withoutReason(waits []workflow.Wait, reason workflow.WaitReason) []workflow.Wait {
	return slices.DeleteFunc(waits, func(w workflow.Wait) bool { return w.Reason == reason })
}

func (c *core) tasks(wf *workflow.Workflow) (tasks []workflow.TaskStatus, err error) {
	if wf.Status.StoredSpec == nil {
		return nil, nil
	}
	err = c.inspect(wf, func(m *machine.Machine) { tasks = m.Tasks() })
	return tasks, err
}

// findAttempt returns the attempt that a user means.
func (c *core) findAttempt(wf *workflow.Workflow, name string) (attempt *Attempt, err error) {
	node, err := findNode(wf.Status.Nodes, name)
	if err != nil {
		return nil, err
	}
	if node = latestAttempt(wf.Status.Nodes, node); node.Type == workflow.NodePod {
		err = c.inspect(wf, func(m *machine.Machine) {
			if a := m.Attempt(node.ID); a != nil {
				attempt = attemptOf(c.runOf(wf, m), a)
			}
		})
	}
	if err == nil && attempt == nil {
		err = fmt.Errorf("logs of %s node %s: %w", node.Type, node.Name, ErrNotFound)
	}
	return attempt, err
}

func findNode(nodes map[string]*workflow.Node, name string) (*workflow.Node, error) {
	if node := nodes[name]; node != nil {
		return node, nil
	}
	var found []*workflow.Node
	for _, node := range nodes {
		switch {
		case node == nil:
		case node.Name == name:
			return node, nil
		case node.DisplayName == name:
			found = append(found, node)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("%w: %d go by the name %q", ErrNoSuchNode, len(found), name)
	}
	return found[0], nil
}

// latestAttempt returns the last attempt under a Retry node, and any other node as it is.
func latestAttempt(nodes map[string]*workflow.Node, node *workflow.Node) *workflow.Node {
	if node.Type != workflow.NodeRetry {
		return node
	}
	attempts := map[string]*workflow.Node{}
	for _, other := range nodes {
		if other != nil && other.NodeFlag.Retried {
			attempts[other.Name] = other
		}
	}
	last := node
	for try := 0; ; try++ {
		next := attempts[node.Name+"("+strconv.Itoa(try)+")"]
		if next == nil {
			return last
		}
		last = next
	}
}

func (c *core) logs(ctx context.Context, attempt *Attempt, options LogOptions) (logs io.ReadCloser, err error) {
	reader, ok := c.Executor.(LogReader)
	if !ok {
		return nil, fmt.Errorf("logs %w: the executor keeps none", ErrNotFound)
	}
	return reader.Logs(ctx, attempt, options)
}
