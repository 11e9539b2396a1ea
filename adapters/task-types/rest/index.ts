import type { OptionCheck, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';

/** As a shell or Kubernetes would replace it. `$filter` and the like are part of some APIs. */
const VARIABLE = /\$\{(\w+)[^{}]*\}|\$\(([A-Z_]\w*)\)|(?<=[\s:=])\$([A-Z][A-Z\d_]{2,})\b/;

const noVariable: OptionCheck = (template) => {
  const [written, ...names] = VARIABLE.exec(template.replace(/\{\{.*?\}\}/gs, '\0')) ?? [];
  if (written === undefined) return undefined;
  const name = names.find(Boolean) ?? '';
  return `${written} would be sent as it is written; write {{secret "${name}"}} and run "troupe secret set ${name}", or {{"$"}} for a plain $`;
};

/** Makes an HTTP request for each snapshot. */
export const rest: TaskTypeDefinition = {
  reads: true,
  writes: true,
  sendsOut: true,
  options: {
    url: { isRequired: true, isTemplate: true, check: noVariable },
    method: { isTemplate: true },
    body: { isTemplate: true },
    headers: { isTemplate: true, check: noVariable },
  },
  load: async () => (await import('./run.ts')).rest,
};
