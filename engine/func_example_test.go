package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func ExampleNewFunc() {
	type size struct {
		Width  int `json:"width"`
		Height int `json:"height"`
	}
	area := engine.NewFunc(func(_ context.Context, in size) (int, error) {
		return in.Width * in.Height, nil
	})
	eng, err := engine.New(engine.Config{Funcs: map[string]engine.Func{"area": area}})
	if err != nil {
		log.Fatal(err)
	}

	wf, err := workflow.Parse([]byte(`
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: measure}
spec:
  entrypoint: main
  arguments: {parameters: [{name: width, value: "6"}]}
  templates:
    - name: main
      plugin:
        area: {width: "{{workflow.parameters.width}}", height: 7}`))
	if err != nil {
		log.Fatal(err)
	}
	done, err := eng.Run(context.Background(), wf)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(*done.Status.Nodes["measure"].Outputs.Result)
	// Output: 42
}
