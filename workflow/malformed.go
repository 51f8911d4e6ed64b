package workflow

import (
	"bytes"
	"encoding/json"
	"maps"

	strictjson "sigs.k8s.io/json"

	"github.com/settle/settle/workflow/internal/document"
)

// Malformed marks a [Spec] or [Status] whose JSON did not fit its type. Decoding them never fails,
// because one such object would break the List and the informer of every other.
//
// While it is set, the other fields hold what could be read, and encoding gives back JSON and
// ignores them. Set it to nil, or assign a whole new value, to replace what was stored.
type Malformed struct {
	// JSON is what was decoded.
	JSON []byte
	// Cause says what is wrong with it.
	Cause string
}

// UnmarshalJSON reads a spec as [Parse] does. It never fails: it sets Malformed, which [Validate]
// reports.
func (s *Spec) UnmarshalJSON(data []byte) error {
	type plain Spec
	*s = Spec{}
	// Nearly every spec is in its canonical form, which needs no tree.
	if unknown, err := strictjson.UnmarshalStrict(data, (*plain)(s)); err == nil && len(unknown) == 0 {
		return nil
	}
	*s = Spec{}
	if faults := decodeSpec(data, s); len(faults) > 0 {
		var r report
		for _, f := range faults {
			r.add(Problem{Path: f.Path.String(), Message: f.Message})
		}
		s.Malformed = &Malformed{JSON: bytes.Clone(data), Cause: r.err().Error()}
	}
	return nil
}

func decodeSpec(data []byte, into *Spec) []document.Fault {
	documents, faults := document.Read(data)
	for _, d := range documents {
		faults = append(faults, document.Decode(d, place{}.key("spec").path, into, decodingRules())...)
	}
	return faults
}

// MarshalJSON writes the spec or, if it is malformed, what it was read from.
func (s Spec) MarshalJSON() ([]byte, error) {
	if s.Malformed != nil {
		return s.Malformed.JSON, nil
	}
	type plain Spec
	return json.Marshal(plain(s))
}

// UnmarshalJSON reads a status, and skips the fields that only Argo writes. It never fails: it
// sets Malformed.
func (s *Status) UnmarshalJSON(data []byte) error {
	type plain Status
	*s = Status{}
	var cause string
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, (*plain)(s)); err != nil {
		cause = err.Error()
	} else if s.StoredSpec != nil && s.StoredSpec.Malformed != nil {
		cause = "the stored " + s.StoredSpec.Malformed.Cause
	}
	if dropNil(s.Nodes)+dropNil(s.StoredTemplates) > 0 {
		cause = "a node or stored template is null"
	}
	if cause != "" {
		s.Malformed = &Malformed{JSON: bytes.Clone(data), Cause: cause}
	}
	return nil
}

func dropNil[V any](m map[string]*V) (dropped int) {
	before := len(m)
	maps.DeleteFunc(m, func(_ string, v *V) bool { return v == nil })
	return before - len(m)
}

// MarshalJSON writes the status or, if it is malformed, what it was read from.
func (s Status) MarshalJSON() ([]byte, error) {
	if s.Malformed != nil {
		return s.Malformed.JSON, nil
	}
	type plain Status
	return json.Marshal(plain(s))
}
