package fake_test

import (
	"context"
	"fmt"
	"log"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

func Example() {
	wf, err := workflow.Parse([]byte(`
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: train}
spec:
  entrypoint: train
  templates:
  - name: train
    retryStrategy: {limit: 1}
    container: {image: trainer}`))
	if err != nil {
		log.Fatal(err)
	}

	cluster := fake.NewCluster(fake.Config{})
	cluster.On(fake.Template("train").WithAttempt(0), fake.Outcome{Fate: fake.OOMKilled})
	eng, err := engine.New(engine.Config{Executor: k8sexec.New(cluster.Client(), k8sexec.Config{})})
	if err != nil {
		log.Fatal(err)
	}
	done, err := eng.Run(context.Background(), wf)
	if err != nil {
		log.Fatal(err)
	}
	for _, attempt := range done.Status.Root().Attempts() {
		fmt.Printf("%s %q\n", attempt.Phase, attempt.Message)
	}
	// Output:
	// Failed "main: OOMKilled (exit code 137)"
	// Succeeded ""
}
