/** An impossible case throws, and never becomes a default. The parent restarts the actor from what is stored. */
export function invariant(holds: boolean, what: string): asserts holds {
  if (!holds) throw new Error(`broken invariant: ${what}`);
}

/** For a value that the guards on the way in have vouched for. */
export function certain<T>(value: T | undefined): T {
  invariant(value !== undefined, 'a state was entered without what it needs');
  return value;
}
