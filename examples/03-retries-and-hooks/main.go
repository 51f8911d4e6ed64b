// This program follows a run through its retries and hooks, and then asks why it failed.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/localexec"
	"github.com/settle/settle/workflow"
)

//go:embed workflow.yaml
var source []byte

func printAttempt(event engine.Event) {
	if e, ok := event.(engine.NodeEvent); ok && e.Node.Type == workflow.NodePod && e.Node.Phase.Final() {
		fmt.Println(e.Node.DisplayName, e.Node.Phase)
	}
}

func run(ctx context.Context) error {
	executor := localexec.New(localexec.Config{})
	defer executor.Close()
	eng, err := engine.New(engine.Config{Executor: executor, OnEvent: printAttempt})
	if err != nil {
		return err
	}
	wf, err := workflow.Parse(source)
	if err != nil {
		return err
	}
	done, err := eng.Run(ctx, wf)
	if err != nil {
		return err
	}
	if cause := done.Status.Settle.RootCause; cause != nil {
		fmt.Printf("%s because %s exited with %s\n", done.Status.Phase, cause.Task, cause.ExitCode)
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
