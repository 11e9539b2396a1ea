/** What containers and processes do once they are started. */
import type { FakeWorkload } from '../../adapters/memory/runtime.ts';
import { actAsExecutor, type Contents, mountedFolders } from '../../adapters/memory/stand-in.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { Device } from './device.ts';
import { isFlaky, outputsOf } from './manifests.ts';
import type { TaskShape } from './scenario.ts';

export type Texts = Record<string, string[]>;

/** What a task makes of these inputs on each of its outputs. An executor adds `@` and the number of its run. */
export function resultOf({ name, kind }: TaskShape, inputs: Texts): string[] {
  const all = Object.values(inputs);
  if (kind === 'split') return all.flat().flatMap((text) => text.split('\n'));
  const whole = `${name}(${all
    .map((texts) => texts.join(','))
    .join(';')
    .replaceAll('\n', '+')})`;
  if (kind === 'filter' && /v[01]/.test(whole)) return [];
  return kind === 'auto' ? [`${whole}.1`, `${whole}.2`] : [whole];
}

export function chokesOn({ picky }: TaskShape, inputs: Texts): boolean {
  return (
    picky &&
    Object.values(inputs)
      .flat()
      .some((text) => text.includes('bad'))
  );
}

const textsOf = (contents: Contents): Texts =>
  Object.fromEntries(
    Object.entries(contents).map(([name, all]) => [name, all.map((bytes) => Buffer.from(bytes).toString())]),
  );

export class Workloads {
  /** The names of those that ended badly through no doing of an agent. */
  readonly unlucky = new Set<string>();
  /** What each executor was last given. */
  readonly given = new Map<FakeWorkload, Texts>();
  #runs = 0;

  animate(device: Device): void {
    device.execute = (worker, env) => this.#execute(device, worker, env);
    const onStart = async (workload: FakeWorkload) => {
      if (workload.labels['troupe.task'] === undefined) return this.#serve(device, workload);
      if (workload.spec.interactive) return;
      const exitCode = await this.#execute(device, workload, workload.spec.env);
      if (exitCode === 0) workload.exit(0);
      else this.harm(workload, exitCode);
    };
    for (const runtime of [device.engine, device.host]) runtime.onStart(onStart);
  }

  harm(workload: FakeWorkload, exitCode: number): void {
    if (workload.alive) this.unlucky.add(workload.name);
    workload.exit(exitCode);
  }

  #serve({ world }: Device, workload: FakeWorkload): void {
    const random = world.random(workload.name);
    workload.ignoresStop = random.chance(0.3);
    if (world.stormy && isFlaky(Number(workload.spec.env.VARIANT)))
      world.after(random.below(100), () => workload.exit(1));
    if (workload.spec.env.CRASHES) world.clock.setTimeout(() => workload.exit(1), random.below(5000));
    if (workload.labels['troupe.container'] === 'migrate')
      world.after(random.below(3000), () => workload.exit(0));
  }

  async #execute({ world, services, files }: Device, workload: FakeWorkload, env: Labels): Promise<number> {
    const shape = world.scenario.pipeline?.tasks.find(
      ({ name }) => name === workload.labels['troupe.task'],
    ) as TaskShape;
    const outputs = outputsOf(shape);
    const work = async (contents: Contents): Promise<Contents> => {
      const inputs = textsOf(contents);
      this.given.set(workload, inputs);
      if (shape.kind === 'server') return new Promise(() => {});
      const random = world.random(workload.name);
      await world.clock.sleep(random.below(random.pick([20, 200, 200, 3000])));
      if (chokesOn(shape, inputs)) throw new Error('bad input');
      const run = ++this.#runs;
      const made = resultOf(shape, inputs).map((text) => Buffer.from(`${text}@${run}`));
      return Object.fromEntries(outputs.map(({ name }) => [name, made]));
    };
    try {
      await actAsExecutor({
        task: { outputs, launchPolicy: shape.kind === 'custom' ? 'Custom' : 'Auto' },
        disk: files.disk,
        folders: mountedFolders(workload),
        env,
        alive: () => workload.alive,
        services,
        work,
      });
      return 0;
    } catch (error) {
      workload.log(String(error));
      return 1;
    }
  }
}
