# The upload succeeds on its third attempt. The migration never does: its exit hook cleans up, and
# the run still fails, because a hook that succeeds does not excuse its task.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: deploy
spec:
  entrypoint: main
  onExit: report
  templates:
    - name: main
      steps:
        - - {name: upload, template: upload}
        - - name: migrate
            template: migrate
            hooks:
              exit: {template: unlock}
        - - {name: announce, template: announce}

    - name: upload
      retryStrategy:
        limit: 5
        backoff: {duration: 50ms, factor: 2}
      container:
        image: busybox
        command: [sh, -c, "[ {{retries}} -ge 2 ] || { echo connection reset; exit 75; }"]

    - name: migrate
      retryStrategy:
        limit: 5
        expression: lastRetry.exitCode == "75" # Only what may pass is tried again.
      container:
        image: busybox
        command: [sh, -c, "echo column already exists; exit 3"]

    - name: unlock
      container: {image: busybox, command: [echo, schema unlocked]}
    - name: announce
      container: {image: busybox, command: [echo, deployed]}
    - name: report
      container: {image: busybox, command: [echo, "{{workflow.name}} ended {{workflow.status}}"]}
