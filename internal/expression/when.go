package expression

import (
	"fmt"
	"strings"

	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// When is a "when" condition. Its grammar is govaluate's, as in Argo, but a tag is
// one value and never syntax: {{x}} == a is false when x is "true || a".
type When struct {
	text     *Text
	program  *vm.Program // nil if the condition is empty, or one tag alone
	operands []operand   // those that hold tags
}

// ParseWhen translates a condition to expr-lang. An empty condition is true.
func ParseWhen(s string) (*When, error) {
	text, err := ParseText(strings.TrimSpace(s))
	if err != nil {
		return nil, err
	}
	w := &When{text: text}
	if text.source == "" || len(text.parts) == 1 {
		return w, nil
	}
	if err := w.compile(); err != nil {
		return nil, invalidWhen(s, err)
	}
	return w, nil
}

func (w *When) compile() error {
	if len(w.text.source) > maxSource {
		return errSource
	}
	tokens, err := lexWhen(w.text)
	if err != nil {
		return err
	}
	p := whenParser{tokens: tokens}
	root, err := p.parse()
	if err != nil {
		return err
	}
	w.operands = p.operands
	w.program, err = compiler.Compile(&parser.Tree{Node: root}, newConfig(whenFunctions()))
	return err
}

// Refs lists the variables that the condition uses. The caller must not change it.
func (w *When) Refs() []Ref { return w.text.refs }

// Eval reports whether the task should run. If not, shown is the condition with its tags replaced.
func (w *When) Eval(s Scope) (run bool, shown string, err error) {
	if w.program == nil {
		if shown, err = w.text.Render(s, Plain); err != nil {
			return false, "", err
		}
		run, err = evalComputed(shown)
	} else {
		values := make([]any, len(w.operands))
		for i, o := range w.operands {
			if values[i], err = o.value(s); err != nil {
				return false, "", err
			}
		}
		if run, err = w.run(values); run {
			return true, "", nil
		}
		shown, _ = w.text.Render(s, Plain) // Each tag has just been resolved.
	}
	if err != nil {
		return false, "", invalidWhen(shown, err)
	}
	return run, shown, nil
}

// evalComputed evaluates the value of a condition that is one tag alone. The value
// is data, so braces in it are not tags, and it can call no function.
func evalComputed(condition string) (bool, error) {
	switch strings.TrimSpace(condition) {
	case "", "true":
		return true, nil
	case "false":
		return false, nil
	}
	w := When{text: &Text{source: condition}}
	if err := w.compile(); err != nil {
		return false, err
	}
	return w.run(nil)
}

func (w *When) run(values []any) (bool, error) {
	result, err := vm.Run(w.program, &evaluation{operands: values})
	if err != nil {
		return false, cause(err)
	}
	return asBool(result)
}

func invalidWhen(condition string, err error) error {
	return fmt.Errorf("invalid 'when' expression '%s': %w", excerpt(condition), err)
}
