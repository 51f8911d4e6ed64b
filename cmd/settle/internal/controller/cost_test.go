package controller

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/workflow"
)

func podsOf(main string) string {
	return `{apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {entrypoint: main, templates: [
  {name: main, ` + main + `}, {name: work, container: {image: busybox, command: ["true"]}}]}}`
}

// writes counts those of all Workflows, their creation included.
func (r *rig) writes() int {
	r.api.mu.Lock()
	defer r.api.mu.Unlock()
	return r.api.version
}

// runTwoPods runs two pods in a row, which must need no list of pods and no save for their clean-up.
func (r *rig) runTwoPods() {
	lists := r.cluster.Requests("list", "pods")
	r.submit("w", podsOf(`dag: {tasks: [{name: a, template: work}, {name: b, template: work, depends: a}]}`))
	r.pass(2*time.Minute - 5*time.Second)
	before := r.writes()
	r.pass(time.Minute)
	r.requirePhase("w", workflow.Succeeded)
	assert.Equal(r, 1, r.writes()-before, "the save that ends the run also settles it")
	assert.Equal(r, 2, r.cluster.Requests("create", "pods"))
	assert.Equal(r, lists, r.cluster.Requests("list", "pods"))
}

func TestARunThatGoesWellCostsOneRequestForEachPod(t *testing.T) {
	withRig(t, func(r *rig) {
		r.runTwoPods()
		assert.Zero(r, r.cluster.Requests("patch", "pods"))
	})
}

func TestTheFinalizerCostsOneMoreRequestForEachPod(t *testing.T) {
	withRig(t, func(r *rig) {
		r.podConfig = k8sexec.Config{Finalizer: true}
		r.restart()
		r.runTwoPods()
		assert.Equal(r, 2, r.cluster.Requests("patch", "pods"))
		assert.Empty(r, r.heldPods())
	})
}

func TestTheSavesOfALoopDoNotGrowWithItsWidth(t *testing.T) {
	saves := func(items int) (count int) {
		withRig(t, func(r *rig) {
			r.submit("w", podsOf(fmt.Sprintf(`steps: [[{name: item, template: work, withSequence: {count: "%d"}}]]`, items)))
			r.pass(5 * time.Minute)
			r.requirePhase("w", workflow.Succeeded)
			count = r.writes()
		})
		return count
	}
	assert.Less(t, saves(300), 2*saves(30)+5)
}
