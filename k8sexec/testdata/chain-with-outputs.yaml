# Twenty tasks in a row, each with an output, so that each pays for the wrapper's init container.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: chain-
spec:
  entrypoint: main
  templates:
    - name: main
      parallelism: 1
      steps:
        - - {name: link, template: write, withSequence: {count: 20}}
    - name: write
      container: {image: busybox, command: [sh, -c, "echo done > /tmp/out"]}
      outputs:
        parameters: [{name: out, valueFrom: {path: /tmp/out}}]
