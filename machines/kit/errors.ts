/** The outside could not be reached or did not answer: no news, and never the work's own fault. */
export class Unavailable extends Error {
  override readonly name = 'Unavailable';
  /** When the outage began, in ISO 8601, if anyone has kept track. */
  declare since?: string;
}

/** An outage that says how long to wait. One that may be the work's own fault fails it after `mostTimes` in a row. */
export class Postponed extends Unavailable {
  readonly waitMs: number;
  readonly mostTimes: number | undefined;

  constructor(message: string, waitMs: number, mostTimes?: number) {
    super(message);
    this.waitMs = waitMs;
    this.mostTimes = mostTimes;
  }
}

/** A call passed its deadline. It may yet take effect. */
export class Overdue extends Unavailable {
  constructor(message = 'no answer came in time') {
    super(message);
  }
}

/** A write failed for want of room. */
export class DiskFull extends Unavailable {}

/** The outside answered and said no. The message gives the cause in words for the user. */
export class Refused extends Error {
  override readonly name: string = 'Refused';
}

/** A refusal that the same input would meet at each try, so no retry is made. */
export class Hopeless extends Refused {}

/** The user named something that does not exist. */
export class NotFound extends Refused {
  override readonly name = 'NotFound';
}

/** Another agent has taken the task over, so nothing more of ours may be written. */
export class Fenced extends Error {
  override readonly name = 'Fenced';
}

/** A stored payload is missing or no longer matches its checksum. */
export class Corrupt extends Refused {
  override readonly name = 'Corrupt';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
