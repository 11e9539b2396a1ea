import { pathToFileURL } from 'node:url';
import { inspect } from 'node:util';
import { suite as uvuSuite } from 'uvu';
import { type Need, provide, whyUnavailable } from './rig-needs.ts';
import { report } from './run-report.ts';
import { within } from './wait.ts';

/** Something with an end: a test, or a suite in its `before` hook. */
export interface Scope {
  /** Runs `cleanup` at the end, pass or fail. The last one deferred runs first. */
  defer: (cleanup: () => unknown) => void;
  /** Runs `explain` before the clean-ups if the test fails, or in a `before` hook if any test does. */
  onFailure?: (explain: () => unknown) => void;
}

/** A test sees what hooks put on the context. What it adds itself ends with it. */
export type Context = Required<Scope> & Record<string, any>;
export type Step = (context: Context) => unknown;

export interface TestOptions {
  timeoutMs?: number;
}

export interface SuiteOptions extends TestOptions {
  needs?: readonly Need[];
}

interface Hook {
  (step: Step): void;
  each(step: Step): void;
}

export interface Suite {
  (name: string, body: Step, options?: TestOptions): void;
  (name: string, options: TestOptions, body: Step): void;
  before: Hook;
  after: Hook;
  run(): void;
}

interface Test {
  name: string;
  body: Step;
  timeoutMs: number;
}

interface Plan {
  name: string;
  needs: readonly Need[];
  timeoutMs: number;
  tests: Test[];
  hooks: Record<'before' | 'beforeEach' | 'afterEach' | 'after', Step[]>;
  runCalled: boolean;
}

const DEFAULT_TIMEOUT_MS = 60_000;
const EXIT_GRACE_MS = Number(process.env.RIG_EXIT_GRACE_MS ?? 10_000);

const plans: Plan[] = [];
const unfinished = new Map<Test, Plan>();
let started = false;
let suitesLeft = 0;
let faulted = false;

/** A uvu suite that cannot pass by accident or hang. It has no `only` and no `skip`, on purpose. */
export function suite(
  name: string,
  { needs = [], timeoutMs = DEFAULT_TIMEOUT_MS }: SuiteOptions = {},
): Suite {
  if (plans.length === 0) guardProcess();
  const hooks: Plan['hooks'] = { before: [], beforeEach: [], afterEach: [], after: [] };
  const plan: Plan = { name, needs, timeoutMs, tests: [], hooks, runCalled: false };
  plans.push(plan);

  const declare = (title: string, second: Step | TestOptions, third?: Step | TestOptions): void => {
    if (started) throw new Error(`"${title}" was declared after the tests had started`);
    const [body, options] = typeof second === 'function' ? [second, third] : [third, second];
    if (typeof body !== 'function' || typeof options === 'function')
      throw new Error(`"${title}" needs one body`);
    const test = { name: title, body, timeoutMs: options?.timeoutMs ?? timeoutMs };
    plan.tests.push(test);
    unfinished.set(test, plan);
  };
  const hook = (once: Step[], each: Step[]): Hook =>
    Object.assign((step: Step) => void once.push(step), { each: (step: Step) => void each.push(step) });

  return Object.assign(declare, {
    before: hook(hooks.before, hooks.beforeEach),
    after: hook(hooks.after, hooks.afterEach),
    run: () => {
      plan.runCalled = true;
    },
  });
}

function guardProcess(): void {
  // Node prints the error only after the exit, where a long list of unfinished tests buries it.
  process.on('uncaughtExceptionMonitor', (error) => {
    if (process.listenerCount('uncaughtException') === 0) fault('the file', 'an uncaught error', error);
  });
  process.on('exit', () => {
    for (const [test, plan] of unfinished) {
      fault(plan.name, test.name, plan.runCalled ? 'never finished' : 'never ran: run() was not called');
    }
    for (const plan of plans) if (plan.tests.length === 0) fault(plan.name, 'the suite', 'has no tests');
    if (faulted) process.exitCode = 1;
  });
  // Importing the entry file again settles once it has loaded, top-level awaits included.
  // Node itself reports a file that fails to load.
  import(pathToFileURL(process.argv[1] ?? '').href).then(start, () => {});
}

function start(): void {
  started = true;
  for (const plan of plans) if (plan.runCalled) schedule(plan);
  if (suitesLeft === 0) failIfKeptAlive();
}

function failIfKeptAlive(): void {
  setTimeout(() => {
    const holders = process.getActiveResourcesInfo().join(', ');
    fault('the file', 'after its last test', `something was left open: ${holders}`);
    process.exit(1);
  }, EXIT_GRACE_MS).unref();
}

