import type { LinkEntry, PipelineEntry, Slot, TaskEntry } from '../../format.ts';
import { controls } from '../actions.ts';
import { type CardLink, type CardNode, cardGraph } from '../graphs/cards.ts';
import { fileProblemsOf, heldUpByStop, pipelineState, taskState, toneOf } from '../model/health.ts';
import { linkTo, option, route } from '../route.ts';
import { history } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { badge, empty, whyView } from '../ui/parts.ts';
import { count } from '../ui/words.ts';
import { taskPanel } from './task.ts';
import { missing, type View } from './view.ts';

const TASK = { width: 248, height: 108, slotHeight: 22 };
/** A graph of more tasks may scroll. */
const FITTING = 3;
const LINK = { width: 104, height: 54 };

function slotView({ input, held, min }: Slot): Child {
  const fill = h('span', { style: `width: ${Math.min(100, (100 * held) / Math.max(1, min))}%` });
  return h(
    'div.slot',
    { title: `The slot of ${input}` },
    h('span.label', input),
    h('span.meter', fill),
    `${held}/${min}`,
  );
}

function taskNode(pipeline: PipelineEntry, task: TaskEntry, isSelected: boolean): CardNode {
  const state = taskState(pipeline, task);
  const figure = (value: number, label: string, tone: string): Child =>
    h('span.figure', { class: value > 0 ? tone : undefined }, h('strong', count(value)), label);
  const content = h(
    'a.node',
    {
      href: linkTo('pipeline', pipeline.name, { task: task.name }),
      class: toneOf(state),
      title: task.reason || task.name,
      'aria-current': isSelected,
    },
    h('div.between', h('strong.label', task.name), badge(state)),
    h('div.muted.label', task.type),
    task.slots.map(slotView),
    h(
      'div.figures',
      task.slots.length > 0 && figure(task.backlog, 'waiting', 'warn'),
      figure(task.executing, 'executing', 'busy'),
      figure(task.published, 'published', ''),
      figure(task.failed, 'failed', 'bad'),
    ),
  );
  return {
    id: task.name,
    width: TASK.width,
    height: TASK.height + task.slots.length * TASK.slotHeight,
    content,
  };
}

/** A task's figure counts all that waits for it. Where it has several links, each says what is still unread. */
function linkOf(
  { from, output, to, input, backlog, perSecond }: LinkEntry,
  all: readonly LinkEntry[],
): CardLink {
  const isOneOfSeveral = all.filter((link) => link.to === to).length > 1;
  const content = h(
    'div.flow',
    { title: `${from}/${output} → ${to}/${input}` },
    h('div.muted.label', `${output} → ${input}`),
    isOneOfSeveral &&
      backlog !== undefined &&
      backlog > 0 &&
      h('div.label.waiting', `${count(backlog)} unread`),
    h('div.muted.label', `${perSecond}/s`),
  );
  return { from, to, label: { ...LINK, content }, class: perSecond > 0 ? 'last' : undefined };
}

function taskList(pipeline: PipelineEntry, selected: TaskEntry | undefined): Child {
  const chips = pipeline.tasks.map((task) => {
    const state = taskState(pipeline, task);
    const href = linkTo('pipeline', pipeline.name, { task: task.name });
    return h(
      'a.button.chip',
      { href, class: toneOf(state), 'aria-current': task === selected },
      h('strong', task.name),
      state,
    );
  });
  return h('nav.chips', { 'aria-label': 'Tasks' }, chips);
}

export function pipelineView(): View {
  const name = route.subject;
  const entry = history.entryAt(`pipeline:${name}`, route.at);
  if (entry?.kind !== 'pipeline')
    return {
      title: name,
      content: empty(missing('pipeline', name), h('a', { href: linkTo('') }, 'Go to the overview')),
    };
  const { tasks, links } = entry;
  const selected =
    tasks.find((task) => task.name === option('task')) ??
    ['bad', 'warn'].flatMap((tone) => tasks.filter((task) => toneOf(taskState(entry, task)) === tone))[0] ??
    tasks.find(({ reason, stopped }) => reason !== '' && !stopped) ??
    tasks[0];
  const remarks = [...fileProblemsOf(entry), ...heldUpByStop(entry)];
  const state = pipelineState(entry);
  const nodes = tasks.map((task) => taskNode(entry, task, task === selected));
  return {
    title: name,
    content: h(
      'div.page',
      h('header.heading', h('h1', name), badge(state), controls(name, state === 'stopped')),
      remarks.length > 0 && h('div.card', h('article.trouble.warn', whyView(remarks))),
      tasks.length > FITTING && taskList(entry, selected),
      h(
        'div.card.graph',
        cardGraph(
          `The pipeline ${name}`,
          nodes,
          links.map((link) => linkOf(link, links)),
        ),
      ),
      selected && taskPanel(entry, selected),
    ),
  };
}
