# Readings such as {"id": 7, "at": "2026-03-01T12:00:00Z", "temp": 21.5} become means, alerts and CSV files.
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: gateway }
spec:
  tasks:
    - { name: readings, type: MQTT, options: { url: "mqtt://localhost:1883", topic: "plant/{sensor}/temp", idField: id } }
    - name: valid
      type: JQ
      inputs: [{ name: in, from: readings }]
      options: { query: 'select(.temp | type == "number" and . > -50 and . < 150)', time: .at }
    - name: means
      type: JQ
      inputs: [{ name: in, from: valid }]
      window: { size: 1m, by: sensor, grace: 10s, idle: 10m }
      options: { slurp: true, query: "{sensor: $keys.sensor, minute: $window.start, mean: (map(.temp) | add / length)}" }
    - { name: hot, type: JQ, inputs: [{ name: in, from: means }], options: { query: select(.mean > 80) } }
    - name: alert
      type: REST
      inputs: [{ name: in, from: hot }]
      options:
        url: https://alerts.example.com/hot
        headers: "Authorization: Bearer {{secret `alerts`}}\nIdempotency-Key: {{.snapshot.id}}"
        body: "{{readURIAsText .snapshot.in.uri}}"
    - name: rows
      type: JQ
      inputs: [{ name: in, from: valid }]
      batch: { max: 1000, wait: 10s }
      options: { query: "[$keys.sensor, $time, .temp] | @csv", raw: true, header: "sensor,time,temp" }
    - name: archive
      type: S3Sink
      inputs: [{ name: in, from: rows }]
      options: { endpoint: "https://s3.example.com", bucket: readings, fileName: "{{.time}}.csv",
                 accessKey: '{{secret "s3-access"}}', secretKey: '{{secret "s3-secret"}}' }
