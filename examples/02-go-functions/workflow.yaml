apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: thumbnails-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: measure, template: measure}
        - - name: fit
            template: fit
            arguments:
              parameters: [{name: photo, value: "{{steps.measure.outputs.result}}"}]
        - - name: resize
            template: resize
            arguments:
              parameters:
                - {name: width, value: "{{steps.fit.outputs.parameters.width}}"}
                - {name: height, value: "{{steps.fit.outputs.parameters.height}}"}
        - - name: publish
            template: publish
            arguments:
              parameters: [{name: file, value: "{{steps.resize.outputs.result}}"}]

    # Two templates are pods, or processes when the program runs without a cluster.
    - name: measure
      script:
        image: busybox
        command: [sh]
        source: |
          echo '{"width": 4000, "height": 3000}'
    - name: resize
      inputs:
        parameters: [{name: width}, {name: height}]
      container:
        image: busybox
        command: [echo, "photo-{{inputs.parameters.width}}x{{inputs.parameters.height}}.jpg"]

    # Two are Go functions. The key under "plugin" names the function, and its value is the input.
    - name: fit
      inputs:
        parameters: [{name: photo}]
      plugin:
        fit: {photo: "{{inputs.parameters.photo}}", longest: 200}
    - name: publish
      inputs:
        parameters: [{name: file}]
      plugin:
        publish: "{{inputs.parameters.file}}"
