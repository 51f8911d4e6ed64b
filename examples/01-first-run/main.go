package main

import (
	"context"
	"fmt"
	"os"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/localexec"
	"github.com/settle/settle/workflow"
)

func main() {
	executor := localexec.New(localexec.Config{})
	defer executor.Close()
	eng := must(engine.New(engine.Config{Executor: executor}))
	wf := must(workflow.Parse(must(os.ReadFile("workflow.yaml"))))
	done := must(eng.Run(context.Background(), wf, engine.WithParameter("version", "1.5.0")))
	fmt.Println(done.Name, done.Status.Phase, done.Status.Progress) // A run that fails is a result, not an error.
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
