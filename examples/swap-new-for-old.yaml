# SwapNew4Old: a new value on either input starts a run with the latest of the other. Here a new pattern
# searches the same log again, and a new log is searched for the same pattern.
#
#   troupe run examples/swap-new-for-old.yaml
#   curl -d error http://127.0.0.1:7420/drop/swap-new-for-old/patterns
#   curl --data-binary @app.log http://127.0.0.1:7420/drop/swap-new-for-old/logs
#   troupe values swap-new-for-old/search/matches
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: swap-new-for-old }
spec:
  tasks:
    - { name: patterns, type: FileDrop }
    - { name: logs, type: FileDrop }
    - name: search
      snapshotPolicy: SwapNew4Old
      inputs: [{ name: pattern, from: patterns }, { name: log, from: logs }]
      outputs: [{ name: matches }]
      executor:
        image: busybox
        # grep exits with 1 when nothing matches, which is a result like any other.
        script: grep -f "$pattern" "$log" > "$matches" || [ $? = 1 ]
