package artifact

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/k8sexec/internal/wrapper"
	"github.com/settle/settle/workflow"
)

// These tests run the plans with the host's busybox and rclone, and are skipped without them.

const busybox = "/bin/busybox"

// secret is the value of every Secret.
const secret = `s3cret$'`

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("no " + program)
		}
	}
	t.Parallel()
}

// serveS3 starts a server with one bucket, until the test ends.
func serveS3(t *testing.T) *Repository {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(dir+"/bucket", 0o755))
	server := exec.CommandContext(t.Context(), "rclone", "serve", "s3", "--config", os.DevNull, "--addr", "127.0.0.1:0", "--auth-key", secret+","+secret, dir)
	log, err := server.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	keys, address := &corev1.SecretKeySelector{Key: "key"}, regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if endpoint := address.FindString(lines.Text()); endpoint != "" {
			go io.Copy(io.Discard, log) //nolint:errcheck // It only keeps the pipe from filling.
			return &Repository{S3: workflow.S3Artifact{Endpoint: endpoint, Bucket: "bucket", AccessKeySecret: keys, SecretKeySecret: keys}}
		}
	}
	require.FailNow(t, "the S3 server did not start")
	return nil
}

// pod has directories that stand for a pod's volumes.
type pod struct {
	t      *testing.T
	root   string
	bundle wrapper.Bundle
}

func newPod(t *testing.T) *pod {
	p := &pod{t: t, root: t.TempDir()}
	require.NoError(t, errors.Join(os.Mkdir(p.root+"/bin", 0o755), os.Mkdir(p.root+"/run", 0o755)))
	return p
}

// run installs the bundle, and runs a container to its end. The error is what that printed.
func (p *pod) run(name string, plan *wrapper.Plan, env []corev1.EnvVar, args ...string) error {
	command := p.bundle.AddPlan(name, plan)
	install, err := p.bundle.Install()
	require.NoError(p.t, err)
	install[0], install[3] = "sh", p.root+"/bin"
	printed, err := exec.Command(busybox, install...).CombinedOutput()
	require.NoError(p.t, err, "%s", printed)

	container := exec.Command(busybox, append([]string{"sh", p.root + "/bin/" + filepath.Base(command[2])}, args...)...)
	container.Dir, container.Env = p.root, []string{"PATH=" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true"}
	for _, variable := range env {
		value := strings.ReplaceAll(variable.Value, "$$", "$")
		if variable.ValueFrom != nil {
			value = secret
		}
		container.Env = append(container.Env, variable.Name+"="+value)
	}
	if printed, err := container.CombinedOutput(); err != nil {
		return errors.New(string(printed))
	}
	return nil
}

// store runs a task's script, and uploads its output.
func store(t *testing.T, locator Locator, script, output string) (workflow.Artifact, error) {
	p, transfer := newPod(t), NewTransfer(locator)
	handover, stored, err := transfer.Store(decode[workflow.Artifact](t, output), "main", 0)
	require.NoError(t, err)
	task := wrapper.Task{Container: "main", MessagePath: "message", Artifacts: []wrapper.Output{handover}}
	require.NoError(t, p.run("main", task.Plan(), nil, busybox, "sh", "-ec", script))
	return stored, p.run("upload", transfer.Plan, transfer.Env)
}

// fetch downloads an input, and returns its files by their paths in it.
func fetch(t *testing.T, locator Locator, input workflow.Artifact) (map[string]string, error) {
	p, transfer := newPod(t), NewTransfer(locator)
	name, err := transfer.Fetch(&input, 0, &p.bundle)
	require.NoError(t, err)
	if err := p.run("fetch", transfer.Plan, transfer.Env); err != nil {
		return nil, err
	}
	files, top := map[string]string{}, filepath.Join(p.root, "run", name)
	_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(path); err == nil {
			files[strings.TrimPrefix(path, top)] = string(content)
		}
		return nil
	})
	return files, nil
}

