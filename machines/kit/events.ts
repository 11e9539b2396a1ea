/** Something that a user would want to be told. Never holds a secret. */
export interface Notice {
  /** Dotted and stable, such as `application.crashed` or `snapshot.failed`. */
  readonly type: string;
  readonly level: 'debug' | 'info' | 'warn' | 'error';
  readonly message: string;
  readonly application?: string;
  readonly container?: string;
  readonly pipeline?: string;
  readonly task?: string;
  readonly exitCode?: number;
  /** How long a run took. */
  readonly durationMs?: number;
  readonly logTail?: readonly string[];
}

export interface AgentEvent extends Notice {
  /** ISO 8601 with milliseconds. */
  readonly time: string;
}

/** The `report` action, for enqueueing from another named action, where XState's types cannot see it. */
export function reporting(notice: Notice): never {
  return { type: 'report', params: notice } as never;
}
