/**
 * A decision as an ordered table. The first row that holds gives the action and the reason, so the chart acts on
 * it, its drawing shows it, and `why` prints it, from this one text.
 */
export interface Row<Facts, Action extends string> {
  /** The condition, in words. */
  readonly when: string;
  readonly holds: (facts: Facts) => boolean;
  readonly action: Action;
  /** For users. Each `{name}` is filled in from the table's `blanks`. */
  readonly reason: string;
}

export interface Table<Facts, Action extends string> {
  /** One word, by which the chart's guards name the table. */
  readonly name: string;
  readonly question: string;
  readonly rows: readonly Row<Facts, Action>[];
  /** For when no row holds. */
  readonly otherwise: Pick<Row<Facts, Action>, 'action' | 'reason'>;
  readonly blanks?: Readonly<Record<string, (facts: Facts) => string | number | undefined>>;
}

export interface Decision<Action extends string> {
  readonly action: Action;
  readonly reason: string;
}

/** Several guards ask one table about the same context, which never changes in place. */
const lastAsked = new WeakMap<object, { readonly facts: unknown; readonly row: Decision<string> }>();

function rowFor<Facts, Action extends string>(table: Table<Facts, Action>, facts: Facts): Decision<Action> {
  const last = lastAsked.get(table);
  if (last?.facts === facts) return last?.row as Decision<Action>;
  const row = table.rows.find(({ holds }) => holds(facts)) ?? table.otherwise;
  lastAsked.set(table, { facts, row });
  return row;
}

export function decide<Facts, Action extends string>(
  table: Table<Facts, Action>,
  facts: Facts,
): Decision<Action> {
  const { action, reason } = rowFor(table, facts);
  return {
    action,
    reason: reason.replace(/\{(\w+)\}/g, (_, name: string) => `${table.blanks?.[name]?.(facts)}`),
  };
}

export interface Consulting<Facts> {
  (scope: { readonly context: Facts }): boolean;
  readonly table: Table<Facts, string>;
  readonly action: string;
}

/** A guard that holds when the table gives this action. */
export function decides<Facts, Action extends string>(
  table: Table<Facts, Action>,
  action: NoInfer<Action>,
): Consulting<Facts> {
  const holds = ({ context }: { readonly context: Facts }): boolean =>
    rowFor(table, context).action === action;
  return Object.assign(holds, { table, action });
}
