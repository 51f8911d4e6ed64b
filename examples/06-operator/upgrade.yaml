# The commands stand for a real migration tool. A version that ends in "-broken" fails to verify.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: upgrade
  onExit: finish
  arguments:
    parameters: [{name: from}, {name: to}]
  templateDefaults:
    container:
      image: busybox
      command: [sh, -c]
      env:
        - {name: FROM, value: "{{workflow.parameters.from}}"}
        - {name: TO, value: "{{workflow.parameters.to}}"}
  templates:
    - name: upgrade
      steps:
        - - {name: backup, template: backup}
        - - {name: migrate, template: migrate}
        - - {name: verify, template: verify}
    - name: finish
      steps:
        - - {name: rollback, template: rollback, when: "{{workflow.status}} != Succeeded"}

    - name: backup
      container:
        args: ['echo "backing up $FROM"']
    - name: migrate
      retryStrategy:
        limit: 2
        backoff: {duration: 1s, factor: 2}
      container:
        args: ['echo "migrating to $TO"']
    - name: verify
      container:
        args: ['test "$TO" = "${TO%-broken}"']
    - name: rollback
      container:
        args: ['echo "restoring $FROM"']
