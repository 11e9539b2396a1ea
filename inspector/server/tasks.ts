import type { ShownSetAside } from '../../actors/ports/control.ts';
import { policyOf } from '../../machines/pipelines/policies/index.ts';
import { cleanFailure } from '../recorder/cleaning.ts';
import { failureEntryOf } from '../recorder/pipeline-entry.ts';
import type { Live } from './agent.ts';
import { type Calls, excerptOf, json, taskIn } from './replies.ts';

function wordsOf({ id, reason, inputs }: ShownSetAside): string {
  const traits = Object.values(inputs)
    .flat()
    .flatMap(({ name = '', keys }) => [name, ...Object.entries(keys).map((pair) => pair.join('='))]);
  return [id, reason, ...traits].join('\n');
}

export function taskCalls({ insight, overview, redactor, trends }: Live): Calls {
  return {
    async 'GET failures'(request) {
      const { items, hasMore } = await excerptOf(
        request,
        insight.setAside(taskIn(request), request.signal),
        wordsOf,
      );
      return json({ items: items.map((each) => cleanFailure(redactor, failureEntryOf(each))), hasMore });
    },
    /** What each key, gather or window waits for, the longest waiting first. */
    async 'GET waiting'(request) {
      const report = overview.pipelines.reportOf(taskIn(request));
      const groups = (report && policyOf(report.plan).waiting?.(report.ledger)) ?? [];
      const { items, hasMore } = await excerptOf(
        request,
        groups,
        (text) => `${text}\n${text.replaceAll('"', '')}`,
      );
      return json({ items: items.map((text) => redactor.text(text)), hasMore });
    },
    'GET trend'(request) {
      const { pipeline, task } = taskIn(request);
      return json(trends.of(`${pipeline}/${task}`));
    },
  };
}
