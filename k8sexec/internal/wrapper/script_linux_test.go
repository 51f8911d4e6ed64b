package wrapper

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/limit"
)

// container runs a task's plan with the host's busybox, in directories that stand for the volumes.
type container struct {
	*exec.Cmd
	t             *testing.T
	name, message string
	log           bytes.Buffer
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
	task.MessagePath = filepath.Join(root, task.Container+".message")
	c := newPlanned(t, root, task.Container, task.Plan(), script)
	c.message = task.MessagePath
	return c
}

func newPlanned(t *testing.T, root, name string, plan *Plan, script string) *container {
	t.Helper()
	var bundle Bundle
	command := bundle.AddPlan(name, plan)
	for _, f := range bundle.files {
		require.NoError(t, os.WriteFile(filepath.Join(root, "bin", f.name), []byte(f.content), 0o600))
	}
	busybox := root + "/bin/busybox"
	c := &container{t: t, name: name}
	c.Cmd = exec.CommandContext(t.Context(), busybox, "sh", root+"/bin/"+filepath.Base(command[2]), busybox, "sh", "-c", script)
	c.Dir = root
	c.Stdout = &c.log
	c.Env = []string{"PATH=" + os.Getenv("PATH")}
	return c
}

// finish runs the container to its end, and returns its termination message.
func (c *container) finish() string {
	c.t.Helper()
	if c.Process == nil {
		require.NoError(c.t, c.Start())
	}
	_ = c.Wait()
	message, err := os.ReadFile(c.message)
	require.NoError(c.t, err)
	return string(message)
}

// report runs the container to its end, and reads its termination message.
func (c *container) report() Report {
	c.t.Helper()
	report, err := decode(c.t, c.name, c.finish(), "")
	require.NoError(c.t, err)
	assert.EqualValues(c.t, c.ProcessState.ExitCode(), report.ExitCode)
	return report
}

// startAndAwaitLine returns once the container has written to its standard error.
func (c *container) startAndAwaitLine() {
	c.t.Helper()
	ready, err := c.StderrPipe()
	require.NoError(c.t, err)
	require.NoError(c.t, c.Start())
	_, err = ready.Read(make([]byte, 1))
	require.NoError(c.t, err)
}

// startReporter runs the reporter. The function that it returns stops it, and returns its log.
func startReporter(t *testing.T, root string) (stop func() string) {
	t.Helper()
	require.NoError(t, os.WriteFile(root+"/bin/reporter.sh", []byte(common+reporter), 0o600))
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), root+"/bin/busybox", "sh", root+"/bin/reporter.sh")
	cmd.Stdout = &log
	cmd.Stderr = &log
	require.NoError(t, cmd.Start())
	awaitFile(t, root+"/run/.installed")
	return func() string {
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(t, cmd.Wait())
		return log.String()
	}
}

func awaitFile(t *testing.T, path string) {
	t.Helper()
	require.Eventually(t, func() bool {
		_, err := os.Stat(path)
		return err == nil
	}, time.Minute, time.Millisecond, path)
}

// The simulated cluster relies on Encode saying just what the script says.
func TestScriptWritesWhatEncodeDoes(t *testing.T) {
	for _, size := range []int{0, 10, limit.Output + 100} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			root, data := newRoot(t), strings.Repeat("\x00\xff'$\r\n", size/6)
			const awkward = `it's a "$(file)"`
			require.NoError(t, os.WriteFile(filepath.Join(root, awkward), []byte(data), 0o600))
			task := Task{Container: "main", Result: true, Parameters: []Output{{Name: "p", Path: awkward}, {Name: "absent", Path: "absent"}, {Name: "dir", Path: "bin"}}}
			stopReporter := startReporter(t, root)
			c := newContainer(t, root, task, `cat it*; exit 5`)
			c.Stderr = c.Stdout

			message, log := Report{ExitCode: 5, Result: &data, Parameters: map[string]string{"p": data}}.Encode("main")
			assert.Equal(t, strings.TrimSpace(message), strings.TrimSpace(c.finish()))
			assert.Zero(t, strings.Compare(strings.TrimSpace(log), strings.TrimSpace(stopReporter())), "the reporter's log is the report")
			assert.Zero(t, strings.Compare(data, c.log.String()), "the task's log is only what it printed")
		})
	}
}

func TestARestartedReporterPrintsEveryReport(t *testing.T) {
	root := newRoot(t)
	messages := map[string]string{}
	for _, name := range []string{"a", "a-b"} {
		messages[name] = newContainer(t, root, Task{Container: name, Result: true}, `seq 2000; echo `+name).finish()
	}
	log := startReporter(t, root)()
	for name, message := range messages {
		report, err := decode(t, name, message, log)
		require.NoError(t, err)
		assert.True(t, strings.HasSuffix(*report.Result, "2000\n"+name+"\n"))
	}
}

