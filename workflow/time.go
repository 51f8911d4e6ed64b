package workflow

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Time is an instant that is stored to the microsecond, and read at any precision.
//
// +kubebuilder:validation:Type=string
// +kubebuilder:validation:Format=date-time
// +kubebuilder:object:generate=false
type Time struct {
	time.Time `json:"-"`
}

// At returns t as it will be after it has been stored.
func At(t time.Time) Time {
	return Time{t.UTC().Truncate(time.Microsecond)}
}

// MarshalJSON writes RFC 3339 with microseconds.
func (t Time) MarshalJSON() ([]byte, error) {
	return metav1.MicroTime(t).MarshalJSON()
}

// DeepCopyInto copies t into out.
func (t *Time) DeepCopyInto(out *Time) {
	*out = *t
}
