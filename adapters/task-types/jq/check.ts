import { programOf, VARIABLES } from './program.ts';
import { quickThread, Runaway } from './thread.ts';

const LIMIT_MS = 10_000;
const FLAGS = VARIABLES.flatMap((name) => ['--argjson', name, 'null']);

/** Without input, jq compiles a program and runs none of it. */
async function complaintAbout(program: string): Promise<string | undefined> {
  const { exitCode, stderr } = await quickThread.call(() => ({
    input: '',
    program,
    flags: FLAGS,
    limitMs: LIMIT_MS,
  }));
  if (exitCode === 0) return undefined;
  return (stderr.split('\n')[0] ?? '').replace(/^jq: error: | at <top-level>|:$/g, '');
}

/** What keeps an expression from compiling. Alone it gets its own line numbers, and cannot close our brackets. */
export async function faultIn(expression: string): Promise<string | undefined> {
  try {
    const complaint = await complaintAbout(expression);
    if (complaint !== undefined) return `is not valid jq: ${complaint}`;
    if (await complaintAbout(programOf({ query: expression })))
      return 'must be one jq expression, and cannot use modules';
    return undefined;
  } catch (error) {
    if (error instanceof Runaway) return `cannot be compiled: ${error.message}`;
    throw error;
  }
}
