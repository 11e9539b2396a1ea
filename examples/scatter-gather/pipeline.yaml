# Totals each file of orders (id,status,currency,amount,note) in ./inbox, in chunks that run side by side.
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: orders }
spec:
  tasks:
    - { name: watch, type: FolderWatch, options: { path: inbox, pattern: "*.csv" } }
    - name: split
      type: FileSplit
      inputs: [{ name: file, from: watch }]
      options: { format: csv, header: true, lines: 25000 }
    - name: total
      inputs: [{ name: chunk, from: split }]
      outputs: [{ name: out, each: "*.csv" }] # none for a chunk without a paid order
      concurrency: 4
      executor:
        image: busybox
        volumes: ["./rates:/rates:ro"]
        script: awk -F, -v to="$out/total.csv" -f /rates/total.awk /rates/cents.csv "$chunk"
    - name: merge
      inputs: [{ name: totals, from: total }]
      gather: split
      outputs: [{ name: out }]
      executor: { image: busybox, script: 'cat "$totals"/* > "$out"' }
    - { name: save, type: FolderSink, inputs: [{ name: in, from: merge }], options: { path: results } }
