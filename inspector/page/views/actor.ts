import type { ValueCard } from '../../format.ts';
import { controls } from '../actions.ts';
import { chartView } from '../graphs/chart.ts';
import { type Actor, AWAY, type Step } from '../model/actor.ts';
import { type Trouble, whyOfTask } from '../model/health.ts';
import { linesIn } from '../model/lines.ts';
import { indexAt, itemAt, latest, NOW } from '../model/moments.ts';
import { describeMove, stateName } from '../model/states.ts';
import { remote } from '../remote.ts';
import { goTo, linkTo, linkToActor, linkToApplication, route } from '../route.ts';
import { history } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { jsonView } from '../ui/json.ts';
import { badge, card, empty, whyView } from '../ui/parts.ts';
import { clock, duration } from '../ui/words.ts';
import { applicationLogCard } from './log.ts';
import { trail } from './trail.ts';
import { treeView } from './tree.ts';
import type { View } from './view.ts';

const EVENTS = { before: 50, after: 3 };

function stepView(step: Step, current: Step | undefined): Child {
  const { cause, targets } =
    step.state === AWAY
      ? { cause: 'the agent was restarted', targets: '' }
      : describeMove(step.actor.chart, step.move);
  return h(
    'li',
    { key: step.at },
    h(
      'button.step',
      {
        class: step.at > route.at ? 'later' : undefined,
        'aria-current': step === current,
        onclick: () => goTo(step.at),
      },
      h('span.between', h('span.cause', cause), h('time', clock(step.at))),
      targets && h('span.muted', `→ ${targets}`),
      step.error && h('span.error', step.error),
    ),
  );
}

function eventsCard(all: readonly Step[]): Child {
  const current = itemAt(all, route.at);
  const until = all[indexAt(all, route.at) + EVENTS.after]?.at ?? NOW;
  const steps = latest(all, until, EVENTS.before);
  return card(
    'Events',
    undefined,
    h(
      'ol.scrolls',
      steps.map((step) => stepView(step, current)),
    ),
  );
}

function contextCard(actor: Actor): Child {
  const step = actor.stepAt(route.at);
  const { value } = route.at === NOW ? remote<unknown>('context', { actor: actor.key }, step?.at) : {};
  if (value)
    return card(
      'Context',
      h('span.muted', actor.end ? 'at its end' : 'now'),
      h('div.scrolls', jsonView(value)),
    );
  // A sample that was taken before the next step shows just this moment.
  const next = actor.steps[indexAt(actor.steps, route.at) + 1];
  const sample = actor.samples[Math.max(0, indexAt(actor.samples, next ? next.at - 1 : NOW))];
  if (!sample || !step) return card('Context', undefined, empty('No sample was recorded'));
  const side = sample.at < step.at ? 'before' : 'after';
  const isExact = side === 'after' && sample.at < (next?.at ?? NOW);
  const when = isExact ? 'at this step' : `sampled ${duration(sample.at, step.at)} ${side}`;
  return card('Context', h('span.muted', when), h('div.scrolls', jsonView(sample.context)));
}

/** What its states do without leaving them, and the tables that its guards consult. */
function decisionsView({ chart }: Actor): Child {
  const inPlace = chart.states.flatMap((_, state) => {
    const lines = linesIn(chart, state);
    return lines.length > 0 ? [[stateName(chart, state), lines.map((line) => h('div', line))]] : [];
  });
  const table = (heads: readonly string[], rows: readonly (readonly Child[])[]): Child =>
    h(
      'table',
      h(
        'thead',
        h(
          'tr',
          heads.map((head) => h('th', head)),
        ),
      ),
      h(
        'tbody',
        rows.map((cells) =>
          h(
            'tr',
            cells.map((cell) => h('td', cell)),
          ),
        ),
      ),
    );
  return h(
    'div.decisions',
    chart.tables?.map(({ name, question, rows }) =>
      h(
        'details',
        h('summary', h('b', name), ` ${question}`),
        table(
          ['When', 'Action', 'Reason'],
          rows.map(({ when, action, reason }) => [when, action, reason]),
        ),
      ),
    ),
    inPlace.length > 0 &&
      h('details', h('summary', 'What each state does'), table(['State', 'Does'], inPlace)),
  );
}

