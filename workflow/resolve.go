package workflow

// Resolved is a spec with everything that it refers to, as a run freezes it.
//
// +kubebuilder:object:generate=false
type Resolved struct {
	// Spec has workflowTemplateRef, the caller's defaults and templateDefaults merged in.
	Spec *Spec
	// Templates are those of other resources that the spec reaches, by [TemplateRef.Key], with
	// templateDefaults and their resource's podMetadata merged in.
	Templates map[string]*Template
}
