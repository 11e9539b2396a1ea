import type { Command, Option } from 'commander';

/** Each script asks `troupe complete`, so none goes stale. Where that offers nothing, it offers files. */
export const SCRIPTS: Readonly<Record<string, string>> = {
  bash: `_troupe() {
  local IFS=$'\\n'
  COMPREPLY=($(troupe complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _troupe troupe`,
  zsh: `#compdef troupe
_troupe() {
  local -a offers
  offers=(\${(f)"$(troupe complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
if [[ $funcstack[1] == _troupe ]]; then _troupe "$@"; else compdef _troupe troupe; fi`,
  fish: `function __troupe_offers
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  set -l offers (troupe complete -- $words[2..] "$current" 2>/dev/null)
  if set -q offers[1]; printf '%s\\n' $offers; else; __fish_complete_path "$current"; end
end
complete -c troupe -f -a '(__troupe_offers)'`,
};

/** The names of what an agent runs: for `task`, only those of the form PIPELINE/TASK. */
export type Names = (kind: 'name' | 'task', stateDir: string | undefined) => Promise<string[]>;

/** What the last of these words could be. */
export async function offersFor(program: Command, words: readonly string[], names: Names): Promise<string[]> {
  const current = words.at(-1) ?? '';
  const help = program.createHelp();
  let command = program;
  let operands = 0;
  let awaitingValue: Option | undefined;
  let stateDir: string | undefined;
  const options = (): Option[] => [...help.visibleOptions(command), ...program.options];

  // bash makes a word of "=".
  for (const word of words.slice(0, -1).filter((each) => each !== '=')) {
    const inner = command.commands.find((each) => each.name() === word);
    if (awaitingValue) {
      if (awaitingValue.long === '--state-dir') stateDir = word;
      awaitingValue = undefined;
    } else if (word.startsWith('-')) {
      awaitingValue = options().find(({ long, short, required }) => required && [long, short].includes(word));
    } else if (inner) command = inner;
    else operands++;
  }

  async function candidates(): Promise<readonly string[]> {
    if (awaitingValue) return awaitingValue.argChoices ?? [];
    const pipelinesAndTasks = async (): Promise<string[]> =>
      (await names('task', stateDir)).flatMap((task) => [task.replace(/\/.*/, ''), task]);
    if (current.startsWith('-')) return options().flatMap(({ long }) => long ?? []);
    if (words.at(-2) === '--all') return pipelinesAndTasks();
    if (command.commands.length > 0) return help.visibleCommands(command).map((each) => each.name());
    const argument = command.registeredArguments[operands];
    if (argument?.argChoices) return argument.argChoices;
    if (argument?.name() === 'pipeline[/task]') return pipelinesAndTasks();
    if (argument?.name().startsWith('pipeline/task')) return names('task', stateDir);
    return argument?.name() === 'name' && command.parent === program ? names('name', stateDir) : [];
  }
  return [...new Set(await candidates())].filter((each) => each.startsWith(current));
}
