package workflow

import "encoding/json"

// Metrics are measured when a template's node, or the run, completes.
type Metrics struct {
	Prometheus []Metric `json:"prometheus,omitempty"`
}

// Metric is one gauge, counter or histogram.
type Metric struct {
	Name      string        `json:"name"`
	Help      string        `json:"help,omitempty"`
	Labels    []MetricLabel `json:"labels,omitempty"`
	When      string        `json:"when,omitempty"`
	Gauge     *Gauge        `json:"gauge,omitempty"`
	Counter   *Counter      `json:"counter,omitempty"`
	Histogram *Histogram    `json:"histogram,omitempty"`
}

// MetricLabel is one dimension of a metric.
type MetricLabel struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Gauge is a value that goes up and down.
type Gauge struct {
	Value string `json:"value"`
	// Realtime also measures the gauge every ten seconds while its subject runs. Operation is
	// then ignored.
	Realtime *bool `json:"realtime,omitempty"`
	// Operation is Set (the default), Add or Sub.
	Operation string `json:"operation,omitempty"`
}

// Counter is a sum.
type Counter struct {
	Value string `json:"value"`
}

// Histogram is a distribution.
type Histogram struct {
	Value   string        `json:"value"`
	Buckets []json.Number `json:"buckets,omitempty"`
}
