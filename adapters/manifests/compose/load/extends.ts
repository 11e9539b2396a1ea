/** Lays each service over the one that it extends. */
import { dirname } from 'node:path';
import { hint } from '../../../shared/suggest.ts';
import type { ComposeDocument, DocumentReader } from './documents.ts';
import {
  fieldsOf,
  type FileScope,
  type Item,
  isText,
  itemAt,
  mapFields,
  refuse,
  shown,
  textOf,
  withFields,
} from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { merge, resetsOf, without } from './merge.ts';
import { namedFile } from './named-file.ts';
import { service } from './service.ts';
import { expand } from './shape.ts';

const DEPTH_LIMIT = 64;

/** The services of one file or document. */
interface Family {
  readonly documents: readonly ComposeDocument[];
  readonly expanded: boolean;
  readonly resolved: Map<string, Item | 'resolving'>;
}

/** `document` is in its long forms. */
export function withExtended(
  document: ComposeDocument,
  reader: DocumentReader,
  loading: ProjectLoading,
): Item {
  const files = new Map<string, Family>();

  function familyIn(file: Item): Family {
    const path = namedFile(file, loading);
    const scope: FileScope = { ...file.at.scope, folder: dirname(path) };
    const family = files.get(path) ?? {
      documents: reader.read(path, scope),
      expanded: false,
      resolved: new Map(),
    };
    files.set(path, family);
    return family;
  }

  /** Of another file, only the services that are extended need be valid. */
  function written({ documents, expanded }: Family, name: string): Item | undefined {
    return documents.reduce<Item | undefined>((base, each) => {
      loading.spend(each.root.at, 1);
      const [own, resets] = [itemAt(each.root, 'services', name), resetsOf(each.resets, 'services', name)];
      const left = base && resets !== 'all' ? without(base, resets) : undefined;
      return own ? merge(service, left, expanded ? own : expand(service, own, loading), loading) : left;
    }, undefined);
  }

  function resolve(family: Family, name: string, asker: Item, depth: number): Item {
    const known = family.resolved.get(name);
    if (known === 'resolving') return refuse(asker.at, 'services extend each other in a circle');
    if (known) return known;
    if (depth > DEPTH_LIMIT) refuse(asker.at, `services extend each other deeper than ${DEPTH_LIMIT} levels`);
    let own = written(family, name);
    if (!own) {
      const names = family.documents.flatMap(({ root }) => [...fieldsOf(root, 'services').keys()]);
      return refuse(
        asker.at,
        `the file has no service ${shown(asker.at, name)} to extend${hint(name, names)}`,
      );
    }
    const link = itemAt(own, 'extends');
    if (link) {
      const [file, baseName = link] = [itemAt(link, 'file'), itemAt(link, 'service')];
      if (!isText(baseName) || (file && !isText(file)))
        refuse(link.at, 'this must be the name of a service, or a map of "service" and "file"');
      family.resolved.set(name, 'resolving');
      const base = resolve(file ? familyIn(file) : family, textOf(baseName), baseName, depth + 1);
      const left = family.documents.reduce(
        (rest, each) => without(rest, resetsOf(each.resets, 'services', name)),
        base,
      );
      own = withFields(
        { at: own.at, value: merge(service, left, own, loading).value },
        { extends: undefined },
      );
    }
    family.resolved.set(name, own);
    return own;
  }

  const services = itemAt(document.root, 'services');
  if (!services || fieldsOf(services).size === 0) return document.root;
  const family: Family = { documents: [document], expanded: true, resolved: new Map() };
  return withFields(document.root, {
    services: mapFields(services, (own, name) => resolve(family, name, own, 0)),
  });
}
