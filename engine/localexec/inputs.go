package localexec

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/settle/settle/engine/localexec/internal/hostpath"
	"github.com/settle/settle/engine/localexec/internal/tree"
	"github.com/settle/settle/workflow"
)

// hostTemp serves for an emptyDir mounted there, which a read-only image often has.
const hostTemp = "/tmp"

// mountPaths lists where the containers expect an empty directory, parents first.
func (t *task) mountPaths() (paths []string) {
	for _, c := range t.pod.all() {
		for _, mount := range c.VolumeMounts {
			if path := t.resolve(mount.MountPath); path != hostTemp {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (t *task) mount() error {
	for _, path := range t.mountPaths() {
		if entries, err := os.ReadDir(path); err == nil && len(entries) == 0 {
			continue
		}
		if err := t.create(path, true); err != nil {
			return fmt.Errorf("emptyDir: %w", err)
		}
	}
	return nil
}

// owns reports whether the path lies in what was created for this attempt.
func (t *task) owns(path string) bool {
	within := func(dir string) bool { return hostpath.Within(dir, path) }
	return within(t.scratch) || slices.ContainsFunc(t.made, within)
}

// checkNoLinks refuses a path that leads through a link which an artifact brought.
func (t *task) checkNoLinks(path string) error {
	for at := path; t.owns(at); at = filepath.Dir(at) {
		if info, err := os.Lstat(at); err == nil && info.Mode().Type() == fs.ModeSymlink {
			return fmt.Errorf("%s leads through the symbolic link %s", path, at)
		}
	}
	return nil
}

// create makes an empty file or directory where there is none. It is then the attempt's own.
func (t *task) create(path string, directory bool) error {
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	switch {
	case err != nil:
		return err
	case directory:
		err = os.Mkdir(path, 0o755)
	default:
		var file *os.File
		if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			file.Close()
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists with other content, and is left alone: remove it, or use a relative path", path)
	}
	if err == nil {
		t.made = append(t.made, path)
	}
	return err
}

// stage puts an input artifact at its path. It is unpacked aside first, where it can harm nothing.
func (t *task) stage(artifact workflow.Artifact) error {
	if !artifact.Located() {
		return nil
	}
	aside, err := os.MkdirTemp(t.scratch, "input-")
	if err != nil {
		return err
	}
	defer func() { _ = tree.Remove(aside) }()
	content, done, err := t.fetch(artifact, aside)
	if errors.Is(err, fs.ErrNotExist) && artifact.Optional {
		return nil
	}
	if err != nil {
		return err
	}
	defer done()
	top, err := unpack(content.Until(t.ctx), filepath.Join(aside, "unpacked"))
	if err != nil {
		return err
	}
	return t.place(top, t.resolve(artifact.Path), artifact)
}

// fetch opens the artifact. The error matches fs.ErrNotExist if there is none.
func (t *task) fetch(artifact workflow.Artifact, aside string) (content tree.Source, done func(), err error) {
	var file *os.File
	switch {
	case artifact.Raw != nil:
		return oneFile(strings.NewReader(artifact.Raw.Data), 0o644), func() {}, nil
	case artifact.HTTP != nil:
		file, err = t.download(artifact.HTTP, filepath.Join(aside, "download"))
	default:
		file, err = t.repository.open(artifact.S3.Key)
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	whole := func() io.Reader { return io.NewSectionReader(file, 0, info.Size()) }
	switch archive := artifact.Archive; {
	case info.IsDir():
		content = tree.Host(file.Name(), "content")
	case archive != nil && archive.Zip != nil:
		content = tree.Zip(file, info.Size())
	case (archive == nil || archive.None == nil) && tree.IsTar(whole()):
		content = tree.Tar(whole())
	default:
		content = oneFile(whole(), info.Mode())
	}
	return content, func() { file.Close() }, nil
}

func oneFile(body io.Reader, mode fs.FileMode) tree.Source {
	return func(visit func(tree.Entry) error) error {
		return visit(tree.Entry{Name: "content", Mode: mode, Body: body})
	}
}

func (t *task) download(from *workflow.HTTPArtifact, to string) (*os.File, error) {
	request, err := http.NewRequestWithContext(t.ctx, http.MethodGet, from.URL, nil)
	if err != nil {
		return nil, err
	}
	for _, header := range from.Headers {
		request.Header.Add(header.Name, header.Value)
	}
	response, err := t.executor.config.HTTPClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("GET %s: %s: %w", request.URL.Redacted(), response.Status, fs.ErrNotExist)
	case response.StatusCode/100 != 2:
		return nil, fmt.Errorf("GET %s: %s", request.URL.Redacted(), response.Status)
	}
	file, err := os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(file, response.Body); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// unpack returns what stands for the artifact: the content's one top entry, or else all of them.
func unpack(content tree.Source, dir string) (string, error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if err := content.Extract(dir); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	switch {
	case err != nil || len(entries) != 1:
		return dir, err
	case entries[0].Type() == fs.ModeSymlink:
		return "", errors.New("it holds only a symbolic link")
	}
	return filepath.Join(dir, entries[0].Name()), nil
}

// place copies an unpacked artifact to its path.
func (t *task) place(from, to string, artifact workflow.Artifact) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if err := t.checkNoLinks(to); err != nil {
		return err
	}
	there, err := os.Stat(to)
	switch exists := err == nil; {
	case exists && t.owns(to) && there.IsDir() && info.IsDir():
	case exists && !t.owns(to) && same(from, to):
		// The task that produced it often used the same path. It counts as written by this one too.
		for output := range t.before {
			if hostpath.Within(to, output) {
				t.before[output] = t.before[output].Emptied()
			}
		}
		return checkMode(to, there, artifact.Mode)
	default:
		if err := t.create(to, info.IsDir()); err != nil {
			return err
		}
	}
	dir, name := filepath.Split(to)
	if info.IsDir() {
		dir, name = to, "."
	}
	if err := tree.Host(from, name).Until(t.ctx).Extract(dir); err != nil {
		return err
	}
	return setMode(to, artifact)
}

func same(a, b string) bool {
	first, errA := tree.Host(a, ".").Digest()
	second, errB := tree.Host(b, ".").Digest()
	return errA == nil && errB == nil && first == second
}

func checkMode(path string, info fs.FileInfo, mode *int32) error {
	if mode == nil || fs.FileMode(*mode).Perm() == info.Mode().Perm() {
		return nil
	}
	return fmt.Errorf("%s exists with another mode, and is left alone: remove it, or use a relative path", path)
}

// setMode follows no link, and does a directory after what it holds.
func setMode(top string, artifact workflow.Artifact) error {
	if artifact.Mode == nil {
		return nil
	}
	var paths []string
	err := filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type() != fs.ModeSymlink {
			paths = append(paths, path)
		}
		if err == nil && !artifact.RecurseMode {
			return fs.SkipAll
		}
		return err
	})
	for _, path := range slices.Backward(paths) {
		err = errors.Join(err, os.Chmod(path, fs.FileMode(*artifact.Mode).Perm()))
	}
	return err
}
