import { type ByteString, decode, encode } from '../bytes.ts';
import { TemplateError, TemplateFault } from '../errors.ts';
import { FUNCTIONS } from '../functions.ts';
import { LIMITS } from '../limits.ts';
import { SECRET_FORM } from '../secrets.ts';
import type { TemplateValue } from '../values.ts';
import { lex, type Token } from './lexer.ts';
import { parseCharacter, parseNumber, parseString } from './literals.ts';
import type {
  Control,
  Node,
  Operand,
  Pipeline,
  Positioned,
  Template,
  TemplateCommand,
  Term,
} from './tree.ts';

const CONSTANTS = new Map<string, TemplateValue>([
  ['true', true],
  ['false', false],
  ['nil', null],
]);
const KEYWORDS = new Set('block break continue define else end if range template with'.split(' '));

export function parseTemplate(source: string): Template {
  if (source.length > LIMITS.length) {
    throw new TemplateError(`the template exceeds the limit of ${LIMITS.length} characters`, source, 0);
  }
  return new Parser(source).template();
}

function isBlank(body: readonly Node[]): boolean {
  return body.every((node) => node.kind === 'text' && decode(node.text).trim() === '');
}

class Parser {
  private readonly tokens: readonly Token[];
  private readonly named = new Map<ByteString, readonly Node[]>();
  /** A blank definition is a placeholder, which another may replace. */
  private readonly filled = new Set<ByteString>();
  private position = 0;
  private depth = 0;
  private loops = 0;
  private variables = ['$'];

  constructor(private readonly source: string) {
    this.tokens = lex(source);
  }

  template(): Template {
    const body: Node[] = [];
    while (this.peek().kind !== 'eof') {
      const start = this.peek();
      if (this.opens('define')) {
        const name = this.name();
        this.close();
        this.define(name, 'define', start);
      } else body.push(this.node());
    }
    return { source: this.source, body, named: this.named };
  }

  private node(): Node {
    const start = this.next();
    const { at } = start;
    if (start.kind === 'text') return { kind: 'text', text: encode(start.text), at };
    const word = this.skipSpace().text;
    if (!KEYWORDS.has(word)) return { kind: 'action', pipeline: this.action(), at };
    this.next();
    switch (word) {
      case 'if':
      case 'with':
      case 'range':
        return this.control(word, start);
      case 'break':
      case 'continue':
        if (this.loops === 0) this.fail(`{{${word}}} is outside any {{range}}`, start);
        this.close();
        return { kind: word, at };
      case 'template': {
        const name = this.name();
        if (this.skipSpace().kind !== 'close') return { kind: 'template', name, pipeline: this.action(), at };
        this.close();
        return { kind: 'template', name, at };
      }
      case 'block': {
        const name = this.name();
        const pipeline = this.action();
        this.define(name, word, start);
        return { kind: 'template', name, pipeline, at };
      }
      default:
        return this.fail(`unexpected {{${word}}}`, start);
    }
  }

  private control(kind: Control['kind'], start: Positioned): Control {
    return this.nested(start, () => {
      const known = this.variables.length;
      const pipeline = this.action(kind === 'range' ? 2 : 1);
      if (kind === 'range') this.loops++;
      const body = this.list(kind, start);
      if (kind === 'range') this.loops--;
      let otherwise: Node[] = [];
      if (this.opens('else')) {
        const chained = kind !== 'range' && this.skipSpace().text === kind;
        if (!chained) this.close();
        otherwise = chained ? [this.control(kind, this.next())] : this.listToEnd(kind, start);
      } else this.end();
      this.variables.length = known;
      return { kind, pipeline, body, otherwise, at: start.at };
    });
  }

  /** Reads up to the next `{{end}}` or `{{else}}` of this level. */
  private list(owner: string, start: Positioned): Node[] {
    const nodes: Node[] = [];
    for (;;) {
      const before = this.position;
      if (this.opens('end') || this.opens('else')) {
        this.position = before;
        return nodes;
      }
      if (this.peek().kind === 'eof') this.fail(`this {{${owner}}} has no {{end}}`, start);
      nodes.push(this.node());
    }
  }

  private listToEnd(owner: string, start: Positioned): Node[] {
    const nodes = this.list(owner, start);
    this.end();
    return nodes;
  }

  private end(): void {
    if (!this.opens('end')) this.fail('unexpected {{else}}', this.peek());
    this.close();
  }

  private define(name: ByteString, owner: string, start: Positioned): void {
    const { variables, loops } = this;
    this.variables = ['$'];
    this.loops = 0;
    const body = this.nested(start, () => this.listToEnd(owner, start));
    this.variables = variables;
    this.loops = loops;
    if (!this.filled.has(name)) this.named.set(name, body);
    if (isBlank(body)) return;
    if (this.filled.has(name)) this.fail(`the template "${decode(name)}" is defined twice`, start);
    this.filled.add(name);
  }

  private name(): ByteString {
    const token = this.skipSpace();
    if (token.kind !== 'string') this.fail("expected a template's name in quotes", token);
    return this.literal(this.next(), parseString);
  }

