// This program runs the workflow beside it, with each task as a process on this machine.
package main

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/localexec"
	"github.com/settle/settle/workflow"
)

//go:embed workflow.yaml
var source []byte

func main() {
	executor := localexec.New(localexec.Config{})
	defer executor.Close()
	eng := must(engine.New(engine.Config{Executor: executor}))
	wf := must(workflow.Parse(source))
	done := must(eng.Run(context.Background(), wf, engine.WithParameter("version", "1.5.0")))
	fmt.Println(done.Name, done.Status.Phase, done.Status.Progress) // A run that fails is a result, not an error.
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
