import { decode } from '../../../machines/template/bytes.ts';
import { NO_SECRET_HERE } from '../../../machines/template/functions.ts';
import type {
  Node,
  Operand,
  Pipeline,
  Template,
  TemplateCommand,
} from '../../../machines/template/syntax/tree.ts';
import { ESCAPERS, PRINTERS } from '../../../machines/template/tracing.ts';
import { hint, quote } from '../../shared/suggest.ts';

/** What is known of a template's data before any value has arrived. */
export type Shape = {
  /** What from outside it is or may hold, such as "a key". */
  readonly outside?: string;
} & (
  | { readonly kind: 'any' }
  /** It may be tested, but not printed. */
  | { readonly kind: 'missing'; readonly message: string }
  | { readonly kind: 'list'; readonly item: Shape }
  | {
      readonly kind: 'map';
      readonly fields: ReadonlyMap<string, Shape>;
      /** Begins the sentence about a key that it lacks. */
      readonly lack: string;
      readonly severity: ReferenceFault['severity'];
    }
);

export interface ReferenceFault {
  readonly severity: 'error' | 'warning';
  readonly message: string;
}

export interface Allowances {
  /** The template serves many tasks, so what stands under `if` or `with` need not fit this one. */
  readonly isShared?: boolean;
  readonly hasSecrets?: boolean;
}

export interface TemplateSurvey {
  /** The references that cannot work. */
  readonly faults: ReferenceFault[];
  /** What from outside it may print. */
  readonly prints: string | undefined;
  /** All the text that it may print of its own. */
  readonly ownText: string;
}

export const ANY: Shape = { kind: 'any' };
const PAYLOAD: Shape = { kind: 'any', outside: 'a payload' };
const MOST_FAULTS = 10;
const DEEPEST_CALL = 20;
const PRINTING = [...PRINTERS, ...ESCAPERS];

function oneOf(shapes: readonly Shape[]): Shape {
  const [first = ANY] = shapes;
  return shapes.every((shape) => shape === first) ? first : madeOf(shapes);
}

function madeOf(shapes: readonly Shape[]): Shape {
  const outside = shapes.find((shape) => shape.outside)?.outside;
  return outside === undefined ? ANY : { kind: 'any', outside };
}

function itemOf(shape: Shape): Shape {
  if (shape.kind === 'list') return shape.item;
  return shape.kind === 'map' ? oneOf([...shape.fields.values()]) : madeOf([shape]);
}

export function survey(template: Template, root: Shape, allowances: Allowances): TemplateSurvey {
  const first = new Surveyor(template, allowances);
  first.enter(template.body, root);
  if (first.spill === undefined) return first.result();
  // A loop can carry it back to any earlier use of a variable that is assigned.
  const second = new Surveyor(template, allowances, { shape: first.spill, names: first.assigned });
  second.enter(template.body, root);
  return second.result();
}

class Surveyor {
  /** The variables that `=` sets, and something from outside that one of them gets. */
  readonly assigned = new Set<string>();
  spill: Shape | undefined;
  readonly #faults = new Map<string, ReferenceFault>();
  readonly #called = new Map<readonly Node[], Set<Shape | string>>();
  #variables: { readonly name: string; shape: Shape }[] = [];
  #prints: string | undefined;
  #ownText = '';
  #conditions = 0;
  #depth = 0;

  constructor(
    private readonly template: Template,
    private readonly allowances: Allowances,
    private readonly spilled?: { readonly shape: Shape; readonly names: ReadonlySet<string> },
  ) {}