  private action(mostVariables = 1): Pipeline {
    const pipeline = this.pipeline(mostVariables);
    this.close();
    return pipeline;
  }

  private pipeline(mostVariables: number): Pipeline {
    const start = this.skipSpace();
    const variables: string[] = [];
    let mark = ',';
    while (mark === ',' && this.skipSpace().kind === 'variable') {
      const before = this.position;
      const variable = this.next();
      if (![':=', '=', ','].includes(this.skipSpace().text)) {
        this.position = before;
        break;
      }
      mark = this.next().text;
      variables.push(variable.text);
      if (mark !== '=' || !this.variables.includes(variable.text)) this.variables.push(variable.text);
      if (this.variables.length > LIMITS.variables) {
        this.fail(`the variables in scope exceed the limit of ${LIMITS.variables}`, variable);
      }
      if (mark !== ',') break;
      if (variables.length === mostVariables) this.fail('too many variables are declared here', variable);
      if (this.skipSpace().kind !== 'variable') this.unexpected();
    }
    const commands: TemplateCommand[] = [];
    while (!this.atEnd()) commands.push(this.command(commands.length > 0));
    if (commands.length === 0) this.fail('a value is missing here', this.peek());
    return { variables, assigns: mark === '=', commands, at: start.at };
  }

  private command(isPiped: boolean): TemplateCommand {
    const head = this.operand();
    if (isPiped && head.fields.length === 0 && ['constant', 'dot'].includes(head.term.kind)) {
      this.fail('a function must follow |', head);
    }
    const args: Operand[] = [];
    for (;;) {
      const spaced = this.peek().kind === 'space';
      if (this.atEnd() || this.accept('|')) return { head, args };
      if (!spaced) this.unexpected();
      args.push(this.operand());
    }
  }

  private operand(): Operand {
    const start = this.peek();
    const term: Term = start.kind === 'field' ? { kind: 'dot' } : this.term();
    if (this.peek().kind === 'field' && (term.kind === 'constant' || start.kind === 'dot')) this.unexpected();
    const fields: ByteString[] = [];
    while (this.peek().kind === 'field') fields.push(encode(this.next().text.slice(1)));
    return { term, fields, at: start.at };
  }

  private term(): Term {
    const token = this.next();
    const { kind, text } = token;
    if (kind === 'dot') return { kind };
    if (kind === 'string') return { kind: 'constant', value: this.literal(token, parseString) };
    if (kind === 'character') return { kind: 'constant', value: this.literal(token, parseCharacter) };
    if (kind === 'number') return { kind: 'constant', value: this.literal(token, parseNumber) };
    if (kind === 'variable') {
      if (!this.variables.includes(text)) this.fail(`the variable ${text} is not declared`, token);
      return { kind, name: text };
    }
    if (kind === 'word' && !KEYWORDS.has(text)) {
      if (CONSTANTS.has(text)) return { kind: 'constant', value: CONSTANTS.get(text) };
      // A name that came from a value would let its sender pick any secret.
      if (text === 'secret' && this.tokens[this.position + 1]?.kind !== 'string')
        this.fail(SECRET_FORM, token);
      if (FUNCTIONS.has(text)) return { kind: 'function', name: text };
      this.fail(`there is no function ${text}; the functions are ${[...FUNCTIONS.keys()].join(', ')}`, token);
    }
    if (text !== '(') this.unexpected(token);
    const pipeline = this.nested(token, () => this.pipeline(1));
    if (!this.accept(')')) this.fail('this ( is never closed', token);
    return { kind: 'group', pipeline };
  }

  private literal<T>(token: Token, parse: (text: string) => T): T {
    try {
      return parse(token.text);
    } catch (error) {
      if (error instanceof TemplateFault) this.fail(error.message, token);
      throw error;
    }
  }

  private nested<T>(start: Positioned, parse: () => T): T {
    if (++this.depth > LIMITS.depth) this.fail(`nesting exceeds the limit of ${LIMITS.depth}`, start);
    const parsed = parse();
    this.depth--;
    return parsed;
  }

  /** Consumes `{{keyword` if that comes next. */
  private opens(keyword: string): boolean {
    const before = this.position;
    if (this.next().kind === 'open' && this.accept(keyword)) return true;
    this.position = before;
    return false;
  }

  private accept(text: string): boolean {
    if (this.skipSpace().text !== text) return false;
    this.next();
    return true;
  }

  private atEnd(): boolean {
    const { kind, text } = this.skipSpace();
    return kind === 'close' || text === ')';
  }

  private close(): void {
    if (this.skipSpace().kind !== 'close') this.unexpected();
    this.next();
  }

  private skipSpace(): Token {
    while (this.peek().kind === 'space') this.position++;
    return this.peek();
  }

  private peek(): Token {
    return this.tokens[this.position] ?? { kind: 'eof', text: '', at: this.source.length };
  }

  private next(): Token {
    const token = this.peek();
    this.position++;
    return token;
  }

  private unexpected(token = this.peek()): never {
    this.fail(`unexpected ${token.text.trim()}`, token);
  }

  private fail(reason: string, { at }: Positioned): never {
    throw new TemplateError(reason, this.source, at);
  }
}
