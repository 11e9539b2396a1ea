# A long-lived executor that asks the agent for its work over gRPC. See docs/executors.md.
#
#   troupe run examples/grpc-executor.yaml
#   curl --data-binary 'hello' http://127.0.0.1:7420/drop/shout/drop
#   troupe values shout/upper/loud
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: shout }
spec:
  tasks:
    - { name: drop, type: FileDrop, outputs: [{ name: file }] }
    - name: upper
      launchPolicy: Custom
      timeout: 60s
      inputs: [{ name: text, from: drop }]
      outputs: [{ name: loud, ready: Auto }]
      executor:
        image: fullstorydev/grpcurl:latest-alpine
        env:
          # In `command` this would be rendered at launch, when there is no snapshot yet.
          - name: TEMPLATE
            value: '{{readURIAsText .snapshot.text.uri}}'
        command:
          - sh
          - -ec
          - |
            call() { grpcurl -plaintext -d "$3" "$1" "task.$2"; }
            field() { sed -n "s/^ *\"$1\": \"\(.*\)\",\?\$/\1/p"; }
            snapshots=$KOALJA_SNAPSHOT_SERVICE_ADDRESS

            while true; do
              next=$(call "$snapshots" SnapshotService/Next '{"WaitTimeout": "30s"}')
              id=$(echo "$next" | field ID)
              [ -n "$id" ] || continue

              # The request is Next's answer with one more field.
              rendered=$(call "$snapshots" SnapshotService/ExecuteTemplate "${next%?}, \"Template\": \"$TEMPLATE\"}")
              echo "$rendered" | field Result | base64 -d | tr a-z A-Z > '{{.outputs.loud.mountPath}}/upper.txt'

              stored=$(call "$KOALJA_OUTPUT_FS_SERVICE_ADDRESS" OutputFileSystemService/CreateFileURI \
                '{"OutputName": "loud", "LocalPath": "upper.txt"}')
              value="{\"OutputName\": \"loud\", \"AnnotatedValueData\": \"$(echo "$stored" | field URI)\"}"
              while true; do
                answer=$(call "$KOALJA_OUTPUT_READ_NOTIFIER_ADDRESS" OutputReadyNotifier/OutputReady "$value")
                case $answer in *'"Accepted": true'*) break ;; *) sleep 1 ;; esac
              done

              call "$snapshots" SnapshotService/Ack "{\"SnapshotID\": \"$id\"}" > /dev/null
              echo "finished $id"
            done
