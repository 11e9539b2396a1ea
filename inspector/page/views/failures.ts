import type { Excerpt, FailureEntry, PipelineEntry, TaskEntry } from '../../format.ts';
import { actionButton, discard, retry } from '../actions.ts';
import { pipelineState } from '../model/health.ts';
import { remote } from '../remote.ts';
import { linkTo, option, settledOption } from '../route.ts';
import { connection, isPresent } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { answered, card, empty, excerptPager, filterBox, keysView, logView } from '../ui/parts.ts';
import { count, counted, dayAndTime } from '../ui/words.ts';

function failureView(failure: FailureEntry, isStopped: boolean): Child {
  const {
    id,
    attempts,
    reason,
    logTail,
    inputs,
    names = {},
    inputCount = inputs.length,
    keys,
    failedAt,
  } = failure;
  const label = names[inputs[0] ?? ''] ?? id;
  const links = inputs.map((input) => h('a', { href: linkTo('value', input) }, names[input] ?? input));
  const time = dayAndTime(new Date(failedAt));
  return h(
    'article.trouble.bad',
    { key: id },
    h(
      'header',
      links,
      inputCount > inputs.length && h('span.muted', `and ${count(inputCount - inputs.length)} more`),
      keysView(keys),
      h('span.muted', `${id}, ${attempts > 0 ? `${counted(attempts, 'attempt')}, until` : 'at'} ${time}`),
      h(
        'span.controls',
        actionButton('Retry', () => retry({ id }, label, isStopped), `Retry ${label}`),
        actionButton('Discard', () => discard({ id }, label), `Discard ${label}`),
      ),
    ),
    h('div.why', h('p', reason), logView(logTail)),
  );
}

export function failuresCard(pipeline: PipelineEntry, { name: task, failed }: TaskEntry): Child {
  const stopped = pipelineState(pipeline) === 'stopped';
  const list = (failures: readonly FailureEntry[]): Child =>
    failures.length === 0
      ? empty('None to show')
      : h(
          'div.scrolls.failures',
          failures.map((failure) => failureView(failure, stopped)),
        );
  const recorded = pipeline.failures.filter((failure) => failure.task === task);
  if (!isPresent() || connection.state !== 'live') {
    const unlisted =
      failed > recorded.length && h('span.muted', `${recorded.length} of ${count(failed)} were recorded`);
    return card('Failures', unlisted, list(recorded));
  }
  const all = { name: `${pipeline.name}/${task}` };
  const label = `all ${counted(failed, 'failure')} of ${task}`;
  const question = { pipeline: pipeline.name, task, q: settledOption('failure'), skip: option('failures') };
  const version = `${failed} ${recorded.map(({ id }) => id).join()}`;
  return card(
    'Failures',
    h(
      'span.controls',
      filterBox('Find by name, key or cause', 'failure', 'failures'),
      actionButton(`Retry all ${count(failed)}`, () => retry(all, label, stopped), undefined, 'retry'),
      actionButton('Discard all', () => discard(all, label)),
    ),
    answered(remote<Excerpt<FailureEntry>>('failures', question, version), (excerpt) => [
      list(excerpt.items),
      excerptPager('failures', excerpt),
    ]),
  );
}
