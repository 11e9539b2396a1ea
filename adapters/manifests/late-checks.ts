import type { OptionDefinition, TaskTypeDefinitions } from '../../actors/ports/task-types.ts';

/** The reader never waits. So a first reading notes what `checkLater` must judge, and a second reports the faults. */
export async function withLateChecks<T>(
  types: TaskTypeDefinitions,
  read: (types: TaskTypeDefinitions) => Promise<T>,
): Promise<T> {
  const asked: (() => Promise<string | undefined>)[] = [];

  function answering(option: OptionDefinition): OptionDefinition {
    const { checkLater } = option;
    if (checkLater === undefined) return option;
    const faults = new Map<string, string | undefined>();
    const check = (value: string): string | undefined => {
      if (faults.has(value)) return faults.get(value);
      faults.set(value, undefined);
      asked.push(async () => faults.set(value, await checkLater(value)).get(value));
      return undefined;
    };
    return { ...option, check };
  }

  const patient = new Map(
    [...types].map(([name, type]) => {
      const options = Object.entries(type.options).map(([key, option]) => [key, answering(option)] as const);
      return [name, { ...type, options: Object.fromEntries(options) }];
    }),
  );
  const first = await read(patient);
  const faults = await Promise.all(asked.map((ask) => ask()));
  return faults.some((fault) => fault !== undefined) ? read(patient) : first;
}
