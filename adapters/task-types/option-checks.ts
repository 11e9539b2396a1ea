import type { OptionCheck } from '../../actors/ports/task-types.ts';

export function oneOf(...choices: string[]): OptionCheck {
  return (value) => (choices.includes(value) ? undefined : `must be ${choices.join(' or ')}`);
}
