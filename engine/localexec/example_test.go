//go:build unix

package localexec_test

import (
	"context"
	"fmt"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/localexec"
	"github.com/settle/settle/workflow"
)

func Example() {
	wf, err := workflow.Parse([]byte(`
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: shout}
spec:
  entrypoint: shout
  templates:
  - name: shout
    inputs:
      artifacts: [{name: text, path: in, raw: {data: hello}}]
    script: {image: busybox, command: [sh], source: tr a-z A-Z < in > out}
    outputs:
      parameters: [{name: text, valueFrom: {path: out}}]`))
	if err != nil {
		panic(err)
	}

	executor := localexec.New(localexec.Config{})
	defer executor.Close()
	eng, err := engine.New(engine.Config{Executor: executor})
	if err != nil {
		panic(err)
	}
	done, err := eng.Run(context.Background(), wf)
	if err != nil {
		panic(err)
	}
	fmt.Println(done.Status.Phase, done.Status.Root().Output("text"))
	// Output: Succeeded HELLO
}
