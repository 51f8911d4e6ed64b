//go:build unix

package localexec_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/localexec"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// settings is a Source with one ConfigMap, of that name.
type settings struct{ engine.Source }

func (settings) ConfigMap(_ context.Context, key engine.Key) (*corev1.ConfigMap, error) {
	if key != (engine.Key{Namespace: "default", Name: "settings"}) {
		return nil, engine.ErrNotFound
	}
	return &corev1.ConfigMap{Data: map[string]string{"mode": "$(A)"}}, nil
}

func TestCommands(t *testing.T) {
	t.Setenv("HOUSE_SECRET", "hunter2")
	h := newHost(t, localexec.Config{
		Entrypoints: map[string][]string{"say": {"echo", "said"}},
		Env:         []string{"GIVEN=a=b", "A=overridden"},
		Source:      settings{},
	})
	require.NoError(t, os.Chmod(h.write("bin/tool", "#!/bin/sh\necho tool"), 0o755))
	for _, c := range []struct{ name, template, want string }{
		{"the host's variables stay out", `container: {command: [sh, -c, 'echo "[$HOUSE_SECRET] $GIVEN"']}`, "[] a=b"},
		{"an empty directory", `container: {command: [sh, -c, 'ls -A; [ . -ef "$HOME" ] && echo home']}`, "home"},
		{"expansion", `container: {command: [echo], args: ['$(B) $$(B) $(PATH)'], env: [{name: A, value: a}, {name: B, value: '$(A)b'}]}`, "ab $(B) $(PATH)"},
		{"entrypoint", `container: {image: say, args: [hello]}`, "said hello"},
		{"script", `script: {command: [sh, -e], source: 'echo "$(echo $$ | tr -d 0-9)script"'}`, "script"},
		{"its own PATH", `container: {command: [tool], env: [{name: PATH, value: HOST/bin}]}`, "tool"},
		{"workingDir on the host", `container: {command: [./tool], workingDir: HOST/bin}`, "tool"},
		{"workingDir of its own", `container: {command: [sh, -c, 'basename "$PWD"'], workingDir: a/b}`, "b"},
		{"no input", `container: {command: [cat]}`, ""},
		{"stderr is no result", `container: {command: [sh, -c, 'echo no >&2; echo yes']}`, "yes"},
		{"references", `container:
  command: [echo, '$(A) $(X_mode) $(NS) $(GONE)']
  envFrom: [{prefix: X_, configMapRef: {name: settings}}]
  env:
  - {name: A, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}
  - {name: GONE, valueFrom: {configMapKeyRef: {name: gone, key: mode, optional: true}}}
  - {name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}`, "$(A) $(A) default $(GONE)"},
		{"init containers and sidecars", `
initContainers: [{name: first, command: [sh, -c, 'mkfifo pipe; echo init > file']}]
sidecars: [{name: beside, command: [sh, -c, 'echo sidecar > pipe; sleep 60']}]
container: {command: [cat, file, pipe]}`, "init\nsidecar"},
	} {
		assert.Equal(t, c.want, *h.succeed(c.template).Result, c.name)
	}
}

func TestFailures(t *testing.T) {
	h := newHost(t, localexec.Config{Source: settings{}})
	h.write("plain", "")
	for _, c := range []struct {
		template string
		phase    workflow.Phase
		message  string
	}{
		{`container: {command: [sh, -c, 'exit 3']}`, workflow.Failed, "main: Error (exit code 3)"},
		{`container: {command: [sh, -c, 'kill -KILL $$$$']}`, workflow.Failed, "exit code 137"},
		{`container: {command: [no-such-program]}`, workflow.Failed, `(exit code 127): exec: "no-such-program"`},
		{`container: {command: [HOST/plain]}`, workflow.Failed, "exit code 126"},
		{`container: {command: ["true"], workingDir: HOST/missing}`, workflow.Error, "workingDir"},
		{`container: {image: '{{unknown}}'}`, workflow.Error, "container.command"},
		{`container: {command: ["true"], envFrom: [{configMapRef: {name: gone}}]}`, workflow.Error, "ConfigMap gone"},
		{`{initContainers: [{name: first, command: ["false"]}], container: {command: ["true"]}}`, workflow.Failed, "first: Error"},
	} {
		report := h.run(c.template)
		assert.Equal(t, c.phase, report.Phase, c.template)
		assert.Contains(t, report.Message, c.message)
	}
}

