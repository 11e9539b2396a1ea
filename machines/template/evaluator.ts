import { decode } from './bytes.ts';
import { TemplateError, TemplateFault } from './errors.ts';
import { type Builtin, FUNCTIONS, NO_VALUE, type TemplateHost } from './functions.ts';
import { checkSize, LIMITS } from './limits.ts';
import type {
  Control,
  Node,
  Operand,
  Pipeline,
  Positioned,
  Template,
  TemplateCommand,
} from './syntax/tree.ts';
import {
  ESCAPERS,
  entryOf,
  type MaybeTraced,
  type Piece,
  PRINTERS,
  piecesOf,
  tracedResult,
  untraced,
} from './tracing.ts';
import {
  Byte,
  Dict,
  describe,
  integerOf,
  isNil,
  isTrue,
  List,
  Struct,
  type TemplateValue,
  valueOf,
} from './values.ts';

interface Variable {
  readonly name: string;
  value: MaybeTraced;
  readonly absence: Absence | undefined;
}

/** A key that a map lacked. */
interface Absence {
  readonly owner: Dict;
  readonly path: readonly string[];
}

type Jump = 'break' | 'continue' | undefined;

export function evaluate(template: Template, data: unknown, host: TemplateHost): Promise<Piece[]> {
  return new Evaluator(template, host).run(data);
}

function sizeOf(value: TemplateValue): number {
  return typeof value === 'string' || (value instanceof List && value.holdsBytes) ? value.length : 0;
}

function* turns(
  value: TemplateValue,
  variables: number,
): Generator<readonly [key: TemplateValue, item: MaybeTraced]> {
  const count = integerOf(value);
  if (value instanceof List) {
    for (let index = 0; index < value.length; index++) yield [BigInt(index), value.at(index)];
  } else if (value instanceof Dict) {
    for (const key of value.keys) yield [key, entryOf(value, key, value.get(key))];
  } else if (count !== undefined) {
    if (variables > 1) throw new TemplateFault('a range over a number takes one variable');
    for (let turn = 0n; turn < count; turn++)
      yield [undefined, value instanceof Byte ? new Byte(turn) : turn];
  } else if (value !== undefined) throw new TemplateFault(`cannot range over ${describe(value)}`);
}

const WHY_ABSENT = new Map([
  ['name', 'the value has no name, or the inputs differ in theirs'],
  ['window', 'the value comes from no window'],
]);

function describeAbsence(absence: Absence | undefined): string {
  if (absence === undefined) return 'there is no value to print';
  const { owner, path } = absence;
  const key = decode(path.at(-1) ?? '');
  const others =
    owner.keys.length === 0
      ? 'there is none'
      : `there ${owner.keys.length === 1 ? 'is' : 'are'} only ${decode(owner.keys.slice(0, 32).join(', '))}`;
  if (path.at(-2) === 'keys') return `the key "${key}" is missing; ${others}`;
  return `.${decode(path.join('.'))} is missing; ${WHY_ABSENT.get(key) ?? others}`;
}

class Evaluator {
  private readonly out: Piece[] = [];
  private size = 0;
  /** Why the newest missing value is missing. */
  private absence: Absence | undefined;
  private variables: Variable[] = [];
  private steps = 0;
  private depth = 0;
  /** The place that a fault is reported at. */
  private at = 0;

  constructor(
    private readonly template: Template,
    private readonly host: TemplateHost,
  ) {}

  async run(data: unknown): Promise<Piece[]> {
    try {
      await this.enter(this.template.body, valueOf(data) ?? undefined);
      return this.out;
    } catch (error) {
      throw error instanceof TemplateFault
        ? new TemplateError(error.message, this.template.source, this.at)
        : error;
    }
  }

  private async enter(body: readonly Node[], dot: MaybeTraced): Promise<void> {
    if (this.depth++ > LIMITS.depth)
      throw new TemplateFault(`template calls exceed the depth limit of ${LIMITS.depth}`);
    const outer = this.variables;
    this.variables = [{ name: '$', value: dot, absence: this.absence }];
    await this.list(body, dot);
    this.variables = outer;
    this.depth--;
  }

