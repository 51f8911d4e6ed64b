# Shapes that SDKs generate: sorted keys, empty structs, numbers as strings, and braces of their own.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  annotations:
    example.com/component: '{"args": ["{{$.inputs.parameters[''rows'']}}", "{{$}}"]}'
  creationTimestamp: null
  generateName: train-
spec:
  arguments:
    parameters:
    - name: executor
      value: '{"command":["run","{{$.outputs.artifacts[''model''].path}}"],"inputs":{"rows":{"constant":3}}}'
  entrypoint: entrypoint
  templates:
  - container:
      args:
      - '{{workflow.annotations.example.com/component}}'
      - '{{workflow.parameters.executor}}'
      - '{{outputs.parameters.count.path}}'
      - '{{workflow.uid}}'
      image: driver
      name: ""
      resources: {}
    inputs:
      parameters:
      - default: "-1"
        name: index
    metadata: {}
    name: driver
    outputs:
      artifacts:
      - archive:
          none: {}
        name: ui_metadata
        optional: true
        path: /tmp/ui.json
      parameters:
      - name: count
        valueFrom:
          default: "0"
          path: /tmp/count
      - default: "false"
        name: cached
        valueFrom:
          default: "false"
          path: /tmp/cached
  - inputs:
      parameters:
      - name: patch
      - default: "0"
        name: retries
    metadata: {}
    name: launcher
    outputs: {}
    podSpecPatch: '{{inputs.parameters.patch}}'
    retryStrategy:
      backoff:
        duration: '{{inputs.parameters.retries}}'
        factor: '{{inputs.parameters.retries}}'
        maxDuration: "3600"
      limit: '{{inputs.parameters.retries}}'
    script:
      command:
      - python
      image: python
      source: |-
        import json
        try: patch = json.loads(r'''{{inputs.parameters.patch}}''')
        except: patch = r'''{{inputs.parameters.patch}}'''
        print(f"{{{patch}}}", {"a": {"b": 1}}, r'''{{inputs.parameters}}''')
  - dag:
      tasks:
      - arguments: {}
        name: root-driver
        template: driver
      - arguments:
          parameters:
          - name: patch
            value: '{"index": {{item}}}'
        depends: root-driver.Succeeded
        hooks:
          exit:
            arguments:
              parameters:
              - name: index
                value: '{{tasks.root-driver.outputs.parameters.count}}'
            template: driver
        name: loop
        template: launcher
        when: '{{tasks.root-driver.outputs.parameters.cached}} != true'
        withSequence:
          count: '{{tasks.root-driver.outputs.parameters.count}}'
    inputs: {}
    metadata: {}
    name: entrypoint
    outputs: {}
  volumeClaimTemplates:
  - metadata:
      creationTimestamp: null
      name: workspace
    spec:
      accessModes:
      - ReadWriteMany
      resources:
        requests:
          storage: 1Gi
    status: {}
status:
  finishedAt: null
  startedAt: null