func TestCheckNamesWhatItRefuses(t *testing.T) {
	h := newHost(t, localexec.Config{})
	const ok = "container: {command: [x]}"
	for field, template := range map[string]string{
		"resource":                  `resource: {action: get}`,
		"container.command":         `container: {image: nginx}`,
		"sidecars[0].command":       `{` + ok + `, sidecars: [{name: db, image: db}]}`,
		"podSpecPatch":              `{` + ok + `, podSpecPatch: "{}"}`,
		"script.lifecycle":          `script: {command: [x], lifecycle: {}}`,
		"valueFrom.secretKeyRef":    `container: {command: [x], env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}`,
		"valueFrom.configMapKeyRef": `container: {command: [x], env: [{name: A, valueFrom: {configMapKeyRef: {name: s, key: k}}}]}`,
		"valueFrom.fieldRef":        `container: {command: [x], env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}`,
		"envFrom[0].secretRef":      `container: {command: [x], envFrom: [{secretRef: {name: s}}]}`,
		"container.volumeMounts[0]": `container: {command: [x], volumeMounts: [{name: claim, mountPath: /data}]}`,
		"container.readinessProbe":  `container: {command: [x], readinessProbe: {grpc: {port: 1}}}`,
		"inputs.artifacts[0].http":  `{` + ok + `, inputs: {artifacts: [{name: a, path: a, http: {url: u}}]}}`,
		"outputs.artifacts[0].s3":   `{` + ok + `, outputs: {artifacts: [{name: a, path: a, s3: {key: k, bucket: b}}]}}`,
		"containerSet.containers":   `containerSet: {containers: [{name: a, command: [x], dependencies: [a]}]}`,
	} {
		assert.ErrorContains(t, h.Check(h.job.Spec, h.template(template)), field+":")
	}
	assert.NoError(t, h.Check(h.job.Spec, h.template(`{nodeSelector: {a: b}, container: {image: '{{inputs.parameters.image}}', resources: {limits: {cpu: 1}}}}`)))
}

func TestContainerSet(t *testing.T) {
	h := newHost(t, localexec.Config{})
	outputs := h.succeed(`
volumes: [{name: work, emptyDir: {}}]
outputs: {parameters: [{name: tries, valueFrom: {path: HOST/data/tries}}]}
containerSet:
  volumeMounts: [{name: work, mountPath: HOST/data}]
  retryStrategy: {retries: 3}
  containers:
  - {name: main, dependencies: [flaky], command: [cat, HOST/data/tries]}
  - {name: flaky, command: [sh, -c, 'echo noise; printf x >> HOST/data/tries; grep -q xxx HOST/data/tries']}`)
	assert.Equal(t, "xxx", *outputs.Result)
	assert.Equal(t, "xxx", *outputs.Parameter("tries").Value)
	assert.NoDirExists(t, h.dir+"/data")

	report := h.run(`containerSet: {containers: [
  {name: main, dependencies: [bad], command: [touch, HOST/ran]}, {name: bad, command: ["false"]}, {name: good, command: ["true"]}]}`)
	assert.Equal(t, workflow.Failed, report.Phase)
	assert.Equal(t, []taskresult.Container{
		{Name: "main", Phase: workflow.Error, Message: "main: did not run, because bad did not succeed"},
		{Name: "bad", Phase: workflow.Failed, Message: "bad: Error (exit code 1)"},
		{Name: "good", Phase: workflow.Succeeded},
	}, report.Containers)
	assert.NoFileExists(t, h.dir+"/ran")
}

func TestDaemonIsReadyOnceItsProbePasses(t *testing.T) {
	t.Parallel()
	var serving atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !serving.Load() || r.URL.Path != "/ready" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	h := newHost(t, localexec.Config{})
	daemon := func(probe string) *engine.Attempt {
		return h.start(`{daemon: true, container: {command: [sleep, "60"], ports: [{name: web, containerPort: ` + address.Port() + `}]` + probe + `}}`)
	}
	ready := func(r taskresult.Report) bool { return r.Ready }
	assert.Equal(t, "127.0.0.1", h.await(daemon(""), ready).IP)
	h.await(daemon(", readinessProbe: {tcpSocket: {port: web}}"), ready)

	probed := []*engine.Attempt{
		daemon(", readinessProbe: {httpGet: {port: web, path: /ready}}"),
		daemon(", readinessProbe: {exec: {command: [test, -e, HOST/ready]}}"),
	}
	for _, attempt := range probed {
		assert.False(t, h.await(attempt, func(r taskresult.Report) bool { return strings.Contains(r.Message, "not ready") }).Ready)
	}
	serving.Store(true)
	h.write("ready", "")
	for _, attempt := range probed {
		h.await(attempt, ready)
	}
}
