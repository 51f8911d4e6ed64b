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
	if *s = (Spec{}); decodeCanonical(data, (*plain)(s)) {
		return nil
	}
	*s = Spec{}
	if faults := decodeWritten(data, "spec", s); len(faults) > 0 {
		s.Malformed = &Malformed{JSON: bytes.Clone(data), Cause: describeFaults(faults)}
	}
	return nil
}

// decodeCanonical is the quick way to read JSON that is as this package writes it, which nearly
// all is. It reports whether it was.
func decodeCanonical(data []byte, into any) bool {
	if document.HasLongExponent(data) {
		return false
	}
	unknown, err := strictjson.UnmarshalStrict(data, into)
	return err == nil && len(unknown) == 0
}

// decodeWritten reads the JSON of the named field as people write it.
func decodeWritten(data []byte, field string, into any) []document.Fault {
	documents, faults := document.Read(data)
	for _, d := range documents {
		faults = append(faults, document.NewDecoder(decodingRules()).Decode(d, place{}.key(field).path, into)...)
	}
	return faults
}

func describeFaults(faults []document.Fault) string {
	var invalid ValidationError
	for _, f := range faults {
		invalid.Problems = append(invalid.Problems, Problem{Path: f.Path.String(), Message: f.Message})
	}
	return invalid.Error()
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
	*s = Status{}
	if cause := s.decode(data); cause != "" {
		s.Malformed = &Malformed{JSON: bytes.Clone(data), Cause: cause}
	}
	dropNil(s.Nodes)
	dropNil(s.StoredTemplates)
	return nil
}

func (s *Status) decode(data []byte) (cause string) {
	type plain Status
	wire := struct {
		*plain
		Templates json.RawMessage `json:"storedTemplates"`
	}{plain: (*plain)(s)}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, &wire); err != nil {
		return err.Error()
	}
	if wire.Templates != nil && !decodeCanonical(wire.Templates, &s.StoredTemplates) {
		if faults := decodeWritten(wire.Templates, "storedTemplates", &s.StoredTemplates); len(faults) > 0 {
			return describeFaults(faults)
		}
	}
	switch {
	case s.StoredSpec != nil && s.StoredSpec.Malformed != nil:
		return "the stored " + s.StoredSpec.Malformed.Cause
	case dropNil(s.Nodes)+dropNil(s.StoredTemplates) > 0:
		return "a node or stored template is null"
	}
	return ""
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
