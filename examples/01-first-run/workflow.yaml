# Plans a release, ships it to each region at once, and reports. It needs only sh.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: release
spec:
  entrypoint: main
  arguments:
    parameters:
      - {name: version, value: "1.4.0"}
  templates:
    - name: main
      dag:
        tasks:
          - name: plan
            template: list-regions
          - name: build
            template: say
            arguments:
              parameters: [{name: text, value: "built {{workflow.parameters.version}}"}]
          - name: ship
            depends: plan && build
            template: say
            withParam: "{{tasks.plan.outputs.result}}"
            arguments:
              parameters: [{name: text, value: "shipped to {{item}}"}]
          - name: roll-back
            depends: ship.Failed
            template: say
            arguments:
              parameters: [{name: text, value: rolled back}]

    - name: list-regions
      script:
        image: busybox
        command: [sh]
        source: echo '["eu", "us", "asia"]'

    - name: say
      inputs:
        parameters: [{name: text}]
      container:
        image: busybox
        command: [sh, -c, 'echo "$TEXT"']
        env: [{name: TEXT, value: "{{inputs.parameters.text}}"}]
