package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"
)

// selectJSON gives the value at a path that can match only one, and otherwise the list of matches.
func (ev *evaluation) selectJSON(document, path string) (any, error) {
	if len(path) > maxSource {
		return nil, errSource
	}
	parsed, err := jsonpath.Parse(path)
	if err != nil {
		return nil, err
	}
	s := selection{ev: ev}
	if err := json.Unmarshal([]byte(document), &s.root); err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", describe(document), err)
	}
	if s.rootSize = sizeOf(s.root); s.rootSize > maxValue {
		return nil, errValue
	}
	if err := ev.charge(len(document) + stepCost*len(path)); err != nil {
		return nil, err
	}
	matches := []any{s.root}
	for _, segment := range parsed.Query().Segments() {
		if matches, err = s.step(segment, matches); err != nil {
			return nil, err
		}
	}
	switch {
	case parsed.Query().Singular() == nil:
		return matches, nil
	case len(matches) == 0:
		return nil, fmt.Errorf("nothing at %s", excerpt(path))
	}
	return matches[0], nil
}

// selection follows a path through one document.
type selection struct {
	ev       *evaluation
	root     any
	rootSize int
}

// step takes one step of a path. Each step can multiply the matches, so each is paid for and measured.
func (s *selection) step(segment *spec.Segment, from []any) ([]any, error) {
	filters, err := s.filtersOf(segment)
	if err != nil {
		return nil, err
	}
	matches, size := []any{}, 0
	for _, current := range from {
		if err := s.payAhead(segment, filters, current, 1); err != nil {
			return nil, err
		}
		found := jsonpath.LocatedNodeList(segment.SelectLocated(current, s.root, nil))
		if _, isObject := current.(map[string]any); segment.IsDescendant() || isObject && len(segment.Selectors()) == 1 {
			found.Sort() // An object's members come in no fixed order.
		}
		for _, match := range found {
			if size += elementSize + sizeOf(match.Node); size > maxValue {
				return nil, errValue
			}
			matches = append(matches, match.Node)
		}
	}
	return matches, s.ev.charge(size)
}

// payAhead pays for the most that a segment can do at a value. Each match holds its path.
func (s *selection) payAhead(segment *spec.Segment, filters []filter, value any, depth int) error {
	children := childrenOf(value)
	work := float64(len(segment.Selectors()) * (1 + len(children)) * (elementSize + 2*depth))
	for _, f := range filters {
		for _, child := range children {
			if work += f.cost(sizeOf(child), s.rootSize); work > maxWork {
				return errWork
			}
		}
	}
	err := s.ev.charge(int(min(work, maxWork+1)))
	for i := 0; segment.IsDescendant() && i < len(children) && err == nil; i++ {
		err = s.payAhead(segment, filters, children[i], depth+1)
	}
	return err
}

func childrenOf(value any) []any {
	if object, ok := value.(map[string]any); ok {
		return slices.Collect(maps.Values(object))
	}
	list, _ := value.([]any)
	return list
}

// filter bounds the work of a filter selector. The library shows nothing of one but its text.
type filter struct {
	length, roots, nested int
	// factor is how often it may read each byte, and compiling what its patterns cost each time.
	factor, compiling float64
}

var (
	stringLiteral  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	errPathPattern = errors.New("the pattern of match or search must be written in the path")
)

func (s *selection) filtersOf(segment *spec.Segment) (filters []filter, err error) {
	for _, selector := range segment.Selectors() {
		if _, ok := selector.(*spec.FilterSelector); ok {
			f, err := s.measure(selector.String())
			if err != nil {
				return nil, err
			}
			filters = append(filters, f)
		}
	}
	return filters, nil
}

func (s *selection) measure(text string) (filter, error) {
	bare := stringLiteral.ReplaceAllString(text, `""`)
	count := func(part string) int { return strings.Count(bare, part) }
	patterns, steps, before := 0, 1, s.ev.work
	for _, at := range stringLiteral.FindAllStringIndex(text, -1) {
		if strings.HasSuffix(strings.TrimSpace(text[:at[0]]), ",") && strings.HasPrefix(text[at[1]:], ")") {
			pattern, err := strconv.Unquote(text[at[0]:at[1]])
			if err != nil {
				return filter{}, err
			}
			n, err := s.ev.chargePattern(pattern)
			if err != nil {
				return filter{}, err
			}
			patterns, steps = patterns+1, max(steps, n)
		}
	}
	if patterns < count("match(")+count("search(") {
		return filter{}, errPathPattern
	}
	// A union may double what a query selects, and a descent repeat it for each level.
	repeats := math.Pow(2, float64(count(",")-patterns)) * math.Pow(maxNesting, float64(max(count("..")-1, 0)))
	return filter{
		length: len(text), roots: count("$"), nested: count("?") - 1,
		factor: repeats * float64(steps*(count("@")+count("$"))), compiling: repeats * float64(s.ev.work-before),
	}, nil
}

// cost is the most work that testing one value takes.
func (f filter) cost(size, rootSize int) float64 {
	if f.roots > 0 {
		size = rootSize / 4 // Reading is cheap beside building, and most such filters read one member.
	}
	work := f.factor*float64(size+f.length) + f.compiling + float64(f.length)
	if f.nested > 0 {
		// An inner filter tests each member, and with $ may begin again from the top.
		members := float64(size/elementSize + 1)
		work = (work + members*(f.compiling+float64(f.length))) * math.Pow(4*members, float64(min(f.roots, f.nested)))
	}
	return work
}
