import * as assert from 'uvu/assert';
import type { Links, Message } from '../../actors/ports/links.ts';
import { Fenced, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { refOf } from '../../machines/pipelines/values/value.ts';
import type { Context, Suite } from '../support/suite.ts';
import { until } from '../support/wait.ts';
import {
  collect,
  noise,
  openOne,
  originsIn,
  pushed,
  range,
  readAll,
  rejects,
  request,
  result,
  specOf,
} from './links-samples.ts';

/** An empty server for one test. */
export interface LinksWorld {
  /** The links of another agent, which are closed after the test. */
  agent(): Links;
  /** Sends bytes as a plain client does, and resolves once an inbox has stored them. */
  send(subject: string, bytes: Uint8Array, headers?: Record<string, string>): Promise<void>;
  beginOutage(): Promise<void>;
  endOutage(): Promise<void>;
}

const ODD_KEYS = ['', '__proto__', 'a b.c*>', 'A', 'a', 'é/\n', 'x'.repeat(5000)];

/** What every implementation of `Links` promises. */
export function linksContract(test: Suite, newWorld: (context: Context) => Promise<LinksWorld>): void {
  const promise = (sentence: string, body: (world: LinksWorld, context: Context) => Promise<void>) =>
    test(sentence, async (context) => body(await newWorld(context), context));

  promise('a log is read in order from any position, by any agent', async (world) => {
    const { log } = await openOne(world.agent());
    assert.equal(await log.extent(), { first: 1, last: 0 });
    assert.equal(await log.read(0, 10), []);
    const placed = range(1, 600).map((position) => ({ position, entry: result(log, position) }));
    await log.append(placed.map(({ entry }) => entry));

    for (const reader of [log, (await openOne(world.agent())).log]) {
      assert.equal(await reader.extent(), { first: 1, last: 600 });
      assert.equal(await readAll(reader), placed);
      assert.equal(await reader.read(297, 3), placed.slice(297, 300));
      assert.equal(await reader.read(600, 3), []);
    }
  });

  promise('an append skips what is not past the last origin of its kind', async (world) => {
    const { log } = await openOne(world.agent());
    await log.append([result(log, 0), result(log, 2), result(log, 2, 1), pushed(log, 5), result(log, 1)]);
    const next = (await openOne(world.agent())).log;
    await next.append([result(log, 2, 1), result(log, 2, 2), pushed(log, 4), pushed(log, 5), pushed(log, 6)]);
    await log.append([pushed(log, 6), result(log, 3), result(log, 3)]);
    assert.equal(await originsIn(log), ['s0', 's2', 's2n1', 'i5', 's2n2', 'i6', 's3']);
    assert.equal([await next.lastSnapshot(), log.reached()], [3, 7]);
  });

  promise('a batch with a value of another output is refused whole', async (world) => {
    const { log } = await openOne(world.agent());
    await rejects(log.append([result(log, 1), { ...result(log, 2), id: 'other-s2' }]), Refused, /other-s2/);
    assert.equal(await originsIn(log), []);
  });

  promise('trimmed values are not read, found or appended again', async (world) => {
    const links = world.agent();
    const { log } = await openOne(links);
    const values = [pushed(log, 1), result(log, 1), result(log, 2)];
    await log.append(values);
    await log.trim(0);
    assert.equal(await originsIn(log), ['i1', 's1', 's2']);
    await log.trim(1);
    assert.equal(await originsIn(log), ['s1', 's2']);
    await log.trim(99);
    await log.trim(1);

    const other = world.agent();
    const next = (await openOne(other)).log;
    await next.append(values);
    for (const reader of [log, next]) {
      assert.equal(await reader.extent(), { first: 4, last: 3 });
      assert.equal(await reader.read(0, 10), []);
    }
    for (const { id } of values)
      assert.equal([await links.value(id), await other.value(id)], [undefined, undefined]);
    await next.append([result(log, 3)]);
    assert.equal(await log.read(0, 10), [{ position: 4, entry: result(log, 3) }]);
  });

  promise('two agents that mix the two kinds differently lose and double nothing', async (world) => {
    const [one, two] = [(await openOne(world.agent())).log, (await openOne(world.agent())).log];
    for (const round of range(0, 19)) {
      const numbers = range(round * 10 + 1, round * 10 + 10);
      const [results, pushes] = [numbers.map((n) => result(one, n)), numbers.map((n) => pushed(one, n))];
      // The first append of each is short, so that the other's batch can run on past it.
      await Promise.all([
        one.append(results.slice(0, 1)).then(() => one.append([...results, ...pushes])),
        two.append(pushes),
        two.append(results),
      ]);
    }
    const origins = await originsIn(one);
    for (const kind of ['s', 'i']) {
      assert.equal(
        origins.filter((origin) => origin.startsWith(kind)),
        range(1, 200).map((n) => `${kind}${n}`),
      );
    }
  });

  promise('a value is found by its id, and an id that was never used is not', async (world) => {
    const { log, key } = await openOne(world.agent());
    const values = range(1, 15).flatMap((n) => [
      result(log, n * 2),
      pushed(log, n * 3),
      result(log, n * 2, 2),
    ]);
    await log.append(values);
    const links = world.agent();
    for (const [index, entry] of values.entries()) {
      assert.equal(await links.value(entry.id), { position: index + 1, entry });
    }
    const unused = [result(log, 1), result(log, 4, 1), result(log, 99), pushed(log, 4)].map(({ id }) => id);
    for (const id of [...unused, `${key}-s2`, 'nokey-s2', 'a b', ''])
      assert.is(await links.value(id), undefined, id);
    assert.equal(await links.outputOf(log.key), { pipeline: 'p', task: 't', output: 'o' });
    assert.equal(await links.taskOf(key), { pipeline: 'p', task: 't' });
    assert.equal([await links.outputOf(key), await links.taskOf(log.key)], [undefined, undefined]);
  });

  promise('a watcher that reads when woken sees every append, whoever made it', async (world, context) => {
    const [mine, theirs] = [await openOne(world.agent()), await openOne(world.agent())];
    const seen = { log: 0, inbox: 0 };
    for (const name of ['log', 'inbox'] as const) {
      const look = async () => {
        const { last } = await mine[name].extent();
        seen[name] = Math.max(seen[name], last);
      };
      context.defer(mine[name].watch(() => void look().catch(() => {})));
    }
    for (const n of range(1, 6)) {
      const { log, inbox } = n % 2 ? mine : theirs;
      await log.append([result(log, n)]);
      await inbox.add(request('x'));
      await until(() => seen.log === n && seen.inbox === n);
    }
    await world.send('troupe.in.p.t.o', new Uint8Array([1]));
    await until(() => seen.inbox === 7);
  });

  promise('a watcher that was stopped is not woken', async (world, context) => {
    const { log } = await openOne(world.agent());
    const wakes = { stopped: 0, kept: 0 };
    const stop = log.watch(() => wakes.stopped++);
    context.defer(log.watch(() => wakes.kept++));
    stop();
    await log.append([result(log, 1)]);
    await until(() => wakes.kept > 0);
    assert.is(wakes.stopped, 0);
  });

  promise('calls are unavailable in an outage, and its end wakes watchers', async (world, context) => {
    const links = world.agent();
    const { log, inbox, journal, notes } = await openOne(links);
    await log.append([result(log, 1)]);
    let wakes = 0;
    context.defer(log.watch(() => wakes++));
    await until(() => wakes > 0);
    await world.beginOutage();
    const calls = [
      log.append([result(log, 2)]),
      log.extent(),
      inbox.add(request('x')),
      journal.append('me', 0, 1),
      notes.get('a'),
      links.open(specOf('p')),
      links.pipelines(),
    ];
    await Promise.all(calls.map((call) => rejects(call, Unavailable)));
    links.announce('troupe.events.x', 1);
    const before = wakes;
    await world.endOutage();
    await until(() => wakes > before);
    await log.append([result(log, 1), result(log, 2)]);
    assert.equal(await originsIn(log), ['s1', 's2']);
  });

  promise('an inbox keeps requests and plain bytes in one order', async (world) => {
    const { inbox } = await openOne(world.agent());
    const bytes = new Uint8Array(range(0, 255));
    assert.is(await inbox.add(request('a')), 1);
    await world.send('troupe.in.p.t.o', bytes, {
      'troupe-name': 'é x.bin',
      'Troupe-Key-runId': '北',
      Other: 'x',
    });
    await world.send('troupe.in.p.t.o', new Uint8Array());
    assert.is(await inbox.add(request('a')), 4);
    const entries = (await readAll(inbox)).map(({ entry: { storedAt, ...rest } }) => {
      assert.match(storedAt, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
      return rest;
    });
    assert.equal(entries, [
      request('a'),
      {
        kind: 'bytes',
        output: 'o',
        bytes,
        fields: [
          ['name', 'é x.bin'],
          ['key.runId', '北'],
        ],
      },
      { kind: 'bytes', output: 'o', bytes: new Uint8Array() },
      request('a'),
    ]);
  });

  promise(
    'requests added together are stored once and in order, whoever writes in between',
    async (world) => {
      const [one, two] = [(await openOne(world.agent())).inbox, (await openOne(world.agent())).inbox];
      const names = (writer: string) => range(1, 150).map((n) => `${writer}${n}`);
      async function addAll(inbox: typeof one, writer: string) {
        const positions: number[] = [];
        for await (const position of inbox.addAll(names(writer).map((name) => request(name))))
          positions.push(position);
        return positions;
      }
      assert.equal(await addAll(one, 'a'), range(1, 150));
      const [b, c] = await Promise.all([
        addAll(one, 'b'),
        addAll(two, 'c'),
        world.send('troupe.in.p.t.o', new Uint8Array()),
      ]);
      const entries = (await readAll(one)).map(({ entry: { storedAt: _, ...rest } }) => rest);
      assert.is(entries.length, 451);
      for (const [writer, positions] of Object.entries({ b, c })) {
        assert.equal(
          positions,
          positions.toSorted((x, y) => x - y),
        );
        assert.equal(
          positions.map((position) => entries[position - 1]),
          names(writer).map((name) => request(name)),
        );
      }
    },
  );

  promise(
    'requests added together keep their keys, and their order past one that is taken',
    async (world) => {
      const { inbox } = await openOne(world.agent());
      await inbox.add(request('a'), 'a');
      const names = ['b', 'c', 'a', 'd', 'b', 'e', 'e'];
      const keys = names.map((name) => (name === 'e' ? undefined : name));
      const positions: number[] = [];
      for await (const position of inbox.addAll(
        names.map((name) => request(name)),
        undefined,
        keys,
      ))
        positions.push(position);
      assert.equal(positions, [2, 3, 1, 4, 2, 5, 6]);
      assert.is(await inbox.add(request('c'), 'c'), 3);
    },
  );

  promise('a key stores once for as long as the inbox holds its entry', async (world) => {
    const [one, two] = [(await openOne(world.agent())).inbox, (await openOne(world.agent())).inbox];
    for (const [index, key] of ODD_KEYS.entries()) {
      const positions = await Promise.all([one, two, one].map((inbox) => inbox.add(request('a'), key)));
      assert.equal(positions, [index + 1, index + 1, index + 1]);
    }
    await one.trim(ODD_KEYS.length);
    assert.equal(await two.read(0, 10), []);
    assert.is(await two.add(request('b'), ODD_KEYS.at(-1)), ODD_KEYS.length + 1);
    assert.is(await two.add(request('b'), ODD_KEYS[0]), ODD_KEYS.length + 2);
  });

  promise('a request of several megabytes fits in an inbox', async (world) => {
    const { inbox, log } = await openOne(world.agent());
    const inputs = {
      a: range(1, 700).map((n) => ({ ...refOf(result(log, n)), uri: `data:,${noise(4000)}` })),
    };
    await inbox.add({ kind: 'rerun', inputs, retryOf: 'x' });
    const [read] = await (await openOne(world.agent())).inbox.read(0, 1);
    assert.equal(read?.entry, { kind: 'rerun', inputs, retryOf: 'x', storedAt: read?.entry.storedAt });
  });

  for (const [size, chars] of Object.entries({ small: 8, large: 2_000_000 })) {
    promise(`a journal of ${size} states takes repeats, and fences a stale writer`, async (world) => {
      const [one, two] = [(await openOne(world.agent())).journal, (await openOne(world.agent())).journal];
      const [a, b] = [{ text: noise(chars) }, { text: noise(chars) }];
      assert.is(await one.latest(), undefined);
      const first = await one.append('one', 0, a);
      assert.is(await one.append('one', 0, a), first);
      await rejects(one.append('one', 0, b), Fenced);
      await rejects(two.append('two', 0, a), Fenced);
      assert.equal(await two.latest(), { revision: first, state: a });

      const second = await two.append('two', first, b);
      await rejects(one.append('one', first, a), Fenced);
      await rejects(one.append('one', 0, a), Fenced);
      assert.equal(await one.latest(), { revision: second, state: b });

      const race = await Promise.allSettled([one.append('one', second, a), two.append('two', second, b)]);
      assert.equal(race.map(({ status }) => status).sort(), ['fulfilled', 'rejected']);
      assert.equal((await one.latest())?.state, race[0].status === 'fulfilled' ? a : b);
    });
  }

  promise('a journal fences a writer that is far behind, and refuses over 32 MiB', async (world) => {
    const { journal } = await openOne(world.agent());
    let revision = 0;
    for (const n of range(1, 50)) revision = await journal.append('new', revision, n);
    for (const stale of [0, 1, revision + 1]) await rejects(journal.append('old', stale, 0), Fenced);
    await rejects(journal.append('new', revision, 'x'.repeat(2 ** 25)), Refused, /32 MiB/);
    assert.equal(await journal.latest(), { revision, state: 50 });
  });

  promise('a shelf keeps items of any size under any key, in the order of putting', async (world) => {
    const { notes, setAside } = await openOne(world.agent());
    assert.equal([await notes.get('a'), await notes.count(), await collect(notes.all())], [undefined, 0, []]);
    await notes.delete('a');
    for (const [index, key] of ODD_KEYS.entries()) await notes.put(key, index);
    const large = noise(2_000_000);
    await notes.put('__proto__', large);
    await notes.put('', null);
    await notes.delete('A');

    const next = (await openOne(world.agent())).notes;
    assert.equal([await next.get('a'), await next.get('A'), await next.get('')], [4, undefined, null]);
    assert.equal(await collect(next.all()), [2, 4, 5, 6, large, null]);
    assert.equal([await next.count(), await setAside.count()], [6, 0]);
    await next.put('A', 'again');
    assert.is(await notes.get('A'), 'again');
  });

  promise('a shelf deletes many items at once, from its start or from anywhere', async (world) => {
    const [one, two] = [(await openOne(world.agent())).notes, (await openOne(world.agent())).notes];
    await one.deleteAll(['nothing']);
    const left = new Set(range(1, 320));
    for (const n of left) await one.put(`${n}`, n);
    await one.put('large', noise(2_000_000));
    await one.deleteAll(['large']);
    for (const [index, numbers] of [range(1, 270), [272, 275, 275, 999], [271, 273], [274, 320]].entries()) {
      await (index % 2 ? two : one).deleteAll(numbers.map(String));
      for (const n of numbers) left.delete(n);
      for (const shelf of [one, two, (await openOne(world.agent())).notes]) {
        assert.equal([await collect(shelf.all()), await shelf.count()], [[...left], left.size]);
        assert.is(await shelf.get(`${numbers[0]}`), undefined);
      }
    }
    await one.put('320', 'again');
    await Promise.all(
      [one, two].map((shelf, half) => shelf.deleteAll([...left].filter((n) => n % 2 === half).map(String))),
    );
    const later = (await openOne(world.agent())).notes;
    assert.equal([await collect(later.all()), await later.count()], [['again'], 1]);
  });

  promise('opening a changed spec keeps what stays, and drops the rest', async (world) => {
    const links = world.agent();
    const before = await links.open(specOf('p', { t: ['o', 'old'], gone: [] }));
    const [task, gone] = [before.tasks.get('t'), before.tasks.get('gone')];
    const [log, old] = [task?.outputs.get('o'), task?.outputs.get('old')];
    assert.ok(task && gone && log && old);
    await log.append([result(log, 1)]);
    await old.append([result(old, 1)]);

    const after = await links.open(specOf('p', { t: ['o', 'new'] }));
    assert.equal([[...after.tasks.keys()], after.tasks.get('t')?.key], [['t'], task.key]);
    await log.append([result(log, 2)]);
    assert.equal(await originsIn(log), ['s1', 's2']);
    await world.send('troupe.in.p.t.new', new Uint8Array());
    assert.is((await task.inbox.extent()).last, 1);
    await rejects(gone.journal.append('me', 0, 1), Fenced);
    await rejects(old.read(0, 1), NotFound);
    assert.is(await links.value(result(old, 1).id), undefined);
    const again = (await links.open(specOf('p', { t: ['old'] }))).tasks.get('t')?.outputs.get('old');
    assert.ok(again && again.key !== old.key);
  });

  promise('a purged pipeline is gone, its owner is fenced, and its next life has new keys', async (world) => {
    const [owner, links] = [world.agent(), world.agent()];
    assert.equal([await links.pipelines(), await links.find('p')], [[], undefined]);
    const first = await openOne(owner);
    await openOne(owner, 'q');
    await first.log.append([result(first.log, 1)]);
    const revision = await first.journal.append('me', 0, 1);
    assert.equal([await links.pipelines(), (await links.find('p'))?.spec], [['p', 'q'], specOf('p')]);

    await links.purge('p');
    await links.purge('p');
    assert.equal([await owner.pipelines(), await owner.find('p')], [['q'], undefined]);
    assert.is(await owner.outputOf(first.log.key), undefined);
    const second = await openOne(links);
    await rejects(first.journal.append('me', revision, 2), Fenced);
    await rejects(first.notes.put('a', 1), NotFound);
    await rejects(first.inbox.add(request('x')), NotFound);
    assert.ok(second.key !== first.key && second.log.key !== first.log.key);
    assert.match(second.key + second.log.key, /^[a-z0-9]+$/);
    assert.equal([await second.journal.latest(), await originsIn(second.log)], [undefined, []]);
  });

  promise('two agents that open a pipeline at once get the same one', async (world) => {
    const [one, two] = await Promise.all([openOne(world.agent()), openOne(world.agent())]);
    await one.log.append([result(two.log, 1)]);
    assert.equal(await originsIn(two.log), ['s1']);
  });

  promise('names that differ only in case or punctuation stay apart', async (world) => {
    const names = ['a', 'A', 'a.b', 'a_b', 'a b', 'a%20b', '*', '>', 'constructor', 'n'.repeat(253)];
    const links = world.agent();
    const task = (await links.open(specOf('my.pipe', { 'T 1': names }))).tasks.get('T 1');
    assert.ok(task);
    for (const [index, log] of [...task.outputs.values()].entries()) {
      await log.append([result(log, index)]);
      assert.equal(await originsIn(log), [`s${index}`]);
    }
    await world.send('troupe.in.my.pipe.T%201.a%2Eb', new Uint8Array());
    const [read] = await task.inbox.read(0, 1);
    assert.is(read?.entry.kind === 'bytes' && read.entry.output, 'a.b');
  });

  promise('the recorded spec holds no environment of an executor', async (world) => {
    const spec = specOf('p');
    const env = { TOKEN: 'hunter2' };
    const executor = {
      image: 'busybox',
      pullPolicy: 'Never',
      options: {},
      kubernetesOnly: [],
      env,
      container: { env },
    } as const;
    const tasks = spec.tasks.map((task) => ({
      ...task,
      executor,
      written: { Name: 't', Executor: { env } },
    }));
    await world.agent().open({ ...spec, tasks });
    const recorded = JSON.stringify((await world.agent().find('p'))?.spec);
    assert.match(recorded, 'busybox');
    assert.not.match(recorded, 'hunter2');
  });

  promise('each value is announced once, and a subscription ends with its signal', async (world) => {
    const [links, listener] = [world.agent(), world.agent()];
    const { log } = await openOne(links);
    const ending = new AbortController();
    const heard: Message[] = [];
    const messages = await listener.subscribe('troupe.*.p.>', ending.signal);
    const hearing = (async () => {
      for await (const message of messages) heard.push(message);
    })();
    await log.append([result(log, 1)]);
    await log.append([result(log, 1), result(log, 2)]);
    await until(() => heard.length >= 2);
    links.announce('not a subject', 1);
    links.announce('troupe.events.p.done', { ok: true });
    await until(() => heard.length >= 3);
    ending.abort();
    await hearing;
    assert.equal(
      heard.map(({ subject, bytes }) => [subject, JSON.parse(Buffer.from(bytes).toString())]),
      [
        ['troupe.out.p.t.o', result(log, 1)],
        ['troupe.out.p.t.o', result(log, 2)],
        ['troupe.events.p.done', { ok: true }],
      ],
    );
    for (const bad of ['', 'a b', 'a..b', 'a.>.b', 'a\r\nPUB b 0']) {
      await rejects(listener.subscribe(bad, new AbortController().signal), Refused);
    }
  });

  promise('an aborted call rejects with its reason, and closed links are unavailable', async (world) => {
    const links = world.agent();
    const { log, inbox, journal } = await openOne(links);
    const signal = AbortSignal.abort(new RangeError('stop'));
    await rejects(log.append([result(log, 1)], signal), RangeError);
    await rejects(inbox.add(request('x'), undefined, signal), RangeError);
    await rejects(journal.append('me', 0, 1, signal), RangeError);
    assert.equal([await originsIn(log), await inbox.read(0, 1), await journal.latest()], [[], [], undefined]);
    await links.close();
    await rejects(inbox.add(request('x')), Unavailable);
  });
}
