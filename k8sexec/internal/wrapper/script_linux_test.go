package wrapper

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// container runs a task's plan with the host's busybox, in directories that stand for the volumes.
type container struct {
	*exec.Cmd
	t       *testing.T
	message string
	log     bytes.Buffer
}

func newRoot(t *testing.T) string {
	t.Helper()
	busybox, err := exec.LookPath("busybox")
	if err != nil || exec.Command(busybox, "sh", "-c", ": < <(:)").Run() != nil {
		t.Skip("no recent busybox")
	}
	t.Parallel()
	root := t.TempDir()
	require.NoError(t, os.Mkdir(root+"/bin", 0o755))
	require.NoError(t, os.Mkdir(root+"/run", 0o755))
	require.NoError(t, os.Symlink(busybox, root+"/bin/busybox"))
	return root
}

func newContainer(t *testing.T, root string, task Task, script string) *container {
	t.Helper()
	task.MessagePath, task.Containers = filepath.Join(root, task.Container+".message"), 2
	var bundle Bundle
	command := bundle.AddPlan(task.Container, task.Plan())
	for _, f := range bundle.files {
		require.NoError(t, os.WriteFile(filepath.Join(root, "bin", f.name), []byte(f.content), 0o600))
	}
	busybox := root + "/bin/busybox"
	c := &container{t: t, message: task.MessagePath}
	c.Cmd = exec.CommandContext(t.Context(), busybox, "sh", root+"/bin/"+filepath.Base(command[2]), busybox, "sh", "-c", script)
	c.Dir, c.Stdout, c.Env = root, &c.log, []string{"PATH=" + os.Getenv("PATH")}
	return c
}

func (c *container) report() Report {
	c.t.Helper()
	if c.Process == nil {
		require.NoError(c.t, c.Start())
	}
	_ = c.Wait()
	message, err := os.ReadFile(c.message)
	require.NoError(c.t, err)
	report, err := decode(c.t, string(message), c.log.String())
	require.NoError(c.t, err)
	assert.EqualValues(c.t, c.ProcessState.ExitCode(), report.ExitCode)
	return report
}

// The simulated cluster relies on Encode saying just what the script says.
func TestScriptWritesWhatEncodeDoes(t *testing.T) {
	for _, size := range []int{0, 10, MaxOutput + 100} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			root, data := newRoot(t), strings.Repeat("\x00\xff'$\r\n", size/6)
			const awkward = `it's a "$(file)"`
			require.NoError(t, os.WriteFile(filepath.Join(root, awkward), []byte(data), 0o600))
			task := Task{Container: "main", Result: true, Parameters: []Output{{Name: "p", Path: awkward}, {Name: "absent", Path: "absent"}, {Name: "dir", Path: "bin"}}}
			c := newContainer(t, root, task, `cat it*; exit 5`)
			c.report()

			message, log := Report{ExitCode: 5, Result: &data, Parameters: map[string]string{"p": data}}.Encode(2)
			written, err := os.ReadFile(c.message)
			require.NoError(t, err)
			assert.Equal(t, strings.TrimSpace(message), strings.TrimSpace(string(written)))
			assert.Zero(t, strings.Compare(data+log, c.log.String()), "the log is the output, and then the report")
		})
	}
}

func TestScriptPassesInputAndReportsMissingCommand(t *testing.T) {
	root := newRoot(t)
	c := newContainer(t, root, Task{Container: "main", Result: true}, `cat`)
	c.Stdin = strings.NewReader("typed")
	assert.Equal(t, "typed", *c.report().Result)

	c = newContainer(t, root, Task{Container: "other"}, ``)
	c.Args = append(c.Args[:3], "no-such-command")
	assert.EqualValues(t, 127, c.report().ExitCode)
}

func TestScriptForwardsSignals(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "USR1": syscall.SIGUSR1} {
		t.Run(name, func(t *testing.T) {
			c := newContainer(t, newRoot(t), Task{Container: "main"}, `sleep 60 >&- 2>&- & trap "kill $!; exit 0" `+name+`; echo >&2; wait; exit 1`)
			ready, err := c.StderrPipe()
			require.NoError(t, err)
			require.NoError(t, c.Start())
			_, err = ready.Read(make([]byte, 1))
			require.NoError(t, err)
			require.NoError(t, c.Process.Signal(signal))
			assert.Equal(t, Report{Signalled: signal != syscall.SIGUSR1}, c.report())
			message, err := os.ReadFile(c.message)
			require.NoError(t, err)
			header, _ := ParseHeader(string(message))
			assert.False(t, header.Undisturbed)
		})
	}
}

func TestScriptIsNotHeldOrHitByTheCommandsChildren(t *testing.T) {
	root := newRoot(t)
	report := newContainer(t, root, Task{Container: "main", Result: true}, `sleep 600 & echo done`).report()
	assert.Equal(t, "done\n", *report.Result)
	report = newContainer(t, root, Task{Container: "other"}, `trap '' TERM; kill 0`).report()
	assert.Equal(t, Report{}, report)
}

func TestScriptOrdersMembers(t *testing.T) {
	root := newRoot(t)
	last := newContainer(t, root, Task{Container: "last", After: []string{"second"}}, `echo ran`)
	second := newContainer(t, root, Task{Container: "second", After: []string{"first"}, Result: true}, `cat tries; exit 1`)
	first := newContainer(t, root, Task{Container: "first", Tries: 5}, `printf x >>tries; grep -q xxx tries`)
	require.NoError(t, last.Start())
	require.NoError(t, second.Start())
	assert.Zero(t, first.report().ExitCode)
	assert.Equal(t, "xxx", *second.report().Result)
	assert.Equal(t, Report{ExitCode: ExitDependency, Message: "dependency second did not succeed\n"}, last.report())
	assert.Empty(t, last.log.String())
}

func TestScriptReportsArtifactThatCannotBeHandedOver(t *testing.T) {
	root := newRoot(t)
	// A directory cannot be copied into itself.
	task := Task{Container: "main", Artifacts: []Output{{Name: "good", Path: "bin", Packing: AsTar}, {Name: "bad", Path: "run", Number: 1, Packing: AsIs}}}
	report := newContainer(t, root, task, `:`).report()
	assert.Equal(t, []string{"good"}, report.Artifacts)
	assert.Contains(t, report.Fault, "output artifact bad: cp: ")
	assert.FileExists(t, filepath.Join(root, "run", Handover("main", 0)))
	assert.NoDirExists(t, filepath.Join(root, "run", Handover("main", 1)))
}
