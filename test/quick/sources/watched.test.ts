import { execFileSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { pathSource } from '../../../adapters/sources/index.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import {
  application,
  counted,
  pipeline,
  startSources,
  taskExecutor,
  untilRested,
} from '../../support/sources/harness.ts';

const test = suite('watched files');

/** Only the watcher can make these tests pass in time. */
const eventsOnly = (path) => pathSource(path, { rescanMs: 3_600_000 });
const polled = (path) => counted(pathSource(path, { rescanMs: 20 }));

async function watching(context, files, make: any = polled, options = {}) {
  const folder = tempDir(context, files);
  const names = Object.keys(files);
  if (names.length > 1) await untilRested(folder, names);
  const source = make(folder);
  const agent = await startSources(context, { sources: [source], ...options });
  const path = (name) => join(folder, name);
  return {
    ...agent,
    folder,
    source,
    path,
    first: agent.news(),
    write: (name, text) => writeFileSync(path(name), text),
  };
}

test('a folder declares its manifests before it says loaded, and ignores other files', async (context) => {
  const { first, control } = await watching(context, {
    'mon café.YAML': application('web'),
    'lines.yml': pipeline('lines'),
    '.web.yaml': application('hidden'),
    'web.yaml~': application('backup'),
    'README.md': '# notes',
    'old.yaml/web.yaml': application('nested'),
  });
  assert.equal(first, ['declared lines', 'declared web 1', 'loaded']);
  assert.equal(control.errors(), []);
});

test('adding, changing and removing a file are noticed without a rescan', async (context) => {
  const { write, path, next } = await watching(context, {}, eventsOnly);
  write('web.yaml', application('web'));
  assert.equal(await next(), ['declared web 1']);
  write('web.yaml', application('web', '2'));
  assert.equal(await next(), ['declared web 2']);
  rmSync(path('web.yaml'));
  assert.equal(await next(), ['withdrawn web']);
});

test('a single file is followed through saves by rename, and its removal deletes', async (context) => {
  const { write, path, next, error } = await watching(context, { 'web.yaml': application('web') }, (folder) =>
    eventsOnly(join(folder, 'web.yaml')),
  );
  for (const tag of ['2', '3']) {
    write('draft', application('web', tag));
    renameSync(path('draft'), path('web.yaml'));
    assert.equal(await next(), [`declared web ${tag}`]);
  }
  rmSync(path('web.yaml'));
  assert.equal(await next(), ['withdrawn web']);
  await error(/no such file/);
});

test('a swapped link is followed, to the folder or inside it as in a ConfigMap', async (context) => {
  const root = tempDir(context, {
    'one/..v1/web.yaml': application('web', '1'),
    'one/..v2/web.yaml': application('web', '2'),
    'two/web.yaml': application('web', '3'),
  });
  const link = (target, name) => {
    symlinkSync(target, join(root, 'draft'));
    renameSync(join(root, 'draft'), join(root, name));
  };
  link('..v1', 'one/..data');
  link('..data/web.yaml', 'one/web.yaml');
  link('one', 'current');
  const { news, next } = await startSources(context, { sources: [eventsOnly(join(root, 'current'))] });
  assert.equal(news(), ['declared web 1', 'loaded']);
  link('..v2', 'one/..data');
  assert.equal(await next(), ['declared web 2']);
  link('two', 'current');
  assert.equal(await next(), ['declared web 3']);
  writeFileSync(join(root, 'two/web.yaml'), application('web', '4'));
  assert.equal(await next(), ['declared web 4']);
});

test('the rescan finds a change that no event told of', async (context) => {
  const deaf = (folder) => ({ ...pathSource(folder, { rescanMs: 20 }), watch: undefined });
  const { write, next } = await watching(context, {}, deaf);
  write('web.yaml', application('web'));
  assert.equal(await next(), ['declared web 1']);
});

test('an empty, cut off or invalid file changes nothing, and others go on', async (context) => {
  const { write, error, next, news, healthy, path } = await watching(context, {
    'web.yaml': application('web'),
  });
  const broken: [string, RegExp][] = [
    ['', /empty/],
    ['name: we', /spec: is required/],
    ['name: web\nspec:\n  containers:\n', /needs "containers"/],
    [application('web').replace('image', 'imgae'), /^line 5: spec.containers\[0\].imgae: .*"image"/],
    ['name: "web', /invalid YAML/],
  ];
  for (const [text, pattern] of broken) {
    write('web.yaml', text);
    assert.is((await error(pattern)).file, path('web.yaml'));
  }
  assert.equal(news(), []);
  write('db.yaml', application('db'));
  assert.equal(await next(), ['declared db 1']);
  write('web.yaml', `# mended\n${application('web')}`);
  await healthy();
  assert.equal(news(), []);
});

