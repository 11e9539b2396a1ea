import type {
  Node,
  Operand,
  Pipeline,
  Template,
  TemplateCommand,
} from '../../../machines/template/syntax/tree.ts';
import { hint, quote } from '../../shared/suggest.ts';

/** What is known of a template's data before any value has arrived. */
export type Shape =
  | { readonly kind: 'any' }
  | { readonly kind: 'list'; readonly item: Shape }
  | {
      readonly kind: 'map';
      readonly fields: ReadonlyMap<string, Shape>;
      /** Begins the sentence about a key that it lacks. */
      readonly lack: string;
      readonly severity: ReferenceFault['severity'];
    };

export interface ReferenceFault {
  readonly severity: 'error' | 'warning';
  readonly message: string;
}

const ANY: Shape = { kind: 'any' };
const MOST_FAULTS = 10;

/** The references that cannot work. What cannot be followed, such as a variable, passes. */
export function referenceFaults(template: Template, root: Shape, skipConditions: boolean): ReferenceFault[] {
  const faults = new Map<string, ReferenceFault>();

  function fault(severity: ReferenceFault['severity'], message: string): Shape {
    faults.set(message, { severity, message });
    return ANY;
  }

  function field(shape: Shape, name: string): Shape {
    if (shape.kind === 'any' || faults.size >= MOST_FAULTS) return ANY;
    if (shape.kind === 'list') {
      return fault(
        'error',
        `an input of several values is a list, so it has no .${name}; use range or index`,
      );
    }
    const found = shape.fields.get(name);
    return (
      found ?? fault(shape.severity, `${shape.lack} ${quote(name)}${hint(name, [...shape.fields.keys()])}`)
    );
  }

  function operand({ term, fields }: Operand, dot: Shape): Shape {
    if (term.kind === 'dot') return fields.reduce(field, dot);
    if (term.kind === 'group') return fields.reduce(field, pipeline(term.pipeline, dot));
    return term.kind === 'variable' && term.name === '$' ? fields.reduce(field, root) : ANY;
  }

  function command({ head, args }: TemplateCommand, dot: Shape): Shape {
    const [first = ANY] = args.map((arg) => operand(arg, dot));
    if (head.term.kind !== 'function' || head.term.name !== 'index') return operand(head, dot);
    return args.slice(1).reduce((shape, { term }) => {
      if (shape.kind === 'list') return shape.item;
      return term.kind === 'constant' && typeof term.value === 'string' ? field(shape, term.value) : ANY;
    }, first);
  }

  function pipeline({ commands }: Pipeline, dot: Shape): Shape {
    const shapes = commands.map((each) => command(each, dot));
    return shapes.length === 1 ? (shapes[0] ?? ANY) : ANY;
  }

  function walk(nodes: readonly Node[], dot: Shape): void {
    for (const node of nodes) {
      if (skipConditions && (node.kind === 'if' || node.kind === 'with')) continue;
      const value = 'pipeline' in node && node.pipeline ? pipeline(node.pipeline, dot) : ANY;
      if (!('body' in node)) continue;
      const item = value.kind === 'list' ? value.item : ANY;
      walk(node.body, { if: dot, with: value, range: item }[node.kind]);
      walk(node.otherwise, dot);
    }
  }

  walk(template.body, root);
  return [...faults.values()];
}
