# AllNew: each run takes a new value from every input, so the n-th name meets the n-th score.
#
#   troupe run examples/all-new.yaml
#   curl -d Ada http://127.0.0.1:7420/drop/all-new/names
#   curl -d 97 http://127.0.0.1:7420/drop/all-new/scores
#   troupe values all-new/pair/line
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: all-new }
spec:
  tasks:
    - { name: names, type: FileDrop }
    - { name: scores, type: FileDrop }
    - name: pair
      snapshotPolicy: AllNew
      inputs: [{ name: player, from: names }, { name: score, from: scores }]
      outputs: [{ name: line }]
      executor: { image: busybox, script: 'echo "$(cat "$player") scored $(cat "$score")" > "$line"' }
