export const IMAGE = 'busybox:latest';

export const FILES: Readonly<Record<string, string>> = {
  'crash.txt': 'A container may crash. The agent starts the container again, and the container serves on.\n',
  'value.txt': 'Each value is stored once. Each value knows each value that it came from, value by value.\n',
  'chart.txt': 'Every state is in a chart. Read the chart, and the chart says which state comes next.\n',
};

/** A web server that answers with something that no other run of it would: a random id, or its process id. */
export function serviceManifest(port: number, inContainer: boolean): object {
  const httpd =
    'mkdir -p /www && cat /proc/sys/kernel/random/uuid > /www/index.html && exec httpd -f -p 8080 -h /www';
  const node = `require('http').createServer((_, response) => response.end(String(process.pid))).listen(${port}, '127.0.0.1')`;
  const container = {
    name: 'web',
    image: IMAGE,
    args: ['sh', '-c', httpd],
    ports: [`127.0.0.1:${port}:8080`],
    stopGracePeriod: '1s',
  };
  const exec = { name: 'web', command: 'env', args: [process.execPath, '-e', node] };
  return { name: 'hello', spec: inContainer ? { containers: [container] } : { execs: [exec] } };
}

function step(name: string, from: string, filter: string): object {
  return {
    name,
    inputs: [{ name: 'in', from }],
    outputs: [{ name: 'out' }],
    executor: { image: IMAGE, script: `export LC_ALL=C; (${filter}) < "$in" > "$out"` },
  };
}

export const PIPELINE = {
  apiVersion: 'koalja.aljabr.io/v1alpha1',
  kind: 'Pipeline',
  metadata: { name: 'words' },
  spec: {
    tasks: [
      { name: 'upload', type: 'FileDrop' },
      step('split', 'upload', "tr A-Z a-z | tr -cs a-z '\\n'"),
      // `head` would stop reading, which fails the pipe.
      step('commonest', 'split', 'sort | uniq -c | sort -k1,1nr -k2 | sed -n 1p'),
    ],
  },
};

/** What the pipeline must give for a text, worked out without it. */
export function commonestWord(text: string): string {
  const counts = new Map<string, number>();
  for (const word of text
    .toLowerCase()
    .match(/[a-z]+/g)
    ?.sort() ?? [])
    counts.set(word, (counts.get(word) ?? 0) + 1);
  const [word, count] = [...counts].reduce((best, each) => (each[1] > best[1] ? each : best));
  return `${count} ${word}`;
}
