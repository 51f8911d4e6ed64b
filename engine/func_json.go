package engine

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/settle/settle/workflow"
)

var (
	jsonNull     = json.RawMessage("null")
	jsonDuration = reflect.TypeFor[time.Duration]()
)

// funcInput decodes a function's input, whose tags have been replaced.
func funcInput[In any](input json.RawMessage) (In, error) {
	var direct, fitted In
	if len(input) == 0 || string(input) == "{}" || jsonStrict(input, &direct) == nil {
		return direct, nil
	}
	err := jsonFitter{}.decode(input, &fitted)
	return fitted, err
}

// funcCheckInput finds what is wrong with an input whatever its tags turn into.
func funcCheckInput(input json.RawMessage, in reflect.Type) error {
	if len(input) == 0 {
		return nil
	}
	return jsonFitter{skipTags: true}.decode(input, reflect.New(in).Interface())
}

func jsonStrict(data []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(target)
}

// jsonFitter rewrites JSON for a type: where the type wants no string, a string gives way to the
// JSON inside it. Its errors hold no values, because messages are logged.
type jsonFitter struct {
	// skipTags leaves out each string and key that holds a tag.
	skipTags bool
}

func (f jsonFitter) decode(data json.RawMessage, target any) error {
	data, err := f.fit(bytes.TrimSpace(data), reflect.TypeOf(target).Elem(), "input")
	if err != nil {
		return err
	}
	err = jsonStrict(data, target)
	if mismatch := (*json.UnmarshalTypeError)(nil); errors.As(err, &mismatch) {
		return jsonMismatch(strings.TrimSuffix("input."+mismatch.Field, "."), mismatch.Type)
	}
	if err != nil {
		return fmt.Errorf("input: %w", err)
	}
	return nil
}

func jsonMismatch(path string, t reflect.Type) error {
	return fmt.Errorf("%s is not a valid %s", path, t)
}

func (f jsonFitter) fit(data json.RawMessage, t reflect.Type, path string) (json.RawMessage, error) {
	optional := t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map
	t = jsonIndirect(t)
	var text string
	if bytes.HasPrefix(data, []byte(`"`)) && json.Unmarshal(data, &text) == nil {
		switch {
		case f.skipTags && strings.Contains(text, "{{"):
			return jsonNull, nil
		case t == jsonDuration:
			d, err := time.ParseDuration(text)
			if err != nil {
				return nil, jsonMismatch(path, t)
			}
			return strconv.AppendInt(nil, int64(d), 10), nil
		case jsonTakesString(t):
			return data, nil
		}
		data = bytes.TrimSpace([]byte(text))
		if !json.Valid(data) || !optional && bytes.Equal(data, jsonNull) {
			return nil, jsonMismatch(path, t)
		}
	}
	switch kind := t.Kind(); {
	case jsonDecodesItself(t):
		return data, nil
	case bytes.HasPrefix(data, []byte("{")) && (kind == reflect.Struct || kind == reflect.Map):
		return f.fitObject(data, t, path)
	case bytes.HasPrefix(data, []byte("[")) && (kind == reflect.Slice || kind == reflect.Array):
		return f.fitList(data, t.Elem(), path)
	}
	return data, nil
}

func (f jsonFitter) fitObject(data json.RawMessage, t reflect.Type, path string) (json.RawMessage, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if f.skipTags && strings.Contains(name, "{{") {
			delete(members, name)
			continue
		}
		member := jsonMember(t, name, strings.EqualFold)
		if member == nil {
			return nil, fmt.Errorf("%s has the unknown field %q", path, name)
		}
		var err error
		if members[name], err = f.fit(members[name], member, path+"."+name); err != nil {
			return nil, err
		}
	}
	return jsonEncode(members)
}

func (f jsonFitter) fitList(data json.RawMessage, elem reflect.Type, path string) (json.RawMessage, error) {
	var items []json.RawMessage
	err := json.Unmarshal(data, &items)
	for i := 0; err == nil && i < len(items); i++ {
		items[i], err = f.fit(items[i], elem, path+"["+strconv.Itoa(i)+"]")
	}
	if err != nil {
		return nil, err
	}
	return jsonEncode(items)
}

func jsonIndirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func jsonDecodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func jsonTakesString(t reflect.Type) bool {
	return t.Kind() == reflect.String || t.Kind() == reflect.Interface || jsonIsBytes(t) || jsonDecodesItself(t)
}

func jsonIsBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// jsonMember returns the type of the named member of a struct or map as JSON sees it, or nil.
func jsonMember(t reflect.Type, name string, match func(a, b string) bool) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var found *reflect.StructField
	for _, field := range reflect.VisibleFields(t) {
		tagged, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() && match(cmp.Or(tagged, field.Name), name) && (found == nil || len(field.Index) < len(found.Index)) {
			found = &field
		}
	}
	switch {
	case found == nil:
		return nil
	case slices.Contains(strings.Split(found.Tag.Get("json"), ",")[1:], "string"):
		return reflect.TypeFor[string]()
	}
	return found.Type
}

func jsonSameName(a, b string) bool { return a == b }

// jsonEncode is json.Marshal without the escapes for HTML, which would show in a task's text.
func jsonEncode(value any) (json.RawMessage, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), err
}

// funcMayOutput reports whether a value of type out can have the named output parameter.
func funcMayOutput(out reflect.Type, name string) bool {
	out = jsonIndirect(out)
	return out.Kind() == reflect.Interface || reflect.PointerTo(out).Implements(reflect.TypeFor[json.Marshaler]()) ||
		jsonMember(out, name, jsonSameName) != nil
}

// funcOutputs turns a function's value into outputs. An object's result repeats its parameters, so
// it is kept only if the workflow uses it.
func funcOutputs(out any, wantResult bool) (*workflow.Outputs, error) {
	if _, none := out.(struct{}); out == nil || none {
		return nil, nil
	}
	data, err := jsonEncode(out)
	if err != nil {
		return nil, err
	}
	t := jsonIndirect(reflect.TypeOf(out))
	var members map[string]json.RawMessage
	isObject := data[0] == '{' && json.Unmarshal(data, &members) == nil
	outputs := &workflow.Outputs{}
	if wantResult || !isObject {
		outputs.Result = jsonText(data, t)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if value := jsonText(members[name], jsonMember(t, name, jsonSameName)); value != nil {
			outputs.Parameters = append(outputs.Parameters, workflow.Parameter{Name: name, Value: value})
		}
	}
	return outputs, nil
}

// jsonText is the text that a workflow sees of an encoded value, or nil for none. Its type may be
// unknown.
func jsonText(data json.RawMessage, t reflect.Type) *string {
	var text string
	var d time.Duration
	switch {
	case bytes.Equal(data, jsonNull):
		if t == nil || t.Kind() != reflect.Slice || jsonIsBytes(t) {
			return nil
		}
		text = "[]" // A nil slice is an empty list to loop over.
	case t != nil && jsonIndirect(t) == jsonDuration && json.Unmarshal(data, &d) == nil:
		text = d.String()
	case data[0] != '"' || json.Unmarshal(data, &text) != nil:
		text = string(data)
	}
	return &text
}