test('a file that reads differently each time is not taken until it rests', async (context) => {
  let tag = 0;
  const growing = () => ({
    name: '/manifests',
    local: true,
    pollMs: 1000,
    covers: () => false,
    fetch: async () => {
      tag = Math.min(tag + 1, 4);
      return {
        exhaustive: true,
        files: [{ file: '/manifests/web.yaml', bytes: Buffer.from(application('web', `${tag}`)) }],
      };
    },
  });
  assert.equal((await watching(context, {}, growing)).first, ['declared web 4', 'loaded']);
});

test('a file that is gone for one look only is not withdrawn', async (context) => {
  let blink = false;
  const blinking = (folder) => {
    const real = pathSource(folder, { rescanMs: 20 });
    const fetch = async (signal) => {
      if (!blink) return real.fetch(signal);
      blink = false;
      return { files: [], exhaustive: true };
    };
    return counted({ ...real, fetch });
  };
  const { source, news } = await watching(context, { 'web.yaml': application('web') }, blinking);
  blink = true;
  await source.readAgain();
  assert.equal([blink, news()], [false, []]);
});

test('a document leaves with its file only when the rest of the file is valid', async (context) => {
  const { write, next, error } = await watching(context, {
    'all.yaml': `${application('web')}---\n${application('db')}`,
  });
  write('all.yaml', `${application('web', '2')}---\nname: d`);
  await error(/is required/);
  assert.equal(await next(), ['declared web 2']);
  write('all.yaml', application('web', '2'));
  assert.equal(await next(), ['withdrawn db']);
});

test('a writer that pauses between two documents deletes nothing', async (context) => {
  const whole = `${application('web')}---\n${application('db')}`;
  const pauses: string[] = [];
  const pausing = () =>
    counted({
      name: '/manifests',
      local: true,
      pollMs: 20,
      covers: () => false,
      fetch: async () => ({
        exhaustive: true,
        files: [{ file: '/manifests/all.yaml', bytes: Buffer.from(pauses.pop() ?? whole) }],
      }),
    });
  const { source, news } = await watching(context, {}, pausing);
  pauses.push(application('web'), application('web'));
  await source.readAgain();
  assert.equal([pauses, news()], [[], []]);
});

test('a manifest that is open for writing is not taken, however long its writer pauses', async (context) => {
  const both = (tag) => [application('web', tag), `---\n${application('db', tag)}`];
  const { path, source, news, next, error, healthy } = await watching(context, {
    'all.yaml': both('1').join(''),
  });
  const [firstHalf, secondHalf] = both('2');
  const file = openSync(path('all.yaml'), 'w');
  try {
    writeFileSync(file, firstHalf);
    await source.readAgain();
    await source.readAgain();
    assert.equal(news(), []);
    await error(/open for writing/);
    writeFileSync(file, secondHalf);
  } finally {
    closeSync(file);
  }
  assert.equal(await next(2), ['declared web 2', 'declared db 2']);
  await healthy();
});

for (const [what, inside] of Object.entries({ folder: '', file: 'web.yaml' })) {
  test(`an empty folder in place of a watched ${what}'s, as an unmounted disk leaves, deletes nothing`, async (context) => {
    const root = tempDir(context, { 'mount/web.yaml': application('web') });
    const [mount, disk] = [join(root, 'mount'), join(root, 'disk')];
    const start = async (state?: string) => {
      const source = polled(join(mount, inside));
      return { source, ...(await startSources(context, { sources: [source], state })) };
    };
    const first = await start();
    assert.equal(first.news(), ['declared web 1', 'loaded']);
    renameSync(mount, disk);
    mkdirSync(mount);
    await first.source.readAgain();
    assert.equal(first.news(), []);
    await first.error(/disk is not mounted/);
    first.stop();

    const afterBoot = await start(first.state);
    await afterBoot.source.readAgain();
    assert.equal(afterBoot.news(), ['declared web 1', 'loaded']);
    renameSync(disk, mount);
    await afterBoot.healthy();
    rmSync(join(mount, 'web.yaml'));
    assert.equal(await afterBoot.next(), ['withdrawn web']);
  });
}

