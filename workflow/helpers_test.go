package workflow_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/workflow"
)

// object returns a document whose spec starts on line 5.
func object(kind, name, spec string) string {
	return "apiVersion: argoproj.io/v1alpha1\nkind: " + kind + "\nmetadata: {name: " + name + "}\nspec:\n  " +
		strings.ReplaceAll(strings.Trim(spec, "\n\t"), "\n", "\n  ") + "\n"
}

func document(spec string) string {
	return object("Workflow", "w", spec)
}

func parse(t testing.TB, text string) *workflow.Workflow {
	t.Helper()
	wf, err := workflow.Parse([]byte(text))
	require.NoError(t, err)
	return wf
}

func parseFiles(t testing.TB, namesAndTexts ...string) *workflow.Bundle {
	t.Helper()
	b, err := workflow.ParseFiles(files(namesAndTexts...)...)
	require.NoError(t, err)
	return b
}

func files(namesAndTexts ...string) []workflow.File {
	var all []workflow.File
	for i := 0; i < len(namesAndTexts); i += 2 {
		all = append(all, workflow.File{Name: namesAndTexts[i], Data: []byte(namesAndTexts[i+1])})
	}
	return all
}

func lookupIn(templates ...*workflow.WorkflowTemplate) workflow.Options {
	return workflow.Options{Lookup: func(ref workflow.ResourceRef) (*workflow.WorkflowTemplate, error) {
		for _, t := range templates {
			if t.Name == ref.Name && ref.ClusterScope == (t.Kind == "ClusterWorkflowTemplate") {
				return t, nil
			}
		}
		return nil, nil
	}}
}

func problems(t testing.TB, err error) []workflow.Problem {
	t.Helper()
	var invalid *workflow.ValidationError
	require.ErrorAs(t, err, &invalid)
	return invalid.Problems
}

func lines(problems []workflow.Problem) []string {
	var all []string
	for _, p := range problems {
		all = append(all, p.String())
	}
	return all
}

func asJSON(t testing.TB, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return string(data)
}
