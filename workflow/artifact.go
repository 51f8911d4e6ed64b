package workflow

import (
	corev1 "k8s.io/api/core/v1"
)

// Artifact is a file or directory that passes into or out of a task.
type Artifact struct {
	Name string `json:"name"`
	// Path is where the container reads or writes it.
	Path        string `json:"path,omitempty"`
	Mode        *int32 `json:"mode,omitempty"`
	RecurseMode bool   `json:"recurseMode,omitempty"`
	Optional    bool   `json:"optional,omitempty"`

	From           string `json:"from,omitempty"`
	FromExpression string `json:"fromExpression,omitempty"`
	SubPath        string `json:"subPath,omitempty"`
	// GlobalName also publishes an output as workflow.outputs.artifacts.NAME.
	GlobalName string `json:"globalName,omitempty"`

	Archive          *Archive `json:"archive,omitempty"`
	ArtifactLocation `json:",inline"`
}

// ArtifactLocation is where an artifact's bytes are.
type ArtifactLocation struct {
	S3          *S3Artifact   `json:"s3,omitempty"`
	HTTP        *HTTPArtifact `json:"http,omitempty"`
	Raw         *RawArtifact  `json:"raw,omitempty"`
	ArchiveLogs *bool         `json:"archiveLogs,omitempty"`
}

// Located reports whether the location names any bytes.
func (l *ArtifactLocation) Located() bool {
	return l.S3 != nil || l.HTTP != nil || l.Raw != nil
}

// S3Artifact is an object or a prefix in a bucket. With only Key set, it is in the run's repository.
type S3Artifact struct {
	Key                string                    `json:"key,omitempty"`
	Endpoint           string                    `json:"endpoint,omitempty"`
	Bucket             string                    `json:"bucket,omitempty"`
	Region             string                    `json:"region,omitempty"`
	Insecure           *bool                     `json:"insecure,omitempty"`
	AccessKeySecret    *corev1.SecretKeySelector `json:"accessKeySecret,omitempty"`
	SecretKeySecret    *corev1.SecretKeySelector `json:"secretKeySecret,omitempty"`
	SessionTokenSecret *corev1.SecretKeySelector `json:"sessionTokenSecret,omitempty"`
	UseSDKCreds        bool                      `json:"useSDKCreds,omitempty"`
}

// HTTPArtifact is an input that is downloaded.
type HTTPArtifact struct {
	URL     string       `json:"url"`
	Headers []HTTPHeader `json:"headers,omitempty"`
}

// RawArtifact is an input given in the workflow itself.
type RawArtifact struct {
	Data string `json:"data"`
}

// Archive says how an output is packed. The default is a gzipped tar.
type Archive struct {
	Tar  *TarArchive `json:"tar,omitempty"`
	Zip  *Enabled    `json:"zip,omitempty"`
	None *Enabled    `json:"none,omitempty"`
}

// TarArchive is a gzipped tar.
type TarArchive struct {
	// CompressionLevel is gzip's: 0 is none, and 9 the most.
	CompressionLevel *int32 `json:"compressionLevel,omitempty"`
}

// ArtifactRepositoryRef picks a repository from a ConfigMap, by default artifact-repositories.
type ArtifactRepositoryRef struct {
	ConfigMap string `json:"configMap,omitempty"`
	Key       string `json:"key,omitempty"`
}
