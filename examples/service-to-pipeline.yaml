# An application sends this machine's uptime to a pipeline over NATS, every two seconds. It waits until it has
# the server's address and credentials:
#
#   troupe run examples/service-to-pipeline.yaml
#   troupe nats | troupe secret set nats
#   troupe values uptime/describe/sentence
name: uptime-sensor
spec:
  containers:
    - name: sensor
      image: busybox
      # The agent's private NATS server listens on the host's loopback address.
      networkMode: host
      command: sh
      args: [/sensor.sh]
      stopGracePeriod: 0s
      secrets:
        - { name: nats, filepath: /nats.env }
      files:
        - filepath: /sensor.sh
          # NATS speaks plain text, so nc is client enough. A real service would use a NATS library, and
          # publish through JetStream to learn that its message was stored.
          contents: |
            . /nats.env
            port=$(echo "$NATS_URL" | cut -d: -f3)
            while sleep 2; do
              seconds=$(cut -d. -f1 /proc/uptime)
              {
                printf 'CONNECT {"user":"%s","pass":"%s"}\r\n' "$NATS_USER" "$NATS_PASSWORD"
                printf 'PUB troupe.in.uptime.readings.seconds %d\r\n%s\r\n' $(expr length "$seconds") "$seconds"
              } | nc 127.0.0.1 "$port" > /dev/null
            done
---
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: uptime }
spec:
  tasks:
    - { name: readings, type: FileDrop, outputs: [{ name: seconds }] }
    - name: describe
      warm: true
      inputs: [{ name: seconds, from: readings }]
      outputs: [{ name: sentence }]
      executor: { image: busybox, script: 'echo "Up for $(cat "$seconds") seconds" > "$sentence"' }
  retention:
    intermediates: { maxAge: 1h }
    results: { maxAge: 1h }
