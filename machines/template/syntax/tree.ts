import type { ByteString } from '../bytes.ts';
import type { TemplateValue } from '../values.ts';

export interface Template {
  readonly source: string;
  readonly body: readonly Node[];
  /** What `define` and `block` named. */
  readonly named: ReadonlyMap<ByteString, readonly Node[]>;
}

/** An offset into the source. */
export interface Positioned {
  readonly at: number;
}

export interface Control extends Positioned {
  readonly kind: 'if' | 'with' | 'range';
  readonly pipeline: Pipeline;
  readonly body: readonly Node[];
  readonly otherwise: readonly Node[];
}

export type Node =
  | Control
  | (Positioned & { readonly kind: 'text'; readonly text: ByteString })
  | (Positioned & { readonly kind: 'action'; readonly pipeline: Pipeline })
  | (Positioned & { readonly kind: 'template'; readonly name: ByteString; readonly pipeline?: Pipeline })
  | (Positioned & { readonly kind: 'break' | 'continue' });

export interface Pipeline extends Positioned {
  readonly variables: readonly string[];
  /** `=` rather than `:=`. */
  readonly assigns: boolean;
  readonly commands: readonly TemplateCommand[];
}

export interface TemplateCommand {
  readonly head: Operand;
  readonly args: readonly Operand[];
}

export type Term =
  | { readonly kind: 'constant'; readonly value: TemplateValue }
  | { readonly kind: 'dot' }
  | { readonly kind: 'variable' | 'function'; readonly name: string }
  | { readonly kind: 'group'; readonly pipeline: Pipeline };

/** A term and the chain of fields after it. `.a.b` is the dot with two fields. */
export interface Operand extends Positioned {
  readonly term: Term;
  readonly fields: readonly ByteString[];
}