// A limit on the size of files stands in for a full disk: a write stops short, and then fails.
func TestScriptReportsNothingThatItCouldNotWriteWhole(t *testing.T) {
	twice := []Output{{Name: "a", Path: "small"}, {Name: "b", Path: "small"}}
	for name, task := range map[string]Task{
		"result":    {Result: true},
		"log":       {Log: &Output{Name: "log"}},
		"parameter": {Parameters: []Output{{Name: "p", Path: "large"}}},
		"report":    {Parameters: twice},
	} {
		t.Run(name, func(t *testing.T) {
			root := newRoot(t)
			require.NoError(t, os.WriteFile(root+"/small", make([]byte, 3000), 0o600))
			require.NoError(t, os.WriteFile(root+"/large", make([]byte, 9000), 0o600))
			task.Container = "main"
			c := newContainer(t, root, task, `cat large`)
			c.Args = append([]string{c.Path, "sh", "-c", `trap '' XFSZ; ulimit -f 8; exec "$@"`, "sh"}, c.Args...)
			message := c.finish()
			assert.Zero(t, c.ProcessState.ExitCode())
			if _, reported := ParseHeader(message); !reported {
				assert.Contains(t, message, "could not be written whole")
				return
			}
			report, err := decode(t, "main", message, "")
			require.NoError(t, err)
			assert.Contains(t, report.Fault, "output parameter p")
			assert.Empty(t, report.Parameters)
		})
	}
}

func TestScriptKeepsTheEnvironmentOutOfArguments(t *testing.T) {
	root := newRoot(t)
	busybox, err := os.Readlink(root + "/bin/busybox")
	require.NoError(t, err)
	c := newContainer(t, root, Task{Container: "main", Result: true}, ``)
	c.Path = busybox
	c.Args = append(c.Args[:3], "/bin/cat", "/proc/self/environ")
	c.Env = []string{"TOKEN=secret", "a.b-c=secret 2", "IFS=x", "code=a\nb", "variable=v", "bb=b", "PWD=/elsewhere", "OPTIND=5", "EMPTY="}
	assert.ElementsMatch(t, c.Env, strings.Split(strings.TrimSuffix(*c.report().Result, "\x00"), "\x00"))

	// In place of busybox stands a script that logs the arguments of every program that the wrapper runs.
	require.NoError(t, os.Remove(root+"/bin/busybox"))
	spy := "#!" + busybox + " sh\necho \"$*\" >>" + root + "/arguments\nexec " + busybox + " \"$@\"\n"
	require.NoError(t, os.WriteFile(root+"/bin/busybox", []byte(spy), 0o700))
	spied := newContainer(t, root, Task{Container: "spied"}, `true`)
	spied.Path = busybox
	spied.Env = c.Env
	assert.Zero(t, spied.report().ExitCode)
	arguments, err := os.ReadFile(root + "/arguments")
	require.NoError(t, err)
	assert.Contains(t, string(arguments), "setsid")
	assert.NotContains(t, string(arguments), "secret")
}

func TestScriptRunsACommandWhosePathHasAnEqualsSign(t *testing.T) {
	root := newRoot(t)
	require.NoError(t, os.Mkdir(root+"/day=1", 0o700))
	require.NoError(t, os.Symlink(root+"/bin/busybox", root+"/day=1/sh"))
	c := newContainer(t, root, Task{Container: "main"}, ``)
	c.Args = append(c.Args[:3], "day=1/sh", "-c", `exit "$2"`, "", "=", "7")
	assert.EqualValues(t, 7, c.report().ExitCode)
}

func TestASidecarRunsOnceAndExitsWithItsCodeWhenStopped(t *testing.T) {
	root := newRoot(t)
	const script = `echo ran; exit 7`
	first := newPlanned(t, root, "side", SidecarPlan("side"), script)
	require.NoError(t, first.Start())
	awaitFile(t, root+"/run/side/code")
	require.NoError(t, first.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, first.Wait(), "exit status 7")
	assert.Equal(t, "ran\n", first.log.String())

	restarted := newPlanned(t, root, "side", SidecarPlan("side"), script)
	require.NoError(t, restarted.Start())
	children := fmt.Sprintf("/proc/%d/task/%[1]d/children", restarted.Process.Pid)
	require.Eventually(t, func() bool {
		idler, _ := os.ReadFile(children)
		return len(idler) > 0
	}, time.Minute, time.Millisecond)
	require.NoError(t, restarted.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, restarted.Wait(), "exit status 7")
	assert.Empty(t, restarted.log.String())
}

// If its exit code passed for a process ID, "kill -KILL -1" would end every process in reach.
func TestACommandThatCannotBeStartedHasNoGroupToKill(t *testing.T) {
	root := newRoot(t)
	c := newPlanned(t, root, "side", SidecarPlan("side"), `echo ran`)
	scripts, err := filepath.Glob(root + "/bin/*.sh")
	require.NoError(t, err)
	for _, script := range scripts {
		text, err := os.ReadFile(script)
		require.NoError(t, err)
		const spy = `kill() { echo "$*" >>kills; }` + "\n"
		require.NoError(t, os.WriteFile(script, []byte(spy+strings.ReplaceAll(string(text), "/proc/self/stat", "absent")), 0o600))
	}
	require.NoError(t, c.Start())
	awaitFile(t, root+"/run/side/code")
	require.NoError(t, c.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, c.Wait(), "exit status 1")
	assert.Empty(t, c.log.String())
	assert.NoFileExists(t, root+"/kills")
}

func TestASidecarThatRunsGetsTheStopSignal(t *testing.T) {
	c := newPlanned(t, newRoot(t), "side", SidecarPlan("side"), `sleep 60 & trap "exit 3" QUIT; echo >&2; wait`)
	c.startAndAwaitLine()
	require.NoError(t, c.Process.Signal(syscall.SIGQUIT))
	assert.EqualError(t, c.Wait(), "exit status 3")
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
			c.startAndAwaitLine()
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
	report := newContainer(t, root, Task{Container: "main", Result: true}, `sleep 600 & setsid sleep 600 & echo done`).report()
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
