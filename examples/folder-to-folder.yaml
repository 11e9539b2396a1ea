# Takes the title of each JSON file that appears in ./inbox, and writes it to ./outbox. It needs no container.
#
#   troupe run examples/folder-to-folder.yaml
#   echo '{"title": "Hello"}' > inbox/first.json
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: folder-to-folder }
spec:
  tasks:
    - { name: watch, type: FolderWatch, options: { path: inbox, pattern: "*.json", settle: 500ms } }
    - { name: pick, type: JSONQuery, inputs: [{ name: document, from: watch }], options: { query: .title } }
    - { name: save, type: FolderSink, inputs: [{ name: title, from: pick }], options: { path: outbox } }
