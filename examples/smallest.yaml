# Counts the lines of each file in ./inbox. As a CI step: troupe run --once examples/smallest.yaml
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: lines }
spec:
  tasks:
    - { name: watch, type: FolderWatch, options: { path: inbox } }
    - name: count
      inputs: [{ name: file, from: watch }]
      outputs: [{ name: out }]
      executor: { image: busybox, script: 'grep -c . "$file" > "$out"' }
    - { name: save, type: FolderSink, inputs: [{ name: in, from: count }], options: { path: results } }
