import type { Excerpt, PipelineEntry, TaskEntry } from '../../format.ts';
import type { Actor } from '../model/actor.ts';
import { whyOfTask } from '../model/health.ts';
import { itemAt } from '../model/moments.ts';
import { remote } from '../remote.ts';
import { linkToActor, option, route, settledOption } from '../route.ts';
import { history, isPresent, isRecording } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { answered, badge, card, empty, excerptPager, filterBox, table, whyView } from '../ui/parts.ts';
import { clock, duration } from '../ui/words.ts';
import { failuresCard } from './failures.ts';
import { logCard } from './log.ts';
import { trendCard } from './trend.ts';
import { uploadCard } from './upload.ts';
import { valuesCard } from './values.ts';

const SNAPSHOTS = 12;

function snapshotRow(snapshot: Actor): Child {
  const cut = snapshot.changes.find(({ state }) => state !== 'collecting')?.at ?? snapshot.born;
  return h(
    'tr',
    { key: snapshot.key },
    h('td.wide', h('a', { href: linkToActor(snapshot) }, snapshot.label)),
    h('td', badge(snapshot.stateAt(route.at))),
    h('td.number', clock(cut).slice(0, 8)),
    h('td.number', snapshot.end && snapshot.hasEnded(route.at) && duration(cut, snapshot.end.at)),
  );
}

function snapshotsCard(task: Actor | undefined): Child {
  const isCut = ({ number, changes }: Actor): boolean =>
    number !== undefined && (itemAt(changes, route.at)?.state ?? 'collecting') !== 'collecting';
  const snapshots = [...(task?.children ?? [])]
    .filter(isCut)
    .sort((a, b) => (b.number ?? 0) - (a.number ?? 0));
  return card(
    'Snapshots',
    undefined,
    snapshots.length === 0
      ? empty('No recent snapshots', 'One is cut when every input has enough values.')
      : table(['Snapshot', 'State', '#Cut', '#Took'], snapshots.slice(0, SNAPSHOTS).map(snapshotRow)),
  );
}

/** The keys, gathers and windows that wait. A recording has those that have waited longest. */
function waitingCard(pipeline: string, task: TaskEntry, recorded: readonly string[]): Child {
  const list = (texts: readonly string[]): Child =>
    texts.length === 0
      ? empty('None match')
      : h(
          'ol.rows',
          texts.map((text) => h('li', text)),
        );
  if (!isPresent()) return card('Waiting', undefined, list(recorded));
  const question = { pipeline, task: task.name, q: settledOption('group'), skip: option('groups') };
  return card(
    'Waiting',
    filterBox('Find a key', 'group', 'groups'),
    answered(
      remote<Excerpt<string>>('waiting', question, `${task.backlog} ${recorded.join()}`),
      (excerpt) => [list(excerpt.items), excerptPager('groups', excerpt)],
    ),
  );
}

export function taskPanel(pipeline: PipelineEntry, task: TaskEntry): Child {
  const path = `${pipeline.name}/${task.name}`;
  const actor = history.find(`pipeline:${pipeline.name}/task:${task.name}`, route.at);
  const all = whyOfTask(pipeline, task);
  const waiting = all.flatMap(({ state, reason }) => (state === 'waiting' ? reason : []));
  const hasCards = pipeline.failures.some((failure) => failure.task === task.name);
  // Each failure's card has its own log.
  const why = all.flatMap((each) =>
    each.state === 'waiting' ? [] : hasCards ? { ...each, logTail: undefined } : each,
  );
  return [
    h(
      'header.heading',
      h('h2', task.name),
      h('span.muted', [task.type, task.owner && `on ${task.owner}`].filter(Boolean).join(' ')),
      actor && h('span.controls', h('a.button', { href: linkToActor(actor) }, 'Chart')),
    ),
    task.reason !== '' && why.length > 0 && card('Why', undefined, h('div.padded', whyView(why))),
    waiting.length > 0 && waitingCard(pipeline.name, task, waiting),
    task.failed > 0 && failuresCard(pipeline, task),
    h(
      'div.cards',
      task.takesUploads && !isRecording() && uploadCard(pipeline.name, task.name),
      !isRecording() && task.outputs?.length !== 0 && valuesCard(pipeline.name, task),
      !task.takesUploads && logCard(path),
      !isRecording() && trendCard(pipeline.name, task),
      task.slots.length > 0 && snapshotsCard(actor),
    ),
  ];
}
