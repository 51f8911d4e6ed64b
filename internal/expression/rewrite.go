package expression

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/parser"

	"github.com/settle/settle/internal/expression/budget"
	"github.com/settle/settle/internal/expression/jsonpath"
)

// The functions that rewrite inserts. A space in the name keeps them out of users' reach.
const (
	readVariable = "read variable"
	meterValue   = "meter value"
	meterStep    = "meter step"
	meterMatch   = "meter match"
	checkIndexed = "check indexed"
)

func isInserted(function string) bool { return strings.Contains(function, " ") }

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// variable is a chain such as tasks['a'].status, which is read with one lookup.
type variable struct {
	name     string // the chain up to its first computed key, joined with dots
	keys     []any  // the parts of name
	computed bool   // further keys are arguments of the call
	optional bool   // the chain has a ?.
}

type rewriter struct {
	locals  map[ast.Node]bool // uses of a name that let declares
	callees map[ast.Node]bool
	indexed map[ast.Node]bool // the x of x[i], of which only the element is paid for
	reads   map[ast.Node]*variable
	order   []*variable
	trial   budget.Budget // pays for checking literal patterns
	decodes bool          // the expression reads JSON
	changes bool          // the expression changes some value in place
	err     error
}

// findings are what rewrite has learned of an expression.
type findings struct {
	refs []Ref
	// onlyReadsJSON says that the expression decodes JSON, and changes no value in place.
	onlyReadsJSON bool
}

// rewrite makes an expression read its variables from a Scope, one by one, and pay
// for what it builds.
func rewrite(tree *parser.Tree, config *conf.Config) (findings, error) {
	root := &tree.Node
	r := rewriter{
		locals: map[ast.Node]bool{}, callees: map[ast.Node]bool{}, indexed: map[ast.Node]bool{},
		reads: map[ast.Node]*variable{},
	}
	ast.Walk(root, visitor(r.survey))
	ast.Walk(root, visitor(r.bind))
	if r.changes {
		ast.Walk(root, visitor(r.checkChange))
	}
	if r.err != nil {
		return findings{}, r.err
	}
	// The calls that are inserted below hide the types of their arguments, so types are checked first.
	if _, err := checker.Check(tree, config); err != nil {
		return findings{}, err
	}
	if r.decodes {
		ast.Walk(root, visitor(convertNumbers))
	}
	ast.Walk(root, visitor(r.meter))
	var refs []Ref
	for _, v := range r.order {
		refs = append(refs, Ref{Name: v.name, Partial: v.computed, Expression: true})
	}
	return findings{refs: distinct(refs), onlyReadsJSON: r.decodes && !r.changes}, r.err
}

// survey records which nodes are called, indexed or declared by let. The later passes need that
// before they see a node's parent, because Walk visits children first.
func (r *rewriter) survey(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.MemberNode:
		r.indexed[n.Node] = true
	case *ast.CallNode:
		n.Callee = flattenSprig(n.Callee)
		r.callees[n.Callee] = true
		r.surveyCall(n)
	case *ast.VariableDeclaratorNode:
		ast.Walk(&n.Expr, visitor(func(use *ast.Node) {
			if id, ok := (*use).(*ast.IdentifierNode); ok && id.Value == n.Name {
				r.locals[id] = true
			}
		}))
	}
}

// surveyCall tries a literal path now, so that validation finds a bad one.
func (r *rewriter) surveyCall(n *ast.CallNode) {
	callee, ok := n.Callee.(*ast.IdentifierNode)
	if !ok {
		return
	}
	r.decodes = r.decodes || slices.Contains(decoders, callee.Value)
	r.changes = r.changes || slices.Contains(changesArguments, callee.Value)
	if callee.Value != "jsonpath" || len(n.Arguments) != 2 || r.err != nil {
		return
	}
	if path, ok := n.Arguments[1].(*ast.StringNode); ok {
		if err := jsonpath.Check(path.Value); err != nil {
			r.err = fmt.Errorf("jsonpath: %w", err)
		}
	}
}

// flattenSprig turns the member sprig.f into the plain function name "sprig.f".
func flattenSprig(callee ast.Node) ast.Node {
	if member, ok := callee.(*ast.MemberNode); ok {
		owner, _ := member.Node.(*ast.IdentifierNode)
		name, _ := member.Property.(*ast.StringNode)
		if owner != nil && name != nil && owner.Value == "sprig" {
			return &ast.IdentifierNode{Value: "sprig." + name.Value}
		}
	}
	return callee
}

// bind replaces each variable, with the chain of keys after it, by one call that reads it.
func (r *rewriter) bind(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		switch {
		case r.callees[n]:
			if functions()[n.Value] == nil && r.err == nil {
				r.err = unknownFunction(n.Value)
			}
		case !r.locals[n]:
			v := &variable{name: n.Value, keys: []any{n.Value}}
			*node = call(readVariable, environment(), &ast.ConstantNode{Value: v})
			r.reads[*node] = v
			r.order = append(r.order, v)
		}
	case *ast.MemberNode:
		_, byPosition := n.Property.(*ast.IntegerNode)
		if v := r.reads[n.Node]; v != nil && !byPosition && !r.callees[n] {
			v.extend(n.Node.(*ast.CallNode), n)
			*node = n.Node
		}
	case *ast.BinaryNode:
		if n.Operator == "==" || n.Operator == "!=" {
			r.err = cmp.Or(r.err, r.checkComparison(n.Left, n.Right), r.checkComparison(n.Right, n.Left))
		}
	}
}

