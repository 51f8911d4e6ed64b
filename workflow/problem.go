package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/workflow/internal/document"
)

// Problem is one thing wrong with a workflow.
//
// +kubebuilder:object:generate=false
type Problem struct {
	// File and Line are set for what was parsed from a file. Lines count from 1.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Path names the field, such as spec.templates[0].dag.tasks[2].depends.
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
	// Warning marks what [Lint] points out, and does not stop a run.
	Warning bool `json:"warning,omitempty"`
}

// String returns "file:line: path: message", less the parts that are not known.
func (p Problem) String() string {
	parts := []string{p.File, "", p.Path, p.Message}
	if p.Line > 0 {
		parts[0] = p.File + ":" + strconv.Itoa(p.Line)
		if p.File == "" {
			parts[0] = "line " + strconv.Itoa(p.Line)
		}
	}
	if p.Warning {
		parts[1] = "warning"
	}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// ValidationError says that a workflow cannot run as it is written.
//
// +kubebuilder:object:generate=false
type ValidationError struct {
	Problems []Problem
}

// Error lists the first hundred problems, one to a line.
func (e *ValidationError) Error() string {
	const shown = 100
	var lines []string
	for _, p := range e.Problems[:min(len(e.Problems), shown)] {
		lines = append(lines, p.String())
	}
	if more := len(e.Problems) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// origin is the text that an object was parsed from. Lines are needed only for problems, so they
// are found by reading the text again, which is far smaller to keep than its tree.
type origin struct {
	file *sourceFile
	// index counts the objects of the file.
	index int
}

type sourceFile struct {
	name, text string
}

// DeepCopyInto shares the text, which never changes.
func (o *origin) DeepCopyInto(out *origin) {
	*out = *o
}

// place is a field of an object.
type place struct {
	origin origin
	// label names the object if it is not the workflow itself, for when there is no file to name.
	label string
	path  *document.Path
	// base is the object that this one is merged over, where a field that it lacks comes from.
	base *place
}

func (p place) key(keys ...string) place {
	p.path = p.path.Key(keys...)
	return p
}

func (p place) index(i int) place {
	p.path = p.path.Index(i)
	return p
}

// report collects problems.
type report struct {
	problems []Problem
	seen     map[Problem]bool
	objects  map[*sourceFile][]*document.Node
	// warn is whether warnings are wanted.
	warn             bool
	errors, warnings int
}

// full reports whether further errors would be dropped.
func (r *report) full() bool {
	return r.errors >= document.MaxFaults
}

func (r *report) errorf(at place, format string, args ...any) {
	if !r.full() {
		r.add(r.locate(at, fmt.Sprintf(format, args...)))
	}
}

func (r *report) warnf(at place, format string, args ...any) {
	if r.warn && r.warnings < document.MaxFaults {
		p := r.locate(at, fmt.Sprintf(format, args...))
		p.Warning = true
		r.add(p)
	}
}

func (r *report) add(p Problem) {
	if r.seen[p] {
		return
	}
	if r.seen == nil {
		r.seen = map[Problem]bool{}
	}
	r.seen[p] = true
	r.problems = append(r.problems, p)
	if p.Warning {
		r.warnings++
	} else {
		r.errors++
	}
}

func (r *report) locate(at place, message string) Problem {
	line, found := r.line(at.origin, at.path)
	if !found && at.base != nil {
		if baseLine, found := r.line(at.base.origin, at.path); found {
			at.origin, at.label, line = at.base.origin, at.base.label, baseLine
		}
	}
	p := Problem{Line: line, Path: at.path.String(), Message: message}
	if at.origin.file != nil {
		p.File = at.origin.file.name
	}
	if p.File == "" && at.label != "" {
		p.Message += " (in " + at.label + ")"
	}
	return p
}

func (r *report) line(o origin, path *document.Path) (line int, found bool) {
	if o.file == nil {
		return 0, false
	}
	return r.text(o).Locate(path)
}

// text returns the object as it was written. It must have a file.
func (r *report) text(o origin) *document.Node {
	if r.objects[o.file] == nil {
		if r.objects == nil {
			r.objects = map[*sourceFile][]*document.Node{}
		}
		r.objects[o.file], _ = readObjects([]byte(o.file.text)) // Parsing has reported the faults.
	}
	return r.objects[o.file][o.index]
}

// sorted returns the problems by file and line.
func (r *report) sorted() []Problem {
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return r.problems
}

func (r *report) err() error {
	if r.errors == 0 {
		return nil
	}
	return &ValidationError{Problems: r.sorted()}
}

var quote = document.Quote
