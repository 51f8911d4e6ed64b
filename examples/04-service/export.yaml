apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: export
  arguments:
    parameters:
      - {name: table, enum: [orders, customers]}
  ttlStrategy:
    secondsAfterCompletion: 2592000 # 30 days
  templates:
    - name: export
      steps:
        - - {name: extract, template: extract}
        - - {name: review, template: review}
        - - {name: deliver, template: deliver}
    - name: extract
      retryStrategy: {limit: 2}
      container:
        image: busybox
        command: [echo, "extracted {{workflow.parameters.table}}"]
    - name: review
      suspend: {}
    - name: deliver
      container:
        image: busybox
        command: [echo, delivered]
