package artifact

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/k8sexec/internal/wrapper"
	"github.com/settle/settle/workflow"
)

// Transfer is the work of one helper container.
type Transfer struct {
	*wrapper.Plan
	// Env configures rclone, and is empty if rclone is not needed. Secrets are in it by reference.
	Env []corev1.EnvVar

	locator Locator
	remotes int
}

// NewTransfer starts an empty plan.
func NewTransfer(locator Locator) *Transfer {
	return &Transfer{Plan: wrapper.NewTransfer(), locator: locator}
}

// Fetch plans the download of an input, and returns where it will be under [wrapper.RunDir].
func (t *Transfer) Fetch(input *workflow.Artifact, number int, bundle *wrapper.Bundle) (string, error) {
	name := "input" + strconv.Itoa(number)
	t.Call("input", wrapper.Text(input.Name), wrapper.Text(number), wrapper.Text(input.Optional))
	switch {
	case input.Raw != nil:
		if err := bundle.AddFile(name, input.Raw.Data); err != nil {
			return "", err
		}
		t.Call("from_file", wrapper.Text(name))
		t.Call("set_mode", "644")
	case input.HTTP != nil:
		t.fromHTTP(input.HTTP)
	case input.S3 != nil:
		location, err := t.locator.Complete(input.S3)
		if err != nil {
			return "", err
		}
		t.Call("from_s3", t.remote(location), wrapper.Text("s3://"+location.Bucket+"/"+location.Key))
	default:
		return "", errors.New("it has no location")
	}
	if zipped(input) {
		t.Call("unpack", "unzip")
	} else if !unpacked(input) {
		t.Call("unpack", "untar")
	}
	t.setMode(input)
	return name, nil
}

func (t *Transfer) setMode(input *workflow.Artifact) {
	t.Call("set_mode", "-R", "a+rX") // The task may run as another user than the helper.
	if input.Mode == nil {
		return
	}
	mode := wrapper.Text(strconv.FormatInt(int64(*input.Mode), 8))
	if input.RecurseMode {
		t.Call("set_mode", "-R", mode)
	} else {
		t.Call("set_mode", mode)
	}
}

func (t *Transfer) fromHTTP(source *workflow.HTTPArtifact) {
	t.needRclone()
	words := []wrapper.Word{wrapper.Text(source.URL)}
	for _, header := range source.Headers {
		value := wrapper.Text(header.Value)
		if from := header.ValueFrom; from != nil && from.SecretKeyRef != nil {
			variable := "SETTLE_HEADER_" + strconv.Itoa(len(t.Env))
			t.setSecret(variable, from.SecretKeyRef)
			value = wrapper.Word(`"$` + variable + `"`)
		}
		words = append(words, "--header", wrapper.Text(header.Name+": ")+value)
	}
	t.Call("from_http", words...)
}

// Store plans the upload of a container's output. It returns what that container must hand over,
// and the artifact as a later task can find it.
func (t *Transfer) Store(output *workflow.Artifact, container string, number int) (wrapper.Output, workflow.Artifact, error) {
	handover := wrapper.Output{Name: output.Name, Path: output.Path, Number: number, Packing: wrapper.AsTar}
	stored := workflow.Artifact{Name: output.Name, Archive: output.Archive, ArtifactLocation: workflow.ArtifactLocation{S3: output.S3}}
	verb := wrapper.Word("copy")
	if output.S3 == nil || output.S3.Key == "" {
		generated, exclusive, err := t.locator.Generate(output)
		if err != nil {
			return handover, stored, err
		}
		if stored.S3 = generated; exclusive {
			verb = "sync" // It deletes what else is there, which can only be from an earlier run.
		}
	}
	location, err := t.locator.Complete(stored.S3)
	if err != nil {
		return handover, stored, err
	}
	if zipped(output) {
		handover.Packing, verb = wrapper.InDirectory, "zip"
	} else if unpacked(output) {
		handover.Packing = wrapper.AsIs
	}
	t.Call("upload", wrapper.Text(output.Name), wrapper.Text(wrapper.Handover(container, number)), t.remote(location), verb)
	return handover, stored, nil
}

// remote configures an rclone remote for the location, and returns the location in rclone's syntax.
func (t *Transfer) remote(location workflow.S3Artifact) wrapper.Word {
	t.needRclone()
	t.remotes++
	name := fmt.Sprintf("STORE%d", t.remotes)
	prefix := "RCLONE_CONFIG_" + name + "_"
	t.set(prefix+"TYPE", "s3")
	t.set(prefix+"NO_CHECK_BUCKET", "true")
	t.set(prefix+"REGION", location.Region)
	if endpoint := location.Endpoint; endpoint == "" || endpoint == "s3.amazonaws.com" {
		t.set(prefix+"PROVIDER", "AWS")
	} else {
		t.set(prefix+"PROVIDER", "Other")
		t.set(prefix+"ENDPOINT", endpointURL(location))
	}
	if location.UseSDKCreds || location.AccessKeySecret == nil {
		t.set(prefix+"ENV_AUTH", "true")
	} else {
		t.setSecret(prefix+"ACCESS_KEY_ID", location.AccessKeySecret)
		t.setSecret(prefix+"SECRET_ACCESS_KEY", location.SecretKeySecret)
		t.setSecret(prefix+"SESSION_TOKEN", location.SessionTokenSecret)
	}
	return wrapper.Text(name + ":" + location.Bucket + "/" + location.Key)
}

func endpointURL(location workflow.S3Artifact) string {
	switch {
	case strings.Contains(location.Endpoint, "://"):
		return location.Endpoint
	case ptr.Deref(location.Insecure, false):
		return "http://" + location.Endpoint
	}
	return "https://" + location.Endpoint
}

func (t *Transfer) needRclone() {
	if len(t.Env) == 0 {
		t.set("RCLONE_CONFIG", "/dev/null")
	}
}

func (t *Transfer) set(name, value string) {
	if value != "" {
		t.Env = append(t.Env, corev1.EnvVar{Name: name, Value: wrapper.Unexpanded(value)})
	}
}

func (t *Transfer) setSecret(name string, secret *corev1.SecretKeySelector) {
	if secret != nil {
		t.Env = append(t.Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: secret.DeepCopy()}})
	}
}
