/** Gives a service the variables and labels that it names, or takes from files. */
import {
  fieldsOf,
  type Item,
  itemAt,
  listOf,
  mapFields,
  refuse,
  shown,
  textOf,
  type VariableLookup,
  withFields,
} from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { readEnvFile } from './variables.ts';

export function withEnvironment(service: Item, variable: VariableLookup, loading: ProjectLoading): Item {
  const lookedUp = ({ at }: Item, name: string, lookup: VariableLookup): Item => {
    const value = lookup(name) ?? null;
    loading.spend(at, 1, value?.length);
    return { at, value };
  };
  const [written, build] = [itemAt(service, 'environment'), itemAt(service, 'build')];
  const own =
    written &&
    mapFields(written, (field, name) => {
      // Only the list form sees an included project's own .env.
      const lookup = typeof field.at.key === 'number' ? field.at.scope.variable : variable;
      return field.value === null ? lookedUp(field, name, lookup) : field;
    });
  const known: VariableLookup = (name) => variable(name) ?? textIn(fieldsOf(own), name);

  const args = itemAt(build, 'args');
  const filled =
    args &&
    mapFields(args, (field, name) => (field.value === null ? lookedUp(field, name, variable) : field));
  const given = filled && mapFields(filled, (field) => (field.value === null ? undefined : field));
  return withFields(service, {
    env_file: undefined,
    environment: overFiles(own, itemAt(service, 'env_file'), known, loading),
    labels: overFiles(itemAt(service, 'labels'), itemAt(service, 'label_file'), () => undefined, loading),
    build: build && withFields(build, { args: fieldsOf(given).size > 0 ? given : undefined }),
  });
}

function textIn(fields: ReadonlyMap<string, Item>, name: string): string | undefined {
  const value = fields.get(name)?.value;
  return typeof value === 'string' ? value : undefined;
}

function overFiles(
  own: Item | undefined,
  files: Item | undefined,
  lookup: VariableLookup,
  loading: ProjectLoading,
): Item | undefined {
  if (!files) return own;
  const values = new Map<string, Item>();
  const earlier: VariableLookup = (name) => textIn(values, name);
  for (const entry of listOf(files)) {
    const [named = entry, format] = [itemAt(entry, 'path'), itemAt(entry, 'format')];
    const [{ at }, path] = [named, textOf(named)];
    const text = loading.text(path);
    if (text === undefined) {
      if (itemAt(entry, 'required')?.value === false) continue;
      refuse(at, `there is no file ${shown(at, path)}`);
    }
    if (format && format.value !== 'raw') refuse(format.at, 'the only format is "raw"');
    const read = readEnvFile(loading, path, text, lookup, { raw: format !== undefined, earlier });
    for (const [name, value] of read) values.set(name, { at, value });
  }
  for (const [name, field] of fieldsOf(own)) values.set(name, field);
  return values.size > 0 ? { at: (own ?? files).at, value: values } : undefined;
}
