package machine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/settle/settle/internal/duration"
	"github.com/settle/settle/workflow"
)

// try is one run of a call's template. Without a retry strategy it has the call's own node.
type try struct {
	call   *call
	node   *node
	number int
	// started is false while the try waits for its call's lock or cache.
	started bool
	halt    *halt
	// members are the nodes of a container set.
	members []*node

	// At most one of these is set, and none once an attempt or a suspend has ended.
	attempt *attempt
	suspend *suspension
	body    *body
}

func (c *call) addTry(n *node) *try {
	t := &try{call: c, node: n, number: len(c.tries)}
	n.try = t
	c.tries = append(c.tries, t)
	if isAttempt(c.template.kind) && !n.Phase.Final() {
		t.attempt = newAttempt(t)
	}
	return t
}

func (t *try) start() {
	m := t.call.m
	t.started = true
	t.measure()
	m.ticker.follow(t)
	switch t.call.template.kind {
	case workflow.NodeSuspend:
		t.startSuspension()
	case workflow.NodeDAG, workflow.NodeSteps:
		m.update(t.node, workflow.Running, "")
		if err := t.openBody(); err != nil {
			t.finish(workflow.Error, err.Error(), nil)
		} else {
			t.body.start()
		}
	default:
		m.agenda.launches.Push(t.attempt)
		m.agenda.poke(t.attempt)
	}
}

func (t *try) stop(h *halt) {
	if t.node.Phase.Final() || !h.supersedes(t.halt) {
		return
	}
	t.halt = h
	switch agenda := &t.call.m.agenda; {
	case t.attempt != nil:
		agenda.poke(t.attempt)
	case t.suspend != nil:
		agenda.poke(t.suspend)
	case t.body != nil:
		t.body.stop(h)
	}
}

// finish is the one way that a template's node becomes final. Nothing runs under it any more.
func (t *try) finish(phase workflow.Phase, message string, outputs *workflow.Outputs) {
	m := t.call.m
	if t.node.Phase.Final() {
		return
	}
	t.started = true
	m.edit(t.node).Outputs = outputs
	m.update(t.node, phase, message)
	if t.attempt != nil {
		t.attempt.close()
	}
	if t.suspend != nil {
		delete(m.sleeping, t.node.ID)
		m.agenda.wake(t.suspend, noTime)
	}
	t.attempt, t.suspend = nil, nil
	m.spend(weighOutputs(outputs))
	t.publish()
	m.agenda.poke(t.call)
}

// publish passes on the global outputs and the metrics of a try that has ended.
func (t *try) publish() {
	t.call.m.export(t.node.Outputs)
	t.measure()
}

// timeAfter returns when a duration in the try's template runs out, or zero if it comes to no text.
func (t *try) timeAfter(field, written string) (time.Time, error) {
	if written == "" {
		return noTime, nil
	}
	text, err := t.scope().render(written)
	if err == nil && text == "" {
		return noTime, nil
	}
	length, parseErr := duration.Parse(text)
	if err = cmp.Or(err, parseErr); err != nil {
		return noTime, fmt.Errorf("%s: %w", field, err)
	}
	return t.node.StartedAt.Add(length), nil
}