  private async list(nodes: readonly Node[], dot: MaybeTraced): Promise<Jump> {
    for (const node of nodes) {
      const jump = await this.node(node, dot);
      if (jump) return jump;
    }
    return undefined;
  }

  private async node(node: Node, dot: MaybeTraced): Promise<Jump> {
    this.step(node);
    switch (node.kind) {
      case 'break':
      case 'continue':
        return node.kind;
      case 'if':
      case 'with':
      case 'range':
        return this.control(node, dot);
      case 'text':
        this.write({ text: node.text, origin: 'written' });
        return undefined;
      case 'action': {
        const value = await this.pipeline(node.pipeline, dot);
        if (node.pipeline.variables.length > 0) return undefined;
        this.checkPrintable(value);
        for (const piece of piecesOf(value ?? NO_VALUE)) this.write(piece);
        return undefined;
      }
      case 'template': {
        const body = this.template.named.get(node.name);
        if (!body) throw new TemplateFault(`the template "${decode(node.name)}" is not defined`);
        // Awaited even without a pipeline, so that deep calls never share one stack.
        await this.enter(
          body,
          await (node.pipeline ? this.pipeline(node.pipeline, dot) : Promise.resolve(undefined)),
        );
        return undefined;
      }
    }
  }

  private async control(node: Control, dot: MaybeTraced): Promise<Jump> {
    const known = this.variables.length;
    const value = await this.pipeline(node.pipeline, dot);
    let jump: Jump;
    if (node.kind === 'range') jump = await this.range(node, untraced(value), dot);
    else if (isTrue(untraced(value))) jump = await this.list(node.body, node.kind === 'with' ? value : dot);
    else jump = await this.list(node.otherwise, dot);
    this.variables.length = known;
    return jump;
  }

  private async range(
    { pipeline, body, otherwise }: Control,
    value: TemplateValue,
    dot: MaybeTraced,
  ): Promise<Jump> {
    const known = this.variables.length;
    const names = pipeline.variables;
    let isEmpty = true;
    for (const [key, item] of turns(value, names.length)) {
      isEmpty = false;
      this.step(pipeline);
      for (const [index, name] of names.entries())
        this.variable(name).value = index === names.length - 1 ? item : key;
      const jump = await this.list(body, item);
      this.variables.length = known;
      if (jump === 'break') break;
    }
    // In Go a break in the else branch ends only this range, while a continue reaches the outer one.
    return isEmpty && (await this.list(otherwise, dot)) === 'continue' ? 'continue' : undefined;
  }

  private async pipeline(pipeline: Pipeline, dot: MaybeTraced): Promise<MaybeTraced> {
    let piped: MaybeTraced[] = [];
    for (const command of pipeline.commands) piped = [(await this.command(command, piped, dot)) ?? undefined];
    const [value] = piped;
    this.at = pipeline.at;
    for (const name of pipeline.variables) {
      if (pipeline.assigns) this.variable(name).value = value;
      else this.variables.push({ name, value, absence: this.absence });
    }
    return value;
  }

  private async command(
    { head, args }: TemplateCommand,
    piped: readonly MaybeTraced[],
    dot: MaybeTraced,
  ): Promise<MaybeTraced> {
    const { term, fields } = head;
    const hasArguments = args.length + piped.length > 0;
    this.at = head.at;
    if (fields.length === 0) {
      if (term.kind === 'function') return this.call(term.name, { head, args }, piped, dot);
      if (term.kind === 'constant' && term.value === null) throw new TemplateFault('nil is not a command');
    }
    const value = await this.operand(head, dot);
    // Go ignores the arguments of a field of no value.
    if (hasArguments && (fields.length === 0 || value !== undefined)) {
      throw new TemplateFault('this is not a function, so it takes no arguments');
    }
    return value;
  }

