package machine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/settle/settle/workflow"
)

// sleeper is a node that waits for a time, or for a person.
type sleeper struct {
	node   *node
	reason workflow.WaitReason
	since  workflow.Time
	until  time.Time
}

// suspension is a try at a suspend template.
type suspension struct {
	appointment
	*try
	until time.Time
	err   error
}

func (t *try) startSuspension() {
	m := t.call.m
	status := m.edit(t.node)
	// Argo's tools supply outputs by filling these in, and time a suspend from its node's start.
	status.StartedAt = workflow.At(m.now)
	if declared := &t.call.template.Outputs; len(declared.Parameters) > 0 {
		outputs, err := renderFields(m, declared, t.scope())
		if err != nil {
			t.finish(workflow.Error, err.Error(), nil)
			return
		}
		status.Outputs = outputs
	}
	m.update(t.node, workflow.Running, "")
	if template := t.call.template; template.Metrics != nil || template.Memoize != nil || status.Outputs != nil {
		put(&m.work.Gates, t.node.ID, true)
	}
	t.openSuspension()
}

func (t *try) openSuspension() {
	m := t.call.m
	s := &suspension{try: t}
	reason := workflow.WaitApproval
	if s.until, s.err = t.timeAfter("suspend.duration", t.call.template.Suspend.Duration); !s.until.IsZero() {
		reason = workflow.WaitTimer
	}
	t.suspend = s
	put(&m.sleeping, t.node.ID, sleeper{t.node, reason, t.node.StartedAt, s.until})
	m.agenda.poke(s)
}

func (s *suspension) advance() {
	m := s.call.m
	switch {
	case s.node.Phase.Final():
		if m.work.Gates[s.node.ID] {
			s.publish()
		}
	case s.halt != nil:
		s.finish(s.halt.Phase, s.halt.Message, nil)
	case s.err != nil:
		s.finish(workflow.Error, s.err.Error(), nil)
	case !m.passed(s.until):
		m.agenda.wake(s, s.until)
		return
	default:
		if outputs, err := s.supply(nil); err != nil {
			s.finish(workflow.Error, err.Error(), nil)
		} else {
			s.finish(workflow.Succeeded, "", outputs)
		}
	}
	delete(m.work.Gates, s.node.ID)
	m.out.save = true
}

// supply fills in the outputs of a suspend: from values, else its default, else the input of
// the same name.
func (s *suspension) supply(values map[string]string) (*workflow.Outputs, error) {
	for _, name := range sortedKeys(values) {
		if s.node.Outputs.Parameter(name) == nil {
			return nil, fmt.Errorf("%s has no output parameter %q", s.node.DisplayName, name)
		}
	}
	if s.node.Outputs == nil {
		return nil, nil
	}
	outputs := &workflow.Outputs{}
	for _, declared := range s.node.Outputs.Parameters {
		value := cmp.Or(declared.Value, defaultOf(&declared))
		if input := s.node.Inputs.Parameter(declared.Name); input != nil {
			value = cmp.Or(value, input.Value)
		}
		if given, ok := values[declared.Name]; ok {
			value = &given
		}
		if value == nil {
			return nil, fmt.Errorf("output parameter %q was not supplied, and has no default", declared.Name)
		}
		outputs.Parameters = append(outputs.Parameters, workflow.Parameter{Name: declared.Name, Value: value, GlobalName: declared.GlobalName})
	}
	return outputs, nil
}
