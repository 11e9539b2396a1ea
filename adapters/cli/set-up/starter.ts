const schemaLine = (kind: string): string => `# yaml-language-server: $schema=.schemas/${kind}.json`;

const WEB_IN_CONTAINER = `${schemaLine('application')}
# A web server at http://127.0.0.1:8080. Save a change while the agent runs, and it replaces the container.
name: web
spec:
  containers:
    - name: server
      image: busybox
      command: httpd
      args: [-f, -v, -p, "80", -h, /www]
      ports:
        - 127.0.0.1:8080:80
      files:
        - filepath: /www/index.html
          contents: |
            Hello from Troupe
      healthCheck:
        http: { port: 80, path: / }
        interval: 2s
      # As a container's first process, httpd ignores SIGTERM.
      stopGracePeriod: 1s
`;

const WEB_ON_HOST = `${schemaLine('application')}
# A web server at http://127.0.0.1:8080. Save a change while the agent runs, and it replaces the process.
name: web
spec:
  execs:
    - name: server
      command: node
      args:
        - -e
        - |
          require('http')
            .createServer((request, response) => response.end('Hello from Troupe\\n'))
            .listen(8080, '127.0.0.1');
      healthCheck:
        http: { port: 8080, path: / }
        interval: 2s
`;

const PIPELINE = `${schemaLine('pipeline')}
# Counts the words of each file that is pushed to words/upload/file, or posted to /drop/words/upload.
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: words }
spec:
  tasks:
    - { name: upload, type: FileDrop, outputs: [{ name: file }] }
    - name: count
      inputs: [{ name: file, from: upload }]
      outputs: [{ name: total }]
      executor:
        image: busybox
        script: wc -w < "$file" > "$total"
`;

/** The manifests that `troupe init` writes, by file name. */
export function starter(onHost: boolean): Record<string, string> {
  return { 'web.yaml': onHost ? WEB_ON_HOST : WEB_IN_CONTAINER, 'words.yaml': PIPELINE };
}
