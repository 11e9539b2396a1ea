/** Which words of a command a program takes as code. */

interface Interpreter {
  readonly program: RegExp;
  /** The option whose value is code. Without one, the first plain word is. */
  readonly flag?: RegExp;
  /** Options that take the next words as data, with how many. */
  readonly values?: readonly (readonly [RegExp, number])[];
  /** Its options may follow plain words. Otherwise the first of those is a script, and the rest are the script's. */
  readonly permutes?: true;
}

const SHELL: Interpreter = {
  program: /^(a|ba|c|da|fi|hu|k|mk|tc|z)?sh$/,
  flag: /^(-[a-zA-Z]*c[a-zA-Z]*|--command)$/,
  values: [[/^([-+][a-z]*[oO]|--rcfile|--init-file)$/, 1]],
};

const INTERPRETERS: readonly Interpreter[] = [
  SHELL,
  { program: /^(python|pypy)[\d.]*$/, flag: /^-[a-zA-Z]*c$/, values: [[/^-[WX]$/, 1]] },
  {
    program: /^(perl|ruby|lua|luajit|julia|R|Rscript|node|nodejs|bun|octave)[\d.]*$/,
    flag: /^(-[a-zA-Z]*[eE]|-p|--eval|--print)$/,
    values: [[/^(-[rIl]|--require|--import)$/, 1]],
  },
  { program: /^php[\d.]*$/, flag: /^-[rBRE]$/, values: [[/^-d$/, 1]] },
  { program: /^(pwsh|powershell)$/, flag: /^-(c|command)$/i, permutes: true },
  { program: /^(su|runuser|flock|script|psql|duckdb)$/, flag: /^(-[a-z]*c|--command)$/, permutes: true },
  { program: /^(mysql|mariadb)$/, flag: /^(-[a-zA-Z]*e|--execute)$/, permutes: true },
  { program: /^env$/, flag: /^(-S|--split-string)$/ },
  { program: /^sed$/, flag: /^(-[a-zA-Z]*e|--expression)$/, permutes: true },
  { program: /^([gmn]?awk|sed)$/, values: [[/^-[vF]$/, 1]] },
  { program: /^jq$/, values: [[/^--(arg|argjson|slurpfile|rawfile)$/, 2]] },
];

/** These hand all that follows to a shell. */
const JOINERS = /^(ssh|watch|parallel)$/;

/** The index of the code among the words that follow this program. */
function codeAmong(words: readonly string[], { flag, values = [], permutes }: Interpreter): number[] {
  const code: number[] = [];
  let isNext = flag === undefined;
  for (let at = 0; at < words.length; at++) {
    const word = words[at] ?? '';
    const [option = ''] = word.split(/=|\{\{/);
    if (flag === undefined && /^(-[a-z]*f|--(from-)?file)$/.test(option)) return code;
    if (flag?.test(option)) {
      if (option === word) isNext = true;
      else code.push(at);
    } else if (/^[-+]/.test(word)) at += values.find(([takes]) => takes.test(word))?.[1] ?? 0;
    else {
      if (isNext) code.push(at);
      // Perl and its kin take any number of -e. A shell gives the rest to its script.
      if (!permutes && !(isNext && flag?.test(words[at + 1] ?? '') && !flag.test('-c'))) return code;
      isNext = false;
    }
  }
  return code;
}

/** By index, the program that runs that word. Without `command`, the image's own entry point may be a shell. */
export function codeWords(
  command: readonly string[] | undefined,
  args: readonly string[],
): Map<number, string> {
  const words = [...(command ?? []), ...args];
  const code = new Map<number, string>();
  if (command === undefined) for (const at of codeAmong(words, SHELL)) code.set(at, "the image's shell");
  else code.set(0, 'the container');
  for (const [index, word] of words.entries()) {
    const program = word.slice(word.lastIndexOf('/') + 1);
    // What follows a script is its data, as is the "sh" that usually stands for $0.
    if (index > 1 && code.has(index - 1)) break;
    const rest = words.slice(index + 1);
    const found = JOINERS.test(program)
      ? [...rest.keys()]
      : INTERPRETERS.flatMap((each) =>
          each.program.test(program) || (each === SHELL && /^(\$\(|\{\{)/.test(word) && index === 0)
            ? codeAmong(rest, each)
            : [],
        );
    for (const at of found) code.set(index + 1 + at, program);
  }
  return code;
}
