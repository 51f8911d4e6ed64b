apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: release
spec:
  entrypoint: main
  onExit: notify
  templates:
  - name: main
    dag:
      tasks:
      - name: build
        template: build
      - name: approve
        template: approve
        depends: build
      - name: deploy
        template: deploy
        depends: approve
        withItems: [eu, us]
        arguments:
          parameters:
          - {name: region, value: "{{item}}"}
          - {name: image, value: "{{tasks.build.outputs.parameters.image}}"}

  - name: build
    container:
      image: busybox
      command: [sh, -c, echo shop:1.0 > image]
    outputs:
      parameters:
      - {name: image, valueFrom: {path: image}}

  - name: approve
    suspend: {}

  - name: deploy
    retryStrategy:
      limit: 2
      backoff: {duration: 1h, factor: 2}
    inputs:
      parameters: [{name: region}, {name: image}]
    container:
      image: busybox
      command: [echo]
      args: ["{{inputs.parameters.image}}", "{{inputs.parameters.region}}"]

  - name: notify
    inputs:
      parameters: [{name: status, default: "{{workflow.status}}"}]
    container:
      image: busybox
      command: [echo, "{{inputs.parameters.status}}"]
