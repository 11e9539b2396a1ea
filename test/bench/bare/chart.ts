import { createActor, createMachine } from 'xstate';

const chart = createMachine({
  initial: 'collecting',
  states: {
    collecting: { on: { next: 'ready' } },
    ready: { on: { next: 'executing' } },
    executing: { on: { next: 'published' } },
    published: { type: 'final' },
  },
});

/** Starts the least machine that a snapshot can be, and gives the function that ends it. */
export function executing(): () => void {
  const actor = createActor(chart).start();
  actor.send({ type: 'next' });
  actor.send({ type: 'next' });
  return () => actor.send({ type: 'next' });
}
