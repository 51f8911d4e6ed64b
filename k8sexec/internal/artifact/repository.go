// Package artifact decides where artifacts are stored, and plans the rclone commands that move them.
package artifact

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// ConfigMap is the default name of the ConfigMap that lists a namespace's repositories.
const ConfigMap = "artifact-repositories"

const (
	annotationDefault = "workflows.argoproj.io/default-artifact-repository"
	defaultKeyFormat  = "{{workflow.name}}/{{pod.name}}"
)

// ErrNoRepository means that an artifact needs a repository, and that there is none.
var ErrNoRepository = errors.New("there is no artifact repository: configure one for the executor, or in the ConfigMap " + ConfigMap)

// Repository is the bucket for artifacts that name none.
type Repository struct {
	S3          workflow.S3Artifact
	KeyFormat   string
	ArchiveLogs bool
}

// FromConfigMap reads the repository under that key, or else the ConfigMap's default one.
func FromConfigMap(configMap *corev1.ConfigMap, key string) (*Repository, error) {
	key = cmp.Or(key, configMap.Annotations[annotationDefault])
	if key == "" {
		return nil, fmt.Errorf("ConfigMap %s has no annotation %s", configMap.Name, annotationDefault)
	}
	text, ok := configMap.Data[key]
	if !ok {
		return nil, fmt.Errorf("ConfigMap %s has no artifact repository %q", configMap.Name, key)
	}
	var entry struct {
		ArchiveLogs bool `json:"archiveLogs"`
		S3          struct {
			workflow.S3Artifact `json:",inline"`
			KeyFormat           string `json:"keyFormat"`
		} `json:"s3"`
	}
	if err := yaml.UnmarshalStrict([]byte(text), &entry); err != nil {
		return nil, fmt.Errorf("artifact repository %q of ConfigMap %s: %w", key, configMap.Name, err)
	}
	if entry.S3.Bucket == "" {
		return nil, fmt.Errorf("artifact repository %q of ConfigMap %s has no s3.bucket", key, configMap.Name)
	}
	return &Repository{S3: entry.S3.S3Artifact, KeyFormat: entry.S3.KeyFormat, ArchiveLogs: entry.ArchiveLogs}, nil
}

// Locator completes the locations of one attempt's artifacts.
type Locator struct {
	Attempt *engine.Attempt
	// Repository is called only when a location needs it.
	Repository func() (*Repository, error)
}

// Complete returns the location with its bucket and credentials.
func (l Locator) Complete(location *workflow.S3Artifact) (workflow.S3Artifact, error) {
	complete := *location
	if complete.Bucket == "" {
		repository, err := l.Repository()
		if err != nil {
			return complete, err
		}
		complete = repository.S3
	}
	complete.Key = strings.Trim(location.Key, "/")
	if complete.Key == "" || slices.Contains(strings.Split(complete.Bucket+"/"+complete.Key, "/"), "..") {
		return complete, fmt.Errorf("the key %q is empty or contains \"..\"", location.Key)
	}
	return complete, nil
}

// Generate returns a location for an output that names no key, and whether only this pod can have it.
func (l Locator) Generate(output *workflow.Artifact) (location *workflow.S3Artifact, exclusive bool, err error) {
	location = &workflow.S3Artifact{}
	if archive := l.Attempt.Template.ArchiveLocation; archive != nil && archive.S3 != nil {
		*location = *archive.S3
	}
	if output.S3 != nil && output.S3.Bucket != "" {
		*location = *output.S3
	}
	if location.Key == "" {
		format := defaultKeyFormat
		if location.Bucket == "" {
			repository, err := l.Repository()
			if err != nil {
				return nil, false, err
			}
			format = cmp.Or(repository.KeyFormat, format)
		}
		location.Key, err = l.expand(format)
		exclusive = strings.Contains(format, "pod.name")
	}
	location.Key = path.Join(location.Key, fileName(output))
	return location, exclusive, err
}

var tag = regexp.MustCompile(`\{\{.*?\}\}`)

func (l Locator) expand(format string) (key string, err error) {
	run := l.Attempt.Run
	values := map[string]string{"workflow.name": run.Name, "workflow.namespace": run.Namespace, "workflow.uid": run.ID, "pod.name": l.Attempt.Name}
	if run.Owner != nil {
		values["workflow.uid"] = string(run.Owner.UID)
	}
	key = tag.ReplaceAllStringFunc(format, func(found string) string {
		value, known := values[strings.Trim(found, "{} ")]
		if !known {
			err = fmt.Errorf("the repository's keyFormat uses %s: it may use workflow.name, workflow.namespace, workflow.uid and pod.name", found)
		}
		return value
	})
	return key, err
}

func fileName(output *workflow.Artifact) string {
	switch {
	case output.Path == "":
		return strings.TrimSuffix(output.Name, logSuffix) + ".log"
	case unpacked(output):
		return output.Name
	case zipped(output):
		return output.Name + ".zip"
	}
	return output.Name + ".tgz"
}

const logSuffix = "-logs"

// Log is the output artifact that holds a container's log.
func Log(container string) workflow.Artifact {
	return workflow.Artifact{Name: container + logSuffix, Archive: &workflow.Archive{None: &workflow.Enabled{}}}
}

func unpacked(a *workflow.Artifact) bool { return a.Archive != nil && a.Archive.None != nil }
func zipped(a *workflow.Artifact) bool   { return a.Archive != nil && a.Archive.Zip != nil }