/** A failure that uvu does not see. */
function fault(suiteName: string, test: string, cause: unknown): void {
  faulted = true;
  console.error(`\n  FAIL  ${suiteName}: ${test}:`, cause);
  report({ status: 'failed', suite: suiteName, test, reason: asError(cause).message });
}

function schedule(plan: Plan): void {
  const finish = (
    test: Test,
    status: 'passed' | 'failed' | 'skipped' | 'unselected',
    reason?: string,
  ): void => {
    unfinished.delete(test);
    report({ status, suite: plan.name, test: test.name, reason });
  };
  const match = process.env.RIG_MATCH ?? '';
  const tests = plan.tests.filter((test) => `${plan.name} ${test.name}`.includes(match));
  for (const test of plan.tests) if (!tests.includes(test)) finish(test, 'unselected');
  if (tests.length === 0) return;

  const missing = whyUnavailable(plan.needs);
  if (missing && !inCi()) {
    console.log(`Skipped "${plan.name}": ${missing}`);
    for (const test of tests) finish(test, 'skipped', missing);
    return;
  }

  suitesLeft++;
  const uvu = uvuSuite(plan.name);
  const shared = new Lifetime(plan.timeoutMs);
  let setUpError: Error | undefined;

  uvu.before(async () => {
    try {
      if (missing) throw new Error(`Nothing may be skipped in CI, but ${missing}`);
      await provide(plan.needs);
      for (const step of plan.hooks.before) await shared.run('The before hook', step);
    } catch (error) {
      setUpError = asError(error);
      await shared.explainFailure();
    }
  });
  uvu.after(async () => {
    const errors = await shared.end(missing ? [] : plan.hooks.after);
    for (const error of errors) fault(plan.name, 'its clean-up', error);
    if (--suitesLeft === 0) failIfKeptAlive();
  });
  for (const test of tests) {
    uvu(test.name, async () => {
      const [error, ...others] = setUpError ? [setUpError] : await attempt(plan, test, shared);
      finish(test, error ? 'failed' : 'passed', error?.message);
      for (const other of others) console.error(`\nThe clean-up of "${test.name}" also failed:`, other);
      if (error?.cause) console.error(`\nThe cause of the failure of "${test.name}":`, error.cause);
      if (error) throw error;
    });
  }
  uvu.run();
}

async function attempt(plan: Plan, test: Test, shared: Lifetime): Promise<Error[]> {
  const lifetime = new Lifetime(Math.max(plan.timeoutMs, test.timeoutMs), shared.context);
  const errors: Error[] = [];
  try {
    await provide(plan.needs);
    for (const step of plan.hooks.beforeEach) await lifetime.run('The before.each hook', step);
    await within(test.timeoutMs, 'The test', () => test.body(lifetime.context));
  } catch (error) {
    errors.push(asError(error));
    await shared.explainFailure();
    await lifetime.explainFailure();
  }
  return [...errors, ...(await lifetime.end(plan.hooks.afterEach))];
}

class Lifetime {
  readonly context: Context;
  readonly #timeoutMs: number;
  readonly #cleanups: Step[] = [];
  readonly #explainers: Step[] = [];

  constructor(timeoutMs: number, inherited: object = {}) {
    this.#timeoutMs = timeoutMs;
    this.context = {
      ...inherited,
      defer: (cleanup) => void this.#cleanups.push(() => cleanup()),
      onFailure: (explain) => void this.#explainers.push(() => explain()),
    };
  }

  run(what: string, step: Step): Promise<unknown> {
    return within(this.#timeoutMs, what, () => step(this.context));
  }

  async explainFailure(): Promise<void> {
    for (const step of this.#explainers) await this.run('An onFailure step', step).catch(console.error);
  }

  /** Runs the hooks and then the clean-ups, all of them whatever fails. */
  async end(hooks: Step[]): Promise<Error[]> {
    const errors: Error[] = [];
    const collect = (error: unknown): number => errors.push(asError(error));
    for (const step of hooks) await this.run('The after hook', step).catch(collect);
    for (let step = this.#cleanups.pop(); step; step = this.#cleanups.pop()) {
      await this.run('A deferred clean-up', step).catch(collect);
    }
    return errors;
  }
}

/** uvu's formatter crashes, and so passes the suite, when what was thrown is not an Error. */
function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(typeof thrown === 'string' ? thrown : inspect(thrown));
}

function inCi(): boolean {
  return !['', '0', 'false'].includes(process.env.CI ?? '');
}
