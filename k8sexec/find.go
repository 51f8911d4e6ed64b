package k8sexec

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/podstate"
)

// fewAttempts is how many pods are cheaper to get by name than to find in a list of the run's.
const fewAttempts = 2

// states holds attempts of one run by node ID. A nil state is an attempt that does not exist.
type states map[string]*podstate.State

// find returns the attempts' states, from the cache where that can be believed. With an error, it
// returns those that it has.
func (e *Executor) find(ctx context.Context, run *engine.Run, attempts []*engine.Attempt) (states, error) {
	found := make(states, len(attempts))
	var unknown []*engine.Attempt
	for _, attempt := range attempts {
		if state, fresh := e.cache.Get(podstate.IdentityOf(attempt)); fresh {
			found[attempt.NodeID] = state
		} else {
			unknown = append(unknown, attempt)
		}
	}
	if len(unknown) == 0 {
		return found, nil
	}
	asked := time.Now()
	live, err := e.read(ctx, run, unknown)
	if err != nil {
		return found, err
	}
	e.explain(ctx, run, live)
	for _, attempt := range unknown {
		state := live[attempt.NodeID]
		if state != nil {
			state = e.cache.Put(state, asked)
		} else if cached, fresh := e.cache.Get(podstate.IdentityOf(attempt)); fresh {
			state = cached // The watch saw it end while the request was under way.
		} else {
			e.cache.Forget(podstate.IdentityOf(attempt))
		}
		found[attempt.NodeID] = state
	}
	return found, nil
}

// findOne finds an attempt in order to end it, or returns nil if it does not exist.
func (e *Executor) findOne(ctx context.Context, attempt *engine.Attempt) (*podstate.State, error) {
	attempts := []*engine.Attempt{attempt}
	found, err := e.find(ctx, attempt.Run, attempts)
	if e.config.Jobs && apierror.Denied(err) { // A Job can be deleted without seeing its pod.
		found, err = e.readOwn(ctx, attempt.Run, attempts)
	}
	return found[attempt.NodeID], err
}

// read asks the server about the attempts.
func (e *Executor) read(ctx context.Context, run *engine.Run, attempts []*engine.Attempt) (states, error) {
	if !e.config.Jobs {
		return e.readOwn(ctx, run, attempts)
	}
	// A Job that has ended did so after its pod, so the pods are read second.
	found, err := e.readOwn(ctx, run, attempts)
	if err != nil {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: podinfo.Selector(run)}
	if len(attempts) == 1 {
		options.LabelSelector += "," + podinfo.LabelJob + "=" + podinfo.ShortName(attempts[0].Name)
	}
	if err = e.listPods(ctx, run.Namespace, options, found.collector(run, attempts)); len(found) == 0 {
		err = ignoreDenied(err) // With no Job, there is no pod to ask about.
	}
	return found, err
}

// readOwn reads what the executor creates, by whichever of get and list is cheaper, or is allowed.
func (e *Executor) readOwn(ctx context.Context, run *engine.Run, attempts []*engine.Attempt) (states, error) {
	found := states{}
	collect := found.collector(run, attempts)
	list := func() error { return e.listOwn(ctx, run, collect) }
	get := func() error {
		for _, attempt := range attempts {
			if _, state, err := e.occupant(ctx, attempt); state != nil {
				collect(state)
			} else if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		return nil
	}
	if len(attempts) <= fewAttempts {
		return found, either(get, list)
	}
	return found, either(list, get)
}

// collector returns a function that keeps the states of those attempts, and of no others.
func (s states) collector(run *engine.Run, attempts []*engine.Attempt) func(*podstate.State) {
	wanted := make(map[string]bool, len(attempts))
	for _, attempt := range attempts {
		wanted[attempt.NodeID] = true
	}
	return func(state *podstate.State) {
		if state.RunID == run.ID && state.Generation == run.Generation && wanted[state.NodeID] {
			s[state.NodeID] = state
		}
	}
}

// either tries the second way if the first is not allowed. If neither is, it names both.
func either(first, second func() error) error {
	denied := first()
	if !apierror.Denied(denied) {
		return denied
	}
	err := second()
	if apierror.Denied(err) {
		return fmt.Errorf("%w; and %w", denied, err)
	}
	return err
}

// listOwn visits the run's Jobs, or else its pods, of all generations.
func (e *Executor) listOwn(ctx context.Context, run *engine.Run, visit func(*podstate.State)) error {
	options := metav1.ListOptions{LabelSelector: podinfo.Selector(run)}
	if !e.config.Jobs {
		return e.listPods(ctx, run.Namespace, options, visit)
	}
	return listEach(ctx, "jobs", e.client.BatchV1().Jobs(run.Namespace).List, options, func(job *batchv1.Job) {
		if state := podstate.ReadJob(job, e.bounds); state != nil {
			visit(state)
		}
	})
}

func (e *Executor) listPods(ctx context.Context, namespace string, options metav1.ListOptions, visit func(*podstate.State)) error {
	return listEach(ctx, "pods", e.client.CoreV1().Pods(namespace).List, options, func(pod *corev1.Pod) {
		if state := podstate.Read(pod, e.bounds, time.Now()); state != nil {
			visit(state)
		}
	})
}

// listEach lists a page at a time, so that a large run needs little memory.
func listEach[List objectList, Item any](ctx context.Context, resource string,
	list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item),
) error {
	const pageSize = 500
	for options.Limit = pageSize; ; {
		page, err := list(ctx, options)
		if err != nil {
			return apierror.Classify(err, "list", resource)
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			visit(item.(Item))
			return nil
		})
		if options.Continue = page.GetContinue(); err != nil || options.Continue == "" {
			return err
		}
	}
}

type objectList interface {
	runtime.Object
	GetContinue() string
}
