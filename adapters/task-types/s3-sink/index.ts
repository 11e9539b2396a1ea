import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

function faultInEndpoint(value: string): string | undefined {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  const isPlain =
    url && /^https?:$/.test(url.protocol) && url.username + url.password + url.search + url.hash === '';
  return isPlain ? undefined : 'must be an http:// or https:// URL without a login or a query';
}

/** Writes values as objects into a bucket. */
export const s3Sink: TaskTypeDefinition = {
  reads: true,
  writes: false,
  sendsOut: true,
  options: {
    endpoint: { isRequired: true, check: faultInEndpoint },
    bucket: {
      isRequired: true,
      check: (value) =>
        /^[a-z\d][\w.-]*$/i.test(value)
          ? undefined
          : 'must be a bucket\'s name alone; a prefix goes into "fileName"',
    },
    fileName: { isTemplate: true },
    onConflict: {
      check: (value) => (['keep', 'replace'].includes(value) ? undefined : 'must be keep or replace'),
    },
    region: {
      check: (value) => (/^[\w-]+$/.test(value) ? undefined : 'must be a region, such as eu-west-1'),
    },
    accessKey: { isRequired: true },
    secretKey: { isRequired: true },
  },
  load: async () => (await import('./run.ts')).s3Sink,
};
