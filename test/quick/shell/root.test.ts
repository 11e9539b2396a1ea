import * as assert from 'uvu/assert';
import { createMachine, raise, SimulatedClock } from 'xstate';
import { createRoot } from '../../../actors/root.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the root of a tree');

const timersOf = (actor) => Object.values<any>(actor.system.getSnapshot()['_scheduledEvents']);

function twoChildren(child) {
  const clock = new SimulatedClock();
  const invoke = ['a', 'b'].map((id) => ({ id, src: child }));
  const root = createRoot(createMachine({ invoke }), { clock }).start();
  return { root, clock, ...(root.getSnapshot().children as any) };
}

for (const [kind, config] of Object.entries({
  "a state's delay": { after: { 1000: '.rung' } },
  'a named timer': { entry: raise({ type: 'ring' }, { delay: 1000, id: 'bell' }) },
  'an unnamed timer': { entry: raise({ type: 'ring' }, { delay: 1000 }) },
})) {
  test(`${kind} ends with its actor, and a sibling's runs on`, () => {
    const states = { waiting: {}, rung: {} };
    const child = createMachine({ ...config, initial: 'waiting', states, on: { ring: '.rung' } } as any);
    const { root, clock, a, b } = twoChildren(child);
    assert.is(timersOf(root).length, 2);
    a.send({ type: 'xstate.stop' });
    assert.equal(
      timersOf(root).map(({ source }) => source.id),
      ['b'],
    );
    clock.increment(1000);
    assert.equal([a.getSnapshot().value, b.getSnapshot().value], ['waiting', 'rung']);
  });
}

test("an actor that ends looks at no other actor's timers", () => {
  const { root, a, b } = twoChildren(createMachine({ after: { 1000: {} } }));
  let looks = 0;
  const others = timersOf(root).find(({ source }) => source === b);
  Object.defineProperty(others, 'source', { get: () => (looks++, b) });
  a.send({ type: 'xstate.stop' });
  assert.is(a.getSnapshot().status, 'stopped');
  assert.is(looks, 0);
});

test.run();
