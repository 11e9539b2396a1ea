import { Option } from 'commander';
import type { Installation } from '../../../actors/ports/agent.ts';
import { nonEmpty, wholeNumber } from '../arguments/parse.ts';
import { troupeVariables } from '../arguments/run-settings.ts';
import type { Cli } from '../context.ts';
import { note, print } from '../terminal/output.ts';

export function addKubernetesCommands({ command, tools }: Cli): void {
  const example = 'troupe kubernetes manifests --image registry.example.com/troupe:1 | kubectl apply -f -';
  const parent = command('kubernetes', 'install an agent in a cluster', [example]);
  command(
    'manifests',
    "print the resource definitions, the agent's rights and its Deployment",
    [example, 'troupe kubernetes manifests --only crds'],
    parent,
  )
    .option('--namespace <name>', 'where the agent and its Pods run', nonEmpty, 'default')
    .option(
      '--image <name>',
      "the agent's image, built from the Dockerfile",
      nonEmpty,
      `troupe:${tools.version}`,
    )
    .option('--node <name>', 'keep the agent on this node, whose disk then holds its state', nonEmpty)
    .option('--state-claim <name[/path]>', "keep the agent's state on this claim", nonEmpty)
    .option('--user <id>', 'run the agent as this user (default: 65532 on a claim, else 0)', wholeNumber(0))
    .option('--memory <amount>', "the memory limit of the agent's Pod", nonEmpty, '1Gi')
    .option('--cpus <amount>', "the CPU limit of the agent's Pod", nonEmpty, '1')
    .option(
      '--tolerate <taint>',
      'let the agent and its Pods run on nodes with this taint (repeatable)',
      (taint: string, others?: string[]) => [...(others ?? []), taint],
    )
    .addOption(new Option('--only <part>', 'print one part').choices(['crds', 'rbac', 'agent']))
    .action(async (flags: Installation) => {
      await print((await tools.kubernetesManifests(flags)).trimEnd());
      const names = troupeVariables(process.env);
      if (names.length === 0 || (flags.only ?? 'agent') !== 'agent') return;
      const values = names.map((name) => `--from-literal=${name}="$${name}"`).join(' ');
      note(
        `The agent takes its variables from a Secret, not from this shell. To give it ${names.join(', ')}:`,
      );
      note(`  kubectl create secret generic troupe --namespace ${flags.namespace} ${values}`);
    });
}
