package workflow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/settle/settle/workflow/internal/document"
)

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
	base  *inheritance
}

// inheritance says that the value at path is merged over another, where the fields that it lacks
// come from.
type inheritance struct {
	path *document.Path
	from place
}

func (p place) over(base place) place {
	p.base = &inheritance{path: p.path, from: base}
	return p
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
	at = r.source(at)
	line, _ := r.line(at.origin, at.path)
	p := Problem{Line: line, Path: at.path.String(), Message: message}
	if at.origin.file != nil {
		p.File = at.origin.file.name
	}
	if p.File == "" && at.label != "" {
		p.Message += " (in " + at.label + ")"
	}
	return p
}

// source returns where the field was written, which is at itself unless it is inherited.
func (r *report) source(at place) place {
	for candidate := at; ; {
		if r.written(candidate) {
			return candidate
		}
		if candidate.base == nil {
			return at
		}
		from := candidate.base.from
		from.path = candidate.path.Moved(candidate.base.path, from.path)
		candidate = from
	}
}

// written reports whether a file has the field at that very place.
func (r *report) written(at place) bool {
	_, found := r.line(at.origin, at.path)
	return found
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
