import { type ByteString, decode } from './bytes.ts';
import { TemplateError, TemplateFault } from './errors.ts';
import { show } from './format.ts';
import { type Builtin, FUNCTIONS, NO_VALUE, type Surroundings } from './functions.ts';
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
  Byte,
  Dict,
  describe,
  integerOf,
  isTrue,
  List,
  Struct,
  type TemplateValue,
  valueOf,
} from './values.ts';

interface Variable {
  readonly name: string;
  value: TemplateValue;
}

type Jump = 'break' | 'continue' | undefined;

export function evaluate(template: Template, data: unknown, around: Surroundings): Promise<ByteString> {
  return new Evaluator(template, around).run(data);
}

function sizeOf(value: TemplateValue): number {
  return typeof value === 'string' || (value instanceof List && value.holdsBytes) ? value.length : 0;
}

function* turns(
  value: TemplateValue,
  variables: number,
): Generator<readonly [key: TemplateValue, item: TemplateValue]> {
  const count = integerOf(value);
  if (value instanceof List) {
    for (let index = 0; index < value.length; index++) yield [BigInt(index), value.at(index)];
  } else if (value instanceof Dict) {
    for (const key of value.keys) yield [key, value.get(key)];
  } else if (count !== undefined) {
    if (variables > 1) throw new TemplateFault('a range over a number takes one variable');
    for (let turn = 0n; turn < count; turn++)
      yield [undefined, value instanceof Byte ? new Byte(turn) : turn];
  } else if (value !== undefined) throw new TemplateFault(`cannot range over ${describe(value)}`);
}

class Evaluator {
  private out = '';
  private variables: Variable[] = [];
  private steps = 0;
  private depth = 0;
  /** The place that a fault is reported at. */
  private at = 0;

  constructor(
    private readonly template: Template,
    private readonly around: Surroundings,
  ) {}

  async run(data: unknown): Promise<ByteString> {
    try {
      await this.enter(this.template.body, valueOf(data) ?? undefined);
      return this.out;
    } catch (error) {
      throw error instanceof TemplateFault
        ? new TemplateError(error.message, this.template.source, this.at)
        : error;
    }
  }

  private async enter(body: readonly Node[], dot: TemplateValue): Promise<void> {
    if (this.depth++ > LIMITS.depth)
      throw new TemplateFault(`template calls exceed the depth limit of ${LIMITS.depth}`);
    const outer = this.variables;
    this.variables = [{ name: '$', value: dot }];
    await this.list(body, dot);
    this.variables = outer;
    this.depth--;
  }

  private async list(nodes: readonly Node[], dot: TemplateValue): Promise<Jump> {
    for (const node of nodes) {
      const jump = await this.node(node, dot);
      if (jump) return jump;
    }
    return undefined;
  }

  private async node(node: Node, dot: TemplateValue): Promise<Jump> {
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
        this.write(node.text);
        return undefined;
      case 'action': {
        const value = await this.pipeline(node.pipeline, dot);
        if (node.pipeline.variables.length === 0) this.write(show(value ?? NO_VALUE));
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

  private async control(node: Control, dot: TemplateValue): Promise<Jump> {
    const known = this.variables.length;
    const value = await this.pipeline(node.pipeline, dot);
    let jump: Jump;
    if (node.kind === 'range') jump = await this.range(node, value, dot);
    else if (isTrue(value)) jump = await this.list(node.body, node.kind === 'with' ? value : dot);
    else jump = await this.list(node.otherwise, dot);
    this.variables.length = known;
    return jump;
  }

  private async range(
    { pipeline, body, otherwise }: Control,
    value: TemplateValue,
    dot: TemplateValue,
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

  private async pipeline(pipeline: Pipeline, dot: TemplateValue): Promise<TemplateValue> {
    let piped: TemplateValue[] = [];
    for (const command of pipeline.commands) piped = [(await this.command(command, piped, dot)) ?? undefined];
    const [value] = piped;
    this.at = pipeline.at;
    for (const name of pipeline.variables) {
      if (pipeline.assigns) this.variable(name).value = value;
      else this.variables.push({ name, value });
    }
    return value;
  }

  private async command(
    { head, args }: TemplateCommand,
    piped: readonly TemplateValue[],
    dot: TemplateValue,
  ): Promise<TemplateValue> {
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

  private async operand(operand: Operand, dot: TemplateValue): Promise<TemplateValue> {
    const { term, fields } = operand;
    this.step(operand, 1 + fields.length);
    let value = dot;
    if (term.kind === 'constant') value = term.value;
    else if (term.kind === 'variable') value = this.variable(term.name).value;
    else if (term.kind === 'group') value = await this.pipeline(term.pipeline, dot);
    else if (term.kind === 'function')
      value = await this.call(term.name, { head: operand, args: [] }, [], dot);
    this.at = operand.at;
    for (const [index, field] of fields.entries()) {
      if (value === undefined) break;
      if (!(value instanceof Dict || value instanceof Struct)) {
        const owner = index === 0 ? 'this' : `.${decode(fields.slice(0, index).join('.'))}`;
        const hint = value instanceof List ? '; use range or index' : '';
        throw new TemplateFault(`${owner} is ${describe(value)}, so it has no field ${decode(field)}${hint}`);
      }
      value = value.get(field);
    }
    return value;
  }

  private async call(
    name: string,
    { head, args }: TemplateCommand,
    piped: readonly TemplateValue[],
    dot: TemplateValue,
  ): Promise<TemplateValue> {
    const builtin = FUNCTIONS.get(name) as Builtin;
    const { least, most, stopsAt } = builtin;
    const count = args.length + piped.length;
    if (count < least || count > most) {
      const wanted = least === most ? least : count < least ? `at least ${least}` : `at most ${most}`;
      throw new TemplateFault(`${name} has the wrong number of arguments: it takes ${wanted}, not ${count}`);
    }
    const values: TemplateValue[] = [];
    for (const arg of args) {
      const value = await this.operand(arg, dot);
      if (stopsAt !== undefined && isTrue(value) === stopsAt) return value;
      values.push(value);
    }
    values.push(...piped);
    this.step(head, values.reduce<number>((sum, value) => sum + sizeOf(value), 0) / LIMITS.bytesPerStep);
    this.step(head, builtin.cost?.(values) ?? 0);
    const result = await builtin.call(values, this.around);
    checkSize(sizeOf(result));
    this.step(head, 1 + sizeOf(result) / LIMITS.bytesPerStep);
    return result;
  }

  private variable(name: string): Variable {
    const variable = this.variables.findLast((candidate) => candidate.name === name);
    if (!variable) throw new TemplateFault(`the variable ${name} is not declared`);
    return variable;
  }

  private write(text: ByteString): void {
    checkSize(this.out.length + text.length);
    this.out += text;
  }

  private step({ at }: Positioned, cost = 1): void {
    this.at = at;
    this.steps += cost;
    if (this.steps > LIMITS.steps)
      throw new TemplateFault(`rendering exceeds the limit of ${LIMITS.steps} steps`);
  }
}