test('renaming a file disturbs nothing', async (context) => {
  const { path, source, news, control, next } = await watching(context, { 'a.yaml': application('web') });
  renameSync(path('a.yaml'), path('b.yaml'));
  await source.readAgain();
  assert.equal([news(), control.errors()], [[], []]);
  rmSync(path('b.yaml'));
  assert.equal(await next(), ['withdrawn web']);
});

test('a folder that disappears, a dangling link and a pipe are no news', async (context) => {
  const root = tempDir(context, { 'mount/apps/web.yaml': application('web') });
  const source = polled(join(root, 'mount/apps'));
  const { news, error, healthy } = await startSources(context, { sources: [source] });
  news();
  for (const gone of ['mount/apps', 'mount']) {
    renameSync(join(root, gone), join(root, 'away'));
    await error(/no such file or folder/);
    await source.readAgain();
    renameSync(join(root, 'away'), join(root, gone));
    await healthy();
  }
  symlinkSync('nowhere', join(root, 'link'));
  renameSync(join(root, 'link'), join(root, 'mount/apps/web.yaml'));
  execFileSync('mkfifo', [join(root, 'mount/apps/pipe.yaml')]);
  await error(/link to something/);
  await error(/not a regular file/);
  assert.equal(news(), []);
});

test('of two files with one name the incumbent is kept, across restarts, until it goes', async (context) => {
  const { write, error, news, path, stop, state, folder } = await watching(context, {
    'z.yaml': application('web'),
  });
  write('a.yaml', application('WEB', '2'));
  const conflict = await error(/z\.yaml too/);
  assert.equal([conflict.file, news()], [path('a.yaml'), []]);
  stop();

  const again = await startSources(context, { state, sources: [polled(folder)] });
  assert.equal(again.news(), ['declared web 1', 'loaded']);
  rmSync(path('z.yaml'));
  assert.equal(await again.next(2), ['withdrawn web', 'declared WEB 2']);
  await again.healthy();
});

test('a file named twice, alone and by its folder, is no conflict', async (context) => {
  const folder = tempDir(context, { 'web.yaml': application('web') });
  const sources = [polled(folder), polled(join(folder, 'web.yaml')), polled(folder)];
  const { news, control, next } = await startSources(context, { sources });
  assert.equal([news(), control.errors()], [['declared web 1', 'loaded'], []]);
  writeFileSync(join(folder, 'web.yaml'), application('web', '2'));
  assert.equal(await next(), ['declared web 2']);
  await Promise.all([sources[1].readAgain(), sources[2].readAgain()]);
  assert.equal(news(), []);
  rmSync(join(folder, 'web.yaml'));
  assert.equal(await next(), ['withdrawn web']);
});

test('what changed while no agent ran is declared in its new form only', async (context) => {
  const { stop, state, folder, write, path } = await watching(context, {
    'web.yaml': application('web'),
    'db.yaml': application('db'),
    'cache.yaml': application('cache'),
  });
  stop();
  write('web.yaml', application('web', '2'));
  write('cache.yaml', 'name: [');
  rmSync(path('db.yaml'));
  const { news } = await startSources(context, { state, sources: [polled(folder)] });
  const told = news();
  assert.is(told.pop(), 'loaded');
  assert.equal(told.sort(), ['declared cache 1', 'declared web 2']);
});

test('what a path declared is kept when the agent runs without it, and a moved folder takes over', async (context) => {
  const { stop, state } = await watching(context, {
    'web.yaml': application('web'),
    'db.yaml': application('db'),
  });
  stop();
  const moved = await watching(context, { 'web.yaml': application('web', '2') }, polled, { state });
  assert.equal(moved.first, ['declared db 1', 'declared web 2', 'loaded']);
  assert.equal(moved.control.errors(), []);
});

test('with the store lost, loading is complete only once every file has been read', async (context) => {
  const { first, write, next } = await watching(context, { 'web.yaml': 'name: web' });
  assert.equal(first, ['loaded in part']);
  write('web.yaml', application('web'));
  assert.equal(await next(2), ['declared web 1', 'loaded']);
});

test('with the disk full a change waits, and arrives when there is room', async (context) => {
  const { disk, write, error, news, next, healthy } = await watching(context, {
    'web.yaml': application('web'),
  });
  disk.full = true;
  write('web.yaml', application('web', '2'));
  await error(/no space left/);
  assert.equal(news(), []);
  disk.full = false;
  assert.equal(await next(), ['declared web 2']);
  await healthy();
});