func TestArtifactsComeBackAsTheyWent(t *testing.T) {
	need(t, busybox, "rclone")
	locator := locatorOf(t, serveS3(t), `{}`)
	const script = `mkdir -p "it's \$d/sub"; printf one >"it's \$d/-file"; printf two >"it's \$d/sub/.two"`
	file, tree := map[string]string{"": "one"}, map[string]string{"/-file": "one", "/sub/.two": "two"}
	for output, want := range map[string]map[string]string{
		`{name: a, path: "it's $d/-file"}`:                      file,
		`{name: b, path: "it's $d/-file", archive: {none: {}}}`: file,
		`{name: c, path: "it's $d/"}`:                           tree,
		`{name: d, path: "it's $d", archive: {none: {}}}`:       tree,
		`{name: e, path: "it's $d", archive: {zip: {}}}`:        tree,
	} {
		stored, err := store(t, locator, script, output)
		require.NoError(t, err, output)
		files, err := fetch(t, locator, stored)
		require.NoError(t, err, output)
		assert.Equal(t, want, files, output)
	}
}

func TestAnUploadDeletesOnlyWhatItsOwnPodLeft(t *testing.T) {
	need(t, busybox, "rclone")
	repository := serveS3(t)
	for template, want := range map[string]map[string]string{
		`{}`:                                   {"/second": ""},
		`archiveLocation: {s3: {key: shared}}`: {"/first": "", "/second": ""},
	} {
		locator := locatorOf(t, repository, template)
		const output = `{name: out, path: out, archive: {none: {}}}`
		_, err := store(t, locator, `mkdir out; : >out/first`, output)
		require.NoError(t, err)
		stored, err := store(t, locator, `mkdir out; : >out/second`, output)
		require.NoError(t, err)
		files, err := fetch(t, locator, stored)
		require.NoError(t, err)
		assert.Equal(t, want, files, template)
	}
}

func TestWhatTheStoreLacksIsNoSuccess(t *testing.T) {
	need(t, busybox, "rclone")
	repository := serveS3(t)
	locator := locatorOf(t, repository, `{}`)
	_, err := fetch(t, locator, *decode[workflow.Artifact](t, `{name: in, s3: {key: absent}}`))
	assert.ErrorContains(t, err, "input artifact in: s3://bucket/absent does not exist")
	files, err := fetch(t, locator, *decode[workflow.Artifact](t, `{name: in, s3: {key: absent}, optional: true}`))
	require.NoError(t, err)
	assert.Empty(t, files)

	repository.S3.Bucket = "absent"
	_, err = store(t, locator, `: >out`, `{name: out, path: out}`)
	assert.Regexp(t, "output artifact out: .*NoSuchBucket", err)
}

func TestHTTPInputSendsItsHeaders(t *testing.T) {
	need(t, busybox, "rclone")
	routes := http.NewServeMux()
	routes.HandleFunc("/file", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Plain")+" "+r.Header.Get("Token"))
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	const headers = `[{name: Plain, value: "$(a), 'b'"}, {name: Token, valueFrom: {secretKeyRef: {key: k}}}]`
	files, err := fetch(t, Locator{}, *decode[workflow.Artifact](t, `{name: in, http: {url: "`+server.URL+`/file", headers: `+headers+`}}`))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"": "$(a), 'b' " + secret}, files)

	_, err = fetch(t, Locator{}, *decode[workflow.Artifact](t, `{name: in, http: {url: "`+server.URL+`/absent"}}`))
	assert.ErrorContains(t, err, "the file at its URL does not exist")
}

func rawTar(t *testing.T, headers ...*tar.Header) workflow.Artifact {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, header := range headers {
		header.Mode = 0o644
		require.NoError(t, archive.WriteHeader(header))
	}
	require.NoError(t, errors.Join(archive.Close(), compressor.Close()))
	return workflow.Artifact{Name: "in", ArtifactLocation: workflow.ArtifactLocation{Raw: &workflow.RawArtifact{Data: packed.String()}}}
}

func TestAnArchiveStaysInItsTarget(t *testing.T) {
	need(t, busybox)
	files, err := fetch(t, Locator{}, rawTar(t, &tar.Header{Name: "../../a"}, &tar.Header{Name: "b"}))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"/a": "", "/b": ""}, files)

	outside := t.TempDir()
	link := &tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}
	_, err = fetch(t, Locator{}, rawTar(t, link, &tar.Header{Name: "link/c"}))
	assert.ErrorContains(t, err, "cannot be unpacked")
	assert.NoFileExists(t, outside+"/c")
	_, err = fetch(t, Locator{}, rawTar(t, link))
	assert.ErrorContains(t, err, "only a symbolic link")
}
