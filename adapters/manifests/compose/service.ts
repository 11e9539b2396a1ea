import type { Labels } from '../../../machines/workloads/workload.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import type { ComposeProject, ComposeService } from './model.ts';

/** The service that is being turned into containers. */
export interface ServiceAtHand {
  readonly project: ComposeProject;
  readonly name: string;
  readonly service: ComposeService;
  readonly path: Path;
  readonly report: Report;
}

/** What Compose must find on a volume or network to take it for its own. */
export function resourceLabels(
  { name }: ComposeProject,
  kind: 'volume' | 'network',
  key: string,
  own: Labels = {},
): Labels {
  return { ...own, 'com.docker.compose.project': name, [`com.docker.compose.${kind}`]: key };
}