  private async operand(operand: Operand, dot: MaybeTraced): Promise<MaybeTraced> {
    const { term, fields } = operand;
    this.step(operand, 1 + fields.length);
    let value = dot;
    if (term.kind === 'constant') value = term.value;
    else if (term.kind === 'variable') {
      const variable = this.variable(term.name);
      value = variable.value;
      if (isNil(untraced(value))) this.absence = variable.absence;
    } else if (term.kind === 'group') value = await this.pipeline(term.pipeline, dot);
    else if (term.kind === 'function')
      value = await this.call(term.name, { head: operand, args: [] }, [], dot);
    this.at = operand.at;
    for (const [index, field] of fields.entries()) {
      if (value === undefined) break;
      if (!(value instanceof Dict || value instanceof Struct)) {
        const owner = index === 0 ? 'this' : `.${decode(fields.slice(0, index).join('.'))}`;
        const hint = value instanceof List ? '; use range or index' : '';
        throw new TemplateFault(
          `${owner} is ${describe(untraced(value))}, so it has no field ${decode(field)}${hint}`,
        );
      }
      const found = value.get(field);
      if (found === null)
        this.absence = value instanceof Dict ? { owner: value, path: fields.slice(0, index + 1) } : undefined;
      value = entryOf(value, field, found);
    }
    return value;
  }

  private async call(
    name: string,
    { head, args }: TemplateCommand,
    piped: readonly MaybeTraced[],
    dot: MaybeTraced,
  ): Promise<MaybeTraced> {
    const builtin = FUNCTIONS.get(name) as Builtin;
    const { least, most, stopsAt } = builtin;
    const count = args.length + piped.length;
    if (count < least || count > most) {
      const wanted = least === most ? least : count < least ? `at least ${least}` : `at most ${most}`;
      throw new TemplateFault(`${name} has the wrong number of arguments: it takes ${wanted}, not ${count}`);
    }
    const given: MaybeTraced[] = [];
    const prints = PRINTERS.includes(name) || ESCAPERS.includes(name);
    if (prints) for (const value of piped) this.checkPrintable(value);
    for (const arg of args) {
      const value = await this.operand(arg, dot);
      if (stopsAt !== undefined && isTrue(untraced(value)) === stopsAt) return value;
      if (prints) this.checkPrintable(value);
      given.push(value);
    }
    given.push(...piped);
    const values = given.map(untraced);
    this.step(head, values.reduce<number>((sum, value) => sum + sizeOf(value), 0) / LIMITS.bytesPerStep);
    this.step(head, builtin.cost?.(values) ?? 0);
    const result = await builtin.call(values, this.host);
    checkSize(sizeOf(result));
    this.step(head, 1 + sizeOf(result) / LIMITS.bytesPerStep);
    if (name === 'index' && result === null) {
      const [owner, key] = [await builtin.call(values.slice(0, -1), this.host), values.at(-1)];
      this.absence = owner instanceof Dict && typeof key === 'string' ? { owner, path: [key] } : undefined;
    }
    return tracedResult(name, given, result, (others) => builtin.call(others, this.host));
  }

  private checkPrintable(value: MaybeTraced): void {
    if (this.host.isStrict && isNil(untraced(value))) throw new TemplateFault(describeAbsence(this.absence));
  }

  private variable(name: string): Variable {
    const variable = this.variables.findLast((candidate) => candidate.name === name);
    if (!variable) throw new TemplateFault(`the variable ${name} is not declared`);
    return variable;
  }

  private write(piece: Piece): void {
    this.size += piece.text.length;
    checkSize(this.size);
    this.steps += piece.origin === 'outside' || piece.origin === 'secret' ? 1 : 0;
    this.out.push(piece);
  }

  private step({ at }: Positioned, cost = 1): void {
    this.at = at;
    this.steps += cost;
    if (this.steps > LIMITS.steps)
      throw new TemplateFault(`rendering exceeds the limit of ${LIMITS.steps} steps`);
  }
}