/** Where an actor of a pipeline leads: its task in the graph, and the values that a snapshot made. */
function pipelineLinks(actor: Actor): Child {
  const [pipeline, task] = [actor.nearest('pipeline')?.label, actor.nearest('task')?.label];
  if (pipeline === undefined) return undefined;
  const isPublished = actor.number !== undefined && actor.stateAt(route.at) === 'published';
  const question = { pipeline, task: task ?? '', snapshot: String(actor.number) };
  const values = isPublished ? remote<ValueCard[]>('made', question).value : undefined;
  return h(
    'span.controls',
    values?.map(({ id, output }) =>
      h('a.button.primary', { href: linkTo('value', id) }, `Result: ${output}`),
    ),
    h('a.button', { href: linkTo('pipeline', pipeline, task ? { task } : {}) }, 'Pipeline'),
  );
}

/** For a snapshot and its runner, its last failed attempt. For any other, what `why` said of its task. */
function whyInPipeline(actor: Actor): Trouble['why'] {
  const snapshot = actor.nearest('snapshot');
  if (snapshot) {
    const { error, logTail } = latest(snapshot.steps, route.at, Infinity).find((step) => step.error) ?? {};
    return error && snapshot.stateAt(route.at) !== 'published' ? [{ reason: error, logTail }] : [];
  }
  const entry = history.entryAt(actor.nearest('pipeline')?.name ?? '', route.at);
  if (entry?.kind !== 'pipeline') return [];
  const task = entry.tasks.find(({ name }) => name === actor.nearest('task')?.label);
  return task ? whyOfTask(entry, task) : [];
}

function details(actor: Actor, lives: readonly Actor[], steps: readonly Step[]): Child {
  const entry = history.entryAt(actor.nearest('application')?.name ?? '', route.at);
  const application = entry?.kind === 'application' ? entry : undefined;
  const why = application?.why ?? whyInPipeline(actor);
  const crumbs = actor.line
    .slice(0, -1)
    .map((each) => [h('a', { href: linkToActor(each) }, each.label), h('span.muted', ' / ')]);
  return [
    h(
      'div.stage',
      h(
        'header.heading',
        h('h1', crumbs, actor.label),
        badge(actor.born > route.at ? 'not yet started' : actor.stateAt(route.at)),
        application
          ? h(
              'span.controls',
              h('a.button', { href: linkToApplication(application.name) }, 'Application'),
              controls(application.name, application.state === 'stopped'),
            )
          : pipelineLinks(actor),
      ),
      trail(lives),
      chartView(actor, route.at),
      decisionsView(actor),
    ),
    h(
      'aside.facts',
      why.length > 0 && card('Why', undefined, h('div.scrolls.padded', whyView(why))),
      eventsCard(steps),
      contextCard(actor),
      application && applicationLogCard(application),
    ),
  ];
}

export function actorView(): View {
  const actor = route.subject
    ? history.find(route.subject, route.at)
    : (history.roots.findLast(({ born, chart }) => chart.id === 'agent' && born <= route.at) ??
      history.roots[0]);
  history.pinned = actor;
  // A key names one life, and a path all of them.
  const lives = !actor ? [] : route.subject === actor.key ? [actor] : history.livesOf(actor);
  const steps = lives.flatMap((each) => each.steps);
  const missing = h(
    'div.stage',
    empty('This actor is not here', 'It never ran, or it finished too long ago. Choose one from the tree.'),
  );
  return {
    title: actor?.title ?? 'Actors',
    track: actor && steps,
    content: h('div.actors', treeView(actor), actor ? details(actor, lives, steps) : missing),
  };
}
