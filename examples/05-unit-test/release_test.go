// Package release_test shows how to test a workflow with no cluster, in virtual time:
//
//	go test ./examples/05-unit-test
package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/settle/settle/engine/enginetest"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

func TestAFailingRegionIsRetriedAndReported(t *testing.T) {
	test := enginetest.Load(t, "release.yaml")
	test.Approve(fake.Task("approve"), nil)
	test.Mock(fake.Task("deploy").WithItem("us"), fake.Outcome{ExitCode: 1})

	run := test.Run()
	run.AssertPhase(fake.Workflow(), workflow.Failed)
	run.AssertAttempts(fake.Task("deploy").WithItem("us"), 3)
	run.AssertInput(fake.Workflow().WithHook("exit"), "status", "Failed")
}

func TestTheBuiltImageIsDeployed(t *testing.T) {
	test := enginetest.Load(t, "release.yaml")
	test.Approve(fake.Task("approve"), nil)
	test.Mock(fake.Task("build"), fake.Outcome{Parameters: map[string]string{"image": "shop:2.0"}})

	run := test.Run()
	run.AssertOrder(fake.Task("build"), fake.Task("approve"), fake.Task("deploy"))
	pod := run.Pod(fake.Task("deploy").WithItem("eu"))
	assert.Equal(t, []string{"shop:2.0", "eu"}, pod.Spec.Containers[0].Args)
}

func TestStoppingStillNotifies(t *testing.T) {
	test := enginetest.Load(t, "release.yaml")
	test.StopDuring(fake.Task("build"))

	run := test.Run()
	run.AssertAttempts(fake.Task("deploy"), 0)
	run.AssertPhase(fake.Template("notify"), workflow.Succeeded)
}
