package workflow

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/settle/settle/internal/expression"
	"github.com/settle/settle/internal/limit"
)

// writtenValues are the parameters whose values a template is known to have before the run.
type writtenValues struct {
	arguments *Arguments
	// inputs are set for the entrypoint, which gets the arguments of the workflow.
	inputs []Parameter
}

// loneParameter splits a text that is just the tag of a parameter, such as {{inputs.parameters.n}}.
func loneParameter(text string) (owner, name string, ok bool) {
	parsed, err := expression.ParseText(strings.TrimSpace(text))
	if err != nil {
		return "", "", false
	}
	variable, _ := parsed.Lone()
	owner, name, _ = strings.Cut(variable, ".parameters.")
	return owner, name, owner == "workflow" || owner == "inputs"
}

// valueOf returns the value of a parameter if the text is just its tag, and otherwise the text.
func (v writtenValues) valueOf(text string) string {
	owner, name, ok := loneParameter(text)
	if !ok {
		return text
	}
	var given, own *string
	argument := v.arguments.Parameter(name)
	if argument != nil {
		given = argument.Value
	}
	if owner == "inputs" {
		i := slices.IndexFunc(v.inputs, func(p Parameter) bool { return p.Name == name })
		if i < 0 {
			return text
		}
		if argument == nil {
			own = cmp.Or(v.inputs[i].Value, v.inputs[i].Default)
		}
	}
	return *cmp.Or(given, own, &text)
}

// items returns how often the task calls its template, and the field that says so. It returns 0 if
// only the run can tell.
func (v writtenValues) items(t *Task) (items int, field string) {
	switch {
	case t.WithSequence != nil:
		return v.sequenceLength(t.WithSequence), "withSequence"
	case t.WithParam != "":
		return limit.CountItems(v.valueOf(t.WithParam)), "withParam"
	}
	return max(len(t.WithItems), 1), "withItems"
}

func (v writtenValues) sequenceLength(s *Sequence) int {
	if s.End == nil {
		count, _ := v.number(s.Count)
		return max(count, 0)
	}
	start, startKnown := v.number(s.Start)
	end, endKnown := v.number(s.End)
	if !startKnown || !endKnown {
		return 0
	}
	return max(end-start, start-end) + 1
}

// number takes one that is not set as 0. Its range leaves room for a difference of two.
func (v writtenValues) number(value *intstr.IntOrString) (n int, known bool) {
	if value == nil {
		return 0, true
	}
	parsed, err := strconv.ParseInt(strings.TrimSpace(v.valueOf(value.String())), 10, strconv.IntSize-2)
	if err != nil {
		return 0, false
	}
	return int(parsed), true
}
