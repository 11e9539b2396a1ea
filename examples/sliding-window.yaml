# SlidingWindow: each run takes the last three readings, and gives their mean.
#
#   troupe run examples/sliding-window.yaml
#   for n in 3 6 9 18; do curl -d $n http://127.0.0.1:7420/drop/sliding-window/readings; done
#   troupe values sliding-window/smooth/mean
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: sliding-window }
spec:
  tasks:
    - { name: readings, type: FileDrop }
    - name: smooth
      snapshotPolicy: SlidingWindow
      inputs: [{ name: readings, from: readings, requiredSequenceLength: 3, slide: 1 }]
      outputs: [{ name: mean }]
      executor:
        image: busybox
        script: awk '{ sum += $1 } END { print sum / NR }' "$readings"/* > "$mean"
