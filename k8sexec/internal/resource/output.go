package resource

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/itchyny/gojq"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"github.com/settle/settle/workflow"
)

const (
	maxOutput     = 256 << 10
	filterTimeout = time.Second
)

// output writes one parameter's value.
type output struct {
	name  string
	write func(ctx context.Context, w io.Writer, object map[string]any) error
	// optional says that the parameter has a default, which stands in if write fails or finds nothing.
	optional bool
}

func parseOutputs(parameters []workflow.Parameter) ([]output, error) {
	var outputs []output
	for _, p := range parameters {
		from := p.ValueFrom
		if from == nil || from.JSONPath == "" && from.JQFilter == "" {
			continue
		}
		out := output{name: p.Name, optional: from.Default != nil}
		if err := out.compile(from); err != nil {
			return nil, fmt.Errorf("outputs.parameters.%s: %w", p.Name, err)
		}
		outputs = append(outputs, out)
	}
	return outputs, nil
}

func (o *output) compile(from *workflow.ValueFrom) error {
	if from.JSONPath != "" {
		path := jsonpath.New(o.name).AllowMissingKeys(true)
		o.write = func(_ context.Context, w io.Writer, object map[string]any) error { return path.Execute(w, object) }
		return path.Parse(from.JSONPath)
	}
	_, err := compileFilter(from.JQFilter, nil)
	o.write = func(ctx context.Context, w io.Writer, object map[string]any) error {
		return runFilter(ctx, from.JQFilter, w, object)
	}
	return err
}

// runFilter prints each result on a line, strings bare, as "jq -rc" does.
func runFilter(ctx context.Context, filter string, w io.Writer, object map[string]any) error {
	// gojq takes no int64, which is what an unstructured object holds.
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.UseNumber()
	var input any
	if err := decoder.Decode(&input); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), filterTimeout)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	code, err := compileFilter(filter, stop)
	if err != nil {
		return err
	}
	results := code.RunWithContext(ctx, input)
	for {
		result, ok := results.Next()
		if !ok {
			return nil
		}
		switch result := result.(type) {
		case error:
			return cmp.Or(context.Cause(ctx), result)
		case string:
			data = []byte(result)
		default:
			if data, err = gojq.Marshal(result); err != nil {
				return err
			}
		}
		if _, err := w.Write(append(data, '\n')); err != nil {
			return err
		}
	}
}

func collect(ctx context.Context, outputs []output, object *unstructured.Unstructured) ([]workflow.Parameter, error) {
	object.SetManagedFields(nil) // as kubectl prints it
	var parameters []workflow.Parameter
	for _, out := range outputs {
		var text boundedText
		err := out.write(ctx, &text, object.Object)
		value := strings.TrimSpace(text.text.String())
		switch {
		case out.optional && (err != nil || value == ""):
		case err != nil:
			return nil, fmt.Errorf("outputs.parameters.%s: %w", out.name, err)
		default:
			parameters = append(parameters, workflow.Parameter{Name: out.name, Value: &value})
		}
	}
	return parameters, nil
}

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxOutput {
		return 0, fmt.Errorf("the value is larger than %d bytes", maxOutput)
	}
	return b.text.Write(data)
}
