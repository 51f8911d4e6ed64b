package funcjson

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/settle/settle/workflow"
)

// MayOutput reports whether a value of type out can have the named output parameter.
func MayOutput(out reflect.Type, name string) bool {
	out = indirect(out)
	return out.Kind() == reflect.Interface || reflect.PointerTo(out).Implements(reflect.TypeFor[json.Marshaler]()) ||
		memberType(out, name, sameName) != nil
}

// Outputs turns a function's value into outputs. An object's result repeats its parameters, so
// it is kept only if the workflow uses it.
func Outputs(out any, wantResult bool) (*workflow.Outputs, error) {
	if _, none := out.(struct{}); out == nil || none {
		return nil, nil
	}
	data, err := encode(out)
	if err != nil {
		return nil, err
	}
	t := indirect(reflect.TypeOf(out))
	var members map[string]json.RawMessage
	isObject := data[0] == '{' && json.Unmarshal(data, &members) == nil
	outputs := &workflow.Outputs{}
	if wantResult || !isObject {
		outputs.Result = textOf(data, t)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if value := textOf(members[name], memberType(t, name, sameName)); value != nil {
			outputs.Parameters = append(outputs.Parameters, workflow.Parameter{Name: name, Value: value})
		}
	}
	return outputs, nil
}

// textOf is the text that a workflow sees of an encoded value, or nil for none. Its type may be
// unknown.
func textOf(data json.RawMessage, t reflect.Type) *string {
	var text string
	var d time.Duration
	switch {
	case bytes.Equal(data, null):
		if t == nil || t.Kind() != reflect.Slice || isBytes(t) {
			return nil
		}
		text = "[]" // A nil slice is an empty list to loop over.
	case t != nil && indirect(t) == durationType && json.Unmarshal(data, &d) == nil:
		text = d.String()
	case data[0] != '"' || json.Unmarshal(data, &text) != nil:
		text = string(data)
	}
	return &text
}
