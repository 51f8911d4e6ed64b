package k8sexec

import (
	"context"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/backlog"
	"github.com/settle/settle/k8sexec/internal/podcache"
	"github.com/settle/settle/k8sexec/internal/podstate"
	"github.com/settle/settle/k8sexec/internal/request"
	"github.com/settle/settle/k8sexec/internal/workload"
	"github.com/settle/settle/workflow"
)

// releaser deals with the pods of attempts and runs whose outcomes are stored.
type releaser struct {
	kind     workload.Kind
	cache    *podcache.Cache
	finder   finder
	observer *observer
	stopper  workload.Stopper
	backlog  *backlog.Backlog
	// finalizers says that pods are created with a finalizer.
	finalizers bool
}

// releaseAttempt makes no request unless there is something to do. If it fails, the release of the run
// makes up for it.
func (r releaser) releaseAttempt(ctx context.Context, release engine.Release) error {
	id := podstate.IdentityOf(release.Attempt)
	gc := collectorFor(release)
	due := release.Purge || gc.covers(release.Phase)
	lingering := r.observer.takeLingering(id)
	mayStillStart := r.kind.HasController() && release.Phase == workflow.Error
	if !due && !lingering && !mayStillStart && !r.finalizers {
		r.cache.Forget(id)
		return nil
	}
	state, err := r.finder.findToEnd(ctx, release.Attempt)
	r.cache.Forget(id)
	if err != nil || state == nil {
		return err
	}
	selected, err := gc.selects(state)
	// A Job whose pod was refused would go on trying to create it.
	if release.Purge || due && selected || !state.HasPod() {
		return r.purge(ctx, state)
	}
	return request.FirstError(err, r.keep(ctx, state))
}

// onlyHeld reports whether all that the release of a run has to do to its pods is to let go of the held ones.
// Finding that out from the server takes a list, for which that goes through all the pods of the namespace.
func (r releaser) onlyHeld(release engine.Release) (held []podstate.Pod, ok bool) {
	// In a run that failed, a launch may have been given up whose pod has yet to show up in the watch.
	if release.Phase != workflow.Succeeded || release.Purge || r.kind.HasController() || collectorFor(release).covers(workflow.Succeeded) {
		return nil, false
	}
	return r.cache.Held(release.Run)
}

// releaseRun deals with all pods of an ended run.
func (r releaser) releaseRun(ctx context.Context, release engine.Release) error {
	held, ok := r.onlyHeld(release)
	if !ok {
		return r.releaseListed(ctx, release)
	}
	return request.ForEach(held, func(pod podstate.Pod) error { return r.letGo(ctx, pod) })
}

func (r releaser) releaseListed(ctx context.Context, release engine.Release) error {
	gc := collectorFor(release)
	all, err := r.kind.OfRun(ctx, release.Run, release.Purge || gc.covers(workflow.Succeeded) || r.finalizers)
	if apierror.Denied(err) && !release.Purge && !gc.byRun() {
		return nil // This was only a search for what the attempts' releases missed.
	}
	return request.FirstError(err, request.ForEach(all, func(state *podstate.State) error {
		r.cache.Forget(state.Identity)
		r.observer.takeLingering(state.Identity)
		selected, err := gc.selects(state)
		switch {
		case state.Generation > release.Run.Generation && !release.Purge: // The run was retried meanwhile.
			return err
		case release.Purge || selected && gc.covers(state.Report.Phase):
			return r.purge(ctx, state)
		default:
			return request.FirstError(err, r.keep(ctx, state))
		}
	}))
}

func (r releaser) purge(ctx context.Context, state *podstate.State) error {
	r.cache.Tombstone(state)
	return r.stopper.Purge(ctx, state)
}

// keep leaves a pod for its log, stopped and free to be deleted by anyone.
func (r releaser) keep(ctx context.Context, state *podstate.State) error {
	err := r.stopper.Stop(ctx, state)
	if state.HasFinalizer && !state.Deleting {
		return request.FirstError(err, r.letGo(ctx, state.Where()))
	}
	return request.FirstError(err, r.stopper.RemoveFinalizer(ctx, state))
}

// letGo removes the finalizer of a pod that nobody has deleted, now or through the backlog.
func (r releaser) letGo(ctx context.Context, pod podstate.Pod) error {
	if r.backlog.Add(pod) {
		return nil
	}
	return r.stopper.LetGo(ctx, pod)
}