  result(): TemplateSurvey {
    return { faults: [...this.#faults.values()], prints: this.#prints, ownText: this.#ownText };
  }

  enter(body: readonly Node[], dot: Shape): void {
    const seen = this.#called.get(body) ?? new Set();
    const key = dot.kind === 'map' || dot.kind === 'list' ? dot : (dot.outside ?? '');
    if (seen.has(key)) return;
    this.#called.set(body, seen.add(key));
    if (this.#depth === DEEPEST_CALL) {
      this.#prints ??= dot.outside;
      return;
    }
    const outer = this.#variables;
    this.#variables = [{ name: '$', shape: dot }];
    this.#depth++;
    this.#walk(body, dot);
    this.#depth--;
    this.#variables = outer;
  }

  #walk(nodes: readonly Node[], dot: Shape): void {
    for (const node of nodes) {
      const known = this.#variables.length;
      const isCondition = node.kind === 'if' || node.kind === 'with';
      if (isCondition) this.#conditions++;
      const value =
        'pipeline' in node && node.pipeline ? this.#pipeline(node.pipeline, dot, node.kind === 'range') : ANY;
      if (node.kind === 'text') this.#ownText += decode(node.text);
      else if (node.kind === 'template') this.enter(this.template.named.get(node.name) ?? [], value);
      else if (node.kind === 'action' && node.pipeline.variables.length === 0) {
        this.#printable(value);
        this.#prints ??= value.outside;
        this.#noteText(node.pipeline.commands.slice(0, 1).map(({ head }) => head));
      } else if ('body' in node) {
        this.#walk(node.body, { if: dot, with: value, range: itemOf(value) }[node.kind]);
        this.#walk(node.otherwise, dot);
        this.#variables.length = known;
      }
      if (isCondition) this.#conditions--;
    }
  }

  #pipeline({ commands, variables, assigns }: Pipeline, dot: Shape, isRange = false): Shape {
    const [value = ANY] = commands.reduce<Shape[]>(
      (piped, command) => [this.#command(command, piped, dot)],
      [],
    );
    for (const [index, name] of variables.entries()) {
      // The names of keys are plain words.
      const shape = index < variables.length - 1 ? ANY : isRange ? itemOf(value) : value;
      const variable = assigns ? this.#variables.findLast((each) => each.name === name) : undefined;
      if (assigns) this.assigned.add(name);
      if (variable === undefined) this.#variables.push({ name, shape });
      else if (variable.shape !== shape) {
        variable.shape = madeOf([variable.shape, shape]);
        if (variable.shape.outside) this.spill = variable.shape;
      }
    }
    return value;
  }

  #command({ head, args }: TemplateCommand, piped: readonly Shape[], dot: Shape): Shape {
    const given = [...args.map((arg) => this.#operand(arg, dot)), ...piped];
    if (head.term.kind !== 'function') return this.#operand(head, dot);
    const { name } = head.term;
    const [first = ANY] = given;
    if (name === 'secret' && !this.allowances.hasSecrets)
      this.#faults.set(NO_SECRET_HERE, {
        severity: 'error',
        message: `${NO_SECRET_HERE}; an executor takes one in env, with fromSecret`,
      });
    if (name.startsWith('readURI')) return PAYLOAD;
    if (name === 'slice') return first;
    if (name === 'and' || name === 'or') return oneOf(given);
    if (name === 'index') {
      return given.slice(1).reduce((shape, _, index) => {
        const term = args[index + 1]?.term;
        const key = term?.kind === 'constant' && shape.kind === 'map' ? term.value : undefined;
        return typeof key === 'string' ? this.#field(shape, key) : itemOf(shape);
      }, first);
    }
    if (!PRINTING.includes(name)) return ANY;
    for (const shape of given) this.#printable(shape);
    this.#noteText(args);
    return madeOf(given);
  }

  #operand({ term, fields }: Operand, dot: Shape): Shape {
    let shape = term.kind === 'dot' ? dot : ANY;
    if (term.kind === 'group') shape = this.#pipeline(term.pipeline, dot);
    else if (term.kind === 'variable' && this.spilled?.names.has(term.name)) shape = this.spilled.shape;
    else if (term.kind === 'variable')
      shape = this.#variables.findLast(({ name }) => name === term.name)?.shape ?? ANY;
    return fields.reduce((owner, name) => this.#field(owner, name), shape);
  }

  #field(shape: Shape, name: string): Shape {
    if (shape.kind === 'list') {
      this.#fault('error', `an input of several values is a list, so it has no .${name}; use range or index`);
      return ANY;
    }
    if (shape.kind !== 'map') return shape;
    const found = shape.fields.get(name);
    if (found || this.#faults.size >= MOST_FAULTS) return found ?? ANY;
    const message = `${shape.lack} ${quote(name)}${hint(name, [...shape.fields.keys()])}`;
    this.#fault(shape.severity, message);
    return { kind: 'missing', message };
  }

  /** A condition may keep it from ever being printed. */
  #printable(shape: Shape): void {
    if (shape.kind === 'missing' && this.#conditions === 0) this.#fault('error', shape.message);
  }

  #noteText(operands: readonly Operand[]): void {
    for (const { term } of operands)
      if (term.kind === 'constant' && typeof term.value === 'string') this.#ownText += decode(term.value);
  }

  #fault(severity: ReferenceFault['severity'], message: string): void {
    if (this.allowances.isShared && this.#conditions > 0) return;
    if (this.#faults.get(message)?.severity !== 'error') this.#faults.set(message, { severity, message });
  }
}