// checkComparison refuses retries == 0, which is never true because the variable is a string. Argo
// refuses it too, but only for a name without dots, whose type is known ahead.
func (r *rewriter) checkComparison(left, right ast.Node) error {
	v := r.reads[left]
	if v == nil || len(v.keys) > 1 || v.computed {
		return nil
	}
	switch right.(type) {
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		return fmt.Errorf("%s is text, and so never equals %[2]s: compare it with '%[2]s', or convert it with asInt", v.name, right)
	}
	return nil
}

// checkChange refuses a call such as sprig.set(workflow.parameters, …) if that variable is also read outside
// the call. Argo would see the change there, whereas each of our reads makes a new map.
func (r *rewriter) checkChange(node *ast.Node) {
	n, ok := (*node).(*ast.CallNode)
	if !ok || len(n.Arguments) == 0 || r.reads[n.Arguments[0]] == nil || !slices.Contains(changesArguments, n.Callee.String()) {
		return
	}
	changed, inside := r.reads[n.Arguments[0]], map[*variable]bool{}
	ast.Walk(node, visitor(func(part *ast.Node) { inside[r.reads[*part]] = true }))
	if slices.ContainsFunc(r.order, func(v *variable) bool { return !inside[v] && v.overlaps(changed) }) {
		r.err = cmp.Or(r.err, fmt.Errorf("%s changes %s, which is read elsewhere too: change a sprig.deepCopy of it", n.Callee, changed.name))
	}
}

// overlaps reports whether one of the two variables holds the other.
func (v *variable) overlaps(other *variable) bool {
	common := min(len(v.keys), len(other.keys))
	return slices.Equal(v.keys[:common], other.keys[:common])
}

func (v *variable) extend(read *ast.CallNode, member *ast.MemberNode) {
	v.optional = v.optional || member.Optional
	if key, ok := member.Property.(*ast.StringNode); ok && !v.computed {
		v.name += "." + key.Value
		v.keys = append(v.keys, key.Value)
		return
	}
	v.computed = true
	read.Arguments = append(read.Arguments, member.Property)
}

// meter charges for each value at the point where it is made or used again, so that
// no operator or function is handed more than has been paid for.
func (r *rewriter) meter(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.PredicateNode:
		n.Node = &ast.SequenceNode{Nodes: []ast.Node{call(meterStep, environment()), n.Node}}
		return
	case *ast.IdentifierNode:
		if !r.locals[n] || r.indexed[n] {
			return
		}
	case *ast.MemberNode:
		if _, named := n.Property.(*ast.StringNode); !named {
			n.Node = call(checkIndexed, n.Node)
		}
		if r.callees[n] || r.indexed[n] {
			return
		}
	case *ast.BinaryNode:
		if n.Operator == "matches" {
			*node = r.meterMatch(n)
		}
		if n.Operator != ".." && n.Operator != "+" {
			return
		}
	case *ast.CallNode:
		if paysAhead(n) {
			n.Arguments = slices.Insert(n.Arguments, 0, environment())
		}
		if r.reads[n] != nil || isPaidFor(n) || r.indexed[n] && isMethod(n) {
			return
		}
	case *ast.BuiltinNode:
		if n.Name == "first" || n.Name == "last" || n.Name == "get" {
			n.Arguments[0] = call(checkIndexed, n.Arguments[0]) // The checker has counted the arguments.
		}
	case *ast.ArrayNode, *ast.MapNode:
	default:
		return
	}
	*node = call(meterValue, environment(), *node)
}

// meterMatch tries a literal pattern now, so that validation finds a bad one.
func (r *rewriter) meterMatch(n *ast.BinaryNode) ast.Node {
	if pattern, ok := n.Right.(*ast.StringNode); ok && r.err == nil {
		_, r.err = r.trial.Match(pattern.Value, "")
	}
	return call(meterMatch, environment(), n.Left, n.Right)
}

// paysAhead reports whether the function takes the evaluation before its own arguments.
func paysAhead(n *ast.CallNode) bool {
	callee, ok := n.Callee.(*ast.IdentifierNode)
	return ok && (prices[callee.Value] != nil || slices.Contains(decoders, callee.Value))
}

// isPaidFor reports whether the call's result needs no charge: the function makes that itself, or it is
// one of convertNumbers, whose argument has been paid for.
func isPaidFor(n *ast.CallNode) bool {
	callee, ok := n.Callee.(*ast.IdentifierNode)
	return ok && (isInserted(callee.Value) || paysForResult(callee.Value))
}

func isMethod(n *ast.CallNode) bool {
	_, ok := n.Callee.(*ast.MemberNode)
	return ok
}

func call(function string, arguments ...ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: function}, Arguments: arguments}
}

// environment is the value that a program was run with.
func environment() ast.Node { return &ast.IdentifierNode{Value: "$env"} }

func unknownFunction(name string) error {
	if slices.Contains(withheld, strings.TrimPrefix(name, "sprig.")) {
		return fmt.Errorf("%s is not available: expressions cannot read the environment or DNS, or make keys", name)
	}
	return fmt.Errorf("unknown function %s", name)
}
