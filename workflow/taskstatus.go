package workflow

// TaskStatus is one line of a progress display.
type TaskStatus struct {
	// Path is the task names from the entrypoint, joined by dots.
	Path string `json:"path"`
	// Phase is empty if the task has not started.
	Phase Phase `json:"phase,omitempty"`
	// Done and Total count the task's runs: more than one, if it is or is inside a loop. Total is
	// at least 1, and grows as loops are resolved.
	Done  int `json:"done"`
	Total int `json:"total"`
}
