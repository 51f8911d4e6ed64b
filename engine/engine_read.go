package engine

import (
	"context"
	"errors"
	"io"

	"github.com/settle/settle/workflow"
)

// Get returns a copy of a run, or [ErrNotFound].
func (e *Engine) Get(ctx context.Context, key Key) (*workflow.Workflow, error) {
	entry, err := e.read(ctx, e.core.qualify(key))
	return entry.Workflow, err
}

// read returns a copy of a stored run as users see it. One that cannot be loaded is shown as it is.
func (e *Engine) read(ctx context.Context, key Key) (Entry, error) {
	entry, err := e.get(ctx, key)
	if err != nil {
		return Entry{}, err
	}
	m, err := e.core.loadMachine(entry.Workflow)
	if errors.Is(err, ErrFormat) {
		return Entry{}, err
	}
	entry.Workflow = e.core.display(entry.Workflow, m).DeepCopy()
	return entry, nil
}

// List returns one page of summaries, newest run first. An empty Namespace selects them all.
func (e *Engine) List(ctx context.Context, query Query) (Page, error) {
	page, err := e.list(ctx, query)
	entries := make([]Entry, len(page.Entries))
	for i, entry := range page.Entries {
		entry.Workflow = entry.Workflow.DeepCopy()
		entries[i] = entry
	}
	page.Entries = entries
	return page, err
}

// Explain returns everything that a run waits for. A run that has ended waits for nothing.
func (e *Engine) Explain(ctx context.Context, key Key) ([]workflow.Wait, error) {
	entry, err := e.get(ctx, e.core.qualify(key))
	var waits []workflow.Wait
	if err == nil {
		waits, err = e.core.explain(entry.Workflow)
	}
	if errors.Is(err, ErrFormat) {
		return []workflow.Wait{{Reason: workflow.WaitEngine, Message: err.Error()}}, nil
	}
	if err != nil || entry.Workflow.Status.Phase.Final() {
		return nil, err
	}
	if why := e.unattended(entry); why != "" {
		waits = append([]workflow.Wait{{Reason: workflow.WaitEngine, Message: why, Since: workflow.At(entry.Due)}}, withoutReason(waits, workflow.WaitEngine)...)
	}
	return waits, nil
}

// unattended says why nobody drives an unfinished run, as far as this engine knows.
func (e *Engine) unattended(entry Entry) string {
	if s := e.shift.Load(); entry.Owner != "" && (s == nil || !s.members.lapsed(entry.Owner)) {
		return ""
	}
	if err := e.core.lacks(entry.Workflow); err != nil {
		return "no engine has taken up the run, and this one cannot: " + err.Error()
	}
	return "no engine has taken up the run"
}

// Tasks returns a run's tasks in a stable order, with those that have not started.
func (e *Engine) Tasks(ctx context.Context, key Key) ([]workflow.TaskStatus, error) {
	entry, err := e.get(ctx, e.core.qualify(key))
	if err != nil {
		return nil, err
	}
	return e.core.tasks(entry.Workflow)
}

// Logs returns what an attempt printed. The node is given by its ID, its name, or a display name
// that no other attempt has. A task that is retried stands for its latest attempt.
//
// The error matches [ErrNoSuchNode], or [ErrNotFound] if there is no output, or none yet.
func (e *Engine) Logs(ctx context.Context, key Key, node string, options LogOptions) (io.ReadCloser, error) {
	key = e.core.qualify(key)
	if r := e.runner(key); r != nil {
		if attempt := r.podAttempt(ctx, node); attempt != nil {
			return e.core.logs(ctx, attempt, options)
		}
	}
	if entry, err := e.summary(ctx, key); err == nil {
		if attempt := e.core.knownAttempt(entry.Workflow, node); attempt != nil {
			return e.core.logs(ctx, attempt, options)
		}
	}
	entry, err := e.get(ctx, key)
	if err != nil {
		return nil, err
	}
	attempt, err := e.core.findAttempt(entry.Workflow, node)
	if err != nil {
		return nil, err
	}
	return e.core.logs(ctx, attempt, options)
}
