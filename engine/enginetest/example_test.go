package enginetest_test

import (
	"testing"

	"github.com/settle/settle/engine/enginetest"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

const nightly = `
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: nightly}
spec:
  entrypoint: export
  templates:
  - name: export
    retryStrategy: {limit: 3, backoff: {duration: 6h}}
    container: {image: exporter}`

var t *testing.T // That of your test.

func Example() {
	test := enginetest.Parse(t, nightly)
	test.Mock(fake.Template("export").WithAttempt(0), fake.Outcome{Fate: fake.Evicted})

	run := test.Run()
	run.AssertPhase(fake.Workflow(), workflow.Succeeded)
	run.AssertAttempts(fake.Template("export"), 2)
}
