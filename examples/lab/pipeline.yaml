# Pairs each sample's reads, such as inbox/2026-03-01/A_R1.txt and A_R2.txt, and sums up each day's run.
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: lab }
spec:
  tasks:
    - { name: r1, type: FolderWatch, options: { path: inbox, pattern: "{run}/{sample}_R1.txt" } }
    - { name: r2, type: FolderWatch, options: { path: inbox, pattern: "{run}/{sample}_R2.txt" } }
    - name: stats
      inputs: [{ name: a, from: r1 }, { name: b, from: r2 }]
      join: { by: [run, sample] }
      outputs: [{ name: out, fileName: "{{.keys.sample}}.tsv" }]
      executor:
        image: busybox
        volumes: ["./reference:/reference:ro"]
        files: [{ filepath: /opt/stats.sh, from: ./stats.sh }]
        env: [{ name: TOKEN, fromSecret: lims }] # troupe secret set lims
        script: sh -e /opt/stats.sh "$key_sample" "$a" "$b" > "$out"
    - name: summary
      inputs: [{ name: samples, from: stats }]
      group: { by: run, quiet: 10m } # or at "troupe flush lab"
      outputs: [{ name: out, fileName: summary.tsv }]
      executor: { image: busybox, script: 'sort "$samples"/* > "$out"' }
    - name: save
      type: FolderSink
      inputs: [{ name: in, from: stats }]
      options: { path: results, fileName: "{{.keys.run}}/{{.name}}", onConflict: replace }
    # A late sample gets a summary of its own, which must not replace the run's.
    - { name: report, type: FolderSink, inputs: [{ name: in, from: summary }], options: { path: results, fileName: "{{.keys.run}}/{{.name}}" } }
