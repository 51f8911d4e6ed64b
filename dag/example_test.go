package dag_test

import (
	"fmt"

	"github.com/settle/settle/dag"
)

func Example() {
	tasks := []dag.Task{
		{Name: "fetch"},
		{Name: "build", Needs: []string{"fetch"}},
		{Name: "lint", Needs: []string{"fetch"}},
		{Name: "ship", Needs: []string{"build", "lint"}},
	}
	graph, err := dag.New(tasks)
	if err != nil {
		fmt.Println(err)
		return
	}
	progress, ready := graph.Start()
	for ; len(ready) > 0; ready = ready[1:] {
		fmt.Println(tasks[ready[0]].Name)
		ready = append(ready, progress.Finish(ready[0])...)
	}
	// Output:
	// fetch
	// build
	// lint
	// ship
}

func ExampleCycleError() {
	_, err := dag.New([]dag.Task{
		{Name: "report", Needs: []string{"hen"}},
		{Name: "hen", Needs: []string{"egg"}},
		{Name: "egg", Needs: []string{"hen"}},
	})
	fmt.Println(err)
	// Output: dependency cycle: hen -> egg -> hen
}

func ExampleParseDepends() {
	rollBack, err := dag.ParseDepends("backup && (migrate.Failed || migrate.Errored)")
	if err != nil {
		fmt.Println(err)
		return
	}
	results := map[string]dag.Result{"backup": dag.Succeeded, "migrate": dag.Failed}
	fmt.Println(rollBack.Holds(func(task string) dag.Outcome { return dag.Outcome{Result: results[task]} }))
	// Output: true
}
