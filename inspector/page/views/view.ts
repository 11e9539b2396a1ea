import type { Step } from '../model/actor.ts';
import { NOW } from '../model/moments.ts';
import { route } from '../route.ts';
import { history } from '../session.ts';
import type { Child } from '../ui/dom.ts';

export interface View {
  readonly title: string;
  readonly content: Child;
  /** What the bar at the bottom steps through. Without it, every transition. */
  readonly track?: readonly Step[];
}

export function missing(kind: 'application' | 'pipeline', name: string): string {
  if (history.forgottenAt(route.at).includes(`${kind}:${name}`))
    return `This moment of ${name} is no longer kept`;
  return route.at === NOW ? `There is no ${kind} ${name}` : `There was no ${kind} ${name} at this moment`;
}
