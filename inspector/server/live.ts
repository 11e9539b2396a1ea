import type { Site, SiteReply, SiteRequest } from '../../actors/ports/site.ts';
import { messageOf, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { traitsInFields } from '../../machines/pipelines/values/labelling.ts';
import { liveBundle } from '../bundle/live.ts';
import type { About } from '../format.ts';
import { scrubbed } from '../recorder/scrubbing.ts';
import { type Live, logTailOf, wholeRecording } from './agent.ts';
import { applicationCalls } from './applications.ts';
import { Downloads } from './downloads.ts';
import { fleetCalls } from './fleet.ts';
import { newsCalls } from './news.ts';
import { type Calls, json, jsonLines, optional, parameter, taskIn } from './replies.ts';
import { siteOf } from './site.ts';
import { taskCalls } from './tasks.ts';
import { valueCalls } from './values.ts';

/** The inspector of a running agent. */
export function liveSite(live: Live): Site {
  const { control, recorder, overview, redactor, stately } = live;
  const downloads = new Downloads();

  const action =
    (act: (request: SiteRequest) => Promise<unknown>) =>
    async (request: SiteRequest): Promise<SiteReply> => {
      const result = await act(request);
      overview.refreshSoon();
      return json(result);
    };
  const named = (request: SiteRequest): { name: string } => ({ name: parameter(request, 'name') });

  const calls: Calls = {
    ...newsCalls(live),
    ...applicationCalls(live),
    ...taskCalls(live),
    ...valueCalls(live, downloads),
    ...(live.fleet !== undefined && fleetCalls(live, live.fleet)),
    ...(stately && { 'GET stately': ({ signal }) => jsonLines(stately.lines(signal)) }),
    'GET about': () =>
      json({
        live: true,
        isHub: live.fleet !== undefined,
        stately: stately !== undefined,
        secretsLearnt: live.secretsLearnt,
      } satisfies About),
    'GET context'(request) {
      const [run, id] = parameter(request, 'actor').split('.');
      return json(run === recorder.run ? recorder.context(Number(id)) : null);
    },
    'GET logs': async (request) => json(await logTailOf(live, named(request))),
    'GET download'(request) {
      const outcome = downloads.outcomeOf(parameter(request, 'ticket'));
      return json(outcome && { error: outcome.error && redactor.text(outcome.error) });
    },
    'POST export': () =>
      downloads.offer(`troupe-${recorder.run}.jsonl`, () => scrubbed(wholeRecording(live), redactor)),
    'POST bundle': () =>
      downloads.offer(`troupe-support-${recorder.run}.tar.gz`, (signal) => liveBundle(live, signal)),
    'POST stop': action((request) => control.stop(named(request))),
    'POST start': action((request) => control.start(named(request))),
    'POST restart': action((request) => control.restart(named(request))),
    'POST rollback': action((request) =>
      control.rollback({ ...named(request), to: parameter(request, 'to') }),
    ),
    'POST retry': action((request) => control.retry({ id: parameter(request, 'id') })),
    'POST discard': action((request) => control.discard({ id: parameter(request, 'id') })),
    'POST retry-all': action((request) => control.retryAll(named(request))),
    'POST discard-all': action((request) => control.discardAll(named(request))),
    'POST upload': action(async (request) => {
      const traits = traitsInFields(request.url.searchParams);
      const upload = { bytes: request.body(), ...traits, key: optional(request, 'once') };
      return { id: await live.drop(taskIn(request), upload, request.signal) };
    }),
  };

  const site = siteOf(calls, downloads);
  return {
    ...site,
    serve: (request) =>
      site.serve(request).catch((error: unknown) => {
        const message = redactor.text(messageOf(error));
        if (message === messageOf(error)) throw error;
        throw new ([NotFound, Refused, Unavailable].find((kind) => error instanceof kind) ?? Error)(message);
      }),
  };
}