test('a new address alone replaces nothing, and a boot without one uses the last', async (context) => {
  const files = {
    'plain.yaml': application('plain'),
    'bound.yaml': application('bound', '1', '      args: ["${SYNPSE_DEVICE_IP}"]\n'),
  };
  const first = await watching(context, files, polled, { variables: { SYNPSE_DEVICE_IP: '192.0.2.1' } });
  first.stop();
  const boot = async (variables) => {
    const agent = await startSources(context, {
      state: first.state,
      sources: [polled(first.folder)],
      variables,
    });
    agent.stop();
    return agent.events;
  };
  assert.equal(await boot({}), first.events);
  const [bound, plain] = await boot({ SYNPSE_DEVICE_IP: '192.0.2.2' });
  assert.equal([bound.spec.containers[0].args, plain], [['192.0.2.2'], first.events[1]]);
});

test('a pipeline waits for its TaskExecutor in another file, follows it, and outlives it', async (context) => {
  const { write, error, next, events, path, news, healthy } = await watching(context, {
    'p.yaml': pipeline('p', 'Resize'),
  });
  const image = () => events.at(-1).spec.tasks[1].executor.image;
  await error(/^line 8: spec.tasks\[1\].type: "Resize" is not built in/);
  write('system.yaml', taskExecutor('Resize', 'shared', 'koalja-system'));
  assert.equal([await next(), image()], [['declared p'], 'shared']);
  await healthy();
  rmSync(path('system.yaml'));
  await error(/"Resize" is not built in/);
  assert.equal(news(), []);
  write('own.yaml', taskExecutor('Resize', 'own'));
  assert.equal([await next(), image()], [['declared p'], 'own']);
});

test('a change that would drop data is held, also across a restart, until it drops none', async (context) => {
  let losses = ['3 values wait on link "feed"'];
  const options = { losses: async () => losses };
  const { write, error, news, stop, state, folder } = await watching(
    context,
    { 'p.yaml': pipeline('p') },
    polled,
    options,
  );
  write('p.yaml', pipeline('p', 'FileSplit', 5));
  await error(/3 values wait on link "feed".*--drop-data/);
  assert.equal(news(), []);
  stop();

  const again = await startSources(context, { state, sources: [polled(folder)], ...options });
  await again.error(/--drop-data/);
  assert.equal([again.news(), again.events[0].spec.tasks[1].retries], [['declared p', 'loaded'], 2]);
  losses = [];
  assert.equal([await again.next(), again.events.at(-1).spec.tasks[1].retries], [['declared p'], 5]);
  await again.healthy();
});

test('a pipeline that does not answer holds up no application', async (context) => {
  let asked = false;
  const losses = () => new Promise(() => (asked = true));
  const { write, next } = await watching(context, { 'p.yaml': pipeline('p') }, polled, { losses });
  write('p.yaml', pipeline('p', 'FileSplit', 5));
  await until(() => asked, { what: 'the question' });
  write('web.yaml', application('web'));
  assert.equal(await next(), ['declared web 1']);
});

test('a source that crashes is started again, and one that hangs meets its deadline', async (context) => {
  const folder = tempDir(context, { 'web.yaml': application('web') });
  let crashes = 2;
  const real = polled(folder);
  const watch = (stirred) => {
    if (crashes-- > 0) throw new Error('the watcher broke');
    return real.watch(stirred);
  };
  const hung = { ...polled(join(folder, 'slow')), fetch: () => new Promise(() => {}) };
  const settings = { effectMs: 1500, catchUpMs: 50 };
  const { control, notices, error } = await startSources(context, {
    sources: [{ ...real, watch }, hung],
    settings,
  });
  await until(() => control.declared().length === 1, { what: 'the application' });
  assert.match(notices[0].message, 'the watcher broke');
  assert.is((await error(/did not answer in time/)).file, hung.name);
});

test('a path that appears later is picked up', async (context) => {
  const root = tempDir(context);
  const { news, next, error } = await startSources(context, { sources: [eventsOnly(join(root, 'later'))] });
  await error(/no such file or folder/);
  assert.equal(news(), ['loaded in part']);
  mkdirSync(join(root, 'draft'));
  writeFileSync(join(root, 'draft/web.yaml'), application('web'));
  renameSync(join(root, 'draft'), join(root, 'later'));
  assert.equal(await next(2), ['declared web 1', 'loaded']);
});

test.run();
