// Package localexec runs the tasks of a workflow as processes on this host.
//
// It is no sandbox: a task can do whatever the engine's user can. The image is not pulled, so a
// task's command must exist on the host.
//
// # What a task gets
//
// Each attempt starts in an empty directory of its own, which is also its HOME. Its environment
// holds the template's variables, [Config.Env], the host's PATH and nothing else of the host's. An
// attempt that a restart interrupted runs again, with the same SETTLE_IDEMPOTENCY_KEY, and adds to
// its log. It has no input and no terminal: one that asks for a password there fails.
//
// A container is a process group, or a job object on Windows. All of it is killed when its command
// exits, when a stop outlasts [Config.Grace], and when the engine's process dies. On Unix this
// needs /bin/sh.
//
// # Paths
//
// A relative path lies in the attempt's directory, and an absolute one on the host:
//
//   - Tasks that declare the same host path run one at a time.
//   - At an output's path, what the task did not write counts as missing.
//   - An input artifact or emptyDir mount is created if nothing is at its path, and removed when the
//     attempt ends. Nothing else on the host is ever replaced or removed: if something different
//     is there already, the attempt ends in Error.
//
// # What has no meaning on a host
//
// Images and their pull settings, resources, ports, scheduling, security contexts, service accounts,
// DNS and network settings, pod metadata, disruption budgets, podGC, artifactRepositoryRef and
// volumes that nothing mounts have no effect. Anything else that needs Kubernetes is refused by
// name, such as resource templates, Secrets, other volumes than emptyDir, and podSpecPatch.
package localexec
