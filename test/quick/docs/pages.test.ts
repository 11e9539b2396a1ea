import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import * as assert from 'uvu/assert';
import { commandTree } from '../../../adapters/cli/index.ts';
import { RUNTIMES } from '../../../assembly/runtimes.ts';
import { read } from '../../support/manifests/read.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the manual');

const root = fileURLToPath(new URL('../../..', import.meta.url));
const textOf = (path: string) => readFileSync(join(root, path), 'utf8');
const filesIn = (folder: string, ending: string) =>
  readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));

const FENCED = /^ *```(\w*)\n([^]*?)^ *```$/gm;
const pages = ['README.md', ...filesIn('docs', '.md')]
  .filter((path) => existsSync(join(root, path)))
  .map((path) => {
    const text = textOf(path);
    const blocks = [...text.matchAll(FENCED)].map(([, language, body]) => ({ language, body }));
    return { path, blocks, prose: text.replace(FENCED, '') };
  });

const program = commandTree({ version: '0', runtimes: Object.keys(RUNTIMES) } as any);

/** The words after each `troupe` that starts a command in this shell text. */
function callsIn(shell: string): string[][] {
  const calls = shell
    .replaceAll('\\\n', ' ')
    .matchAll(/(?:^|[|;&(]|\$|npx|sudo|\w=\S+) *troupe +((?:"[^"]*"|'[^']*'|[^\n|;&)<>#])*)/gm);
  return [...calls].map(([, rest]) => rest.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? []);
}

/** What is wrong with a call. A word in capitals, brackets or dots stands for something else. */
function faultOf(words: string[]): string | undefined {
  let command: Command = program;
  const rest = words.map((word) => word.replace(/^\[|\]$|\\$/g, ''));
  const isPlaceholder = (word = '') => !/^[a-z]/.test(word);
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === '--') return command.name() === 'systemd' ? faultOf(['run', ...rest]) : undefined;
    if (/^--?[a-z]/.test(word)) {
      const [flag, attached] = word.split('=');
      const options = [command, program].flatMap((each) => each.createHelp().visibleOptions(each));
      const option = options.find(({ long, short }) => flag === long || flag === short);
      if (!option) return `no flag ${flag}`;
      const value = option.required ? (attached ?? rest.shift()) : undefined;
      if (!isPlaceholder(value) && option.argChoices?.includes(value!) === false)
        return `${flag} is never ${value}`;
    } else if (command.commands.length > 0 && word !== 'help') {
      if (isPlaceholder(word)) return undefined;
      const inner = command.commands.find((each) => each.name() === word);
      if (!inner) return `no command ${word}`;
      command = inner;
    }
  }
  return undefined;
}

const faultsIn = (place: string, shell: string) =>
  callsIn(shell).flatMap((words) =>
    faultOf(words) ? `${place}: troupe ${words.join(' ')}: ${faultOf(words)}` : [],
  );

test('the check of commands finds a wrong command, flag and choice', () => {
  const shell =
    'troupe stauts\ncat x | troupe secret set --kind File a\nexport $(troupe run --runtime lxc)\ntroupe logs -f web';
  assert.is(faultsIn('', shell).length, 3);
});

test('every command and flag that a page, an example or the help shows exists', () => {
  const shown = pages.flatMap(({ path, blocks, prose }) => [
    ...blocks.filter(({ language }) => /^(sh|bash|console)$/.test(language)).map(({ body }) => [path, body]),
    ...[...prose.matchAll(/`([^`]+)`/g)]
      // A stream's stamp only looks like a command.
      .filter(([, code]) => !code.startsWith('troupe format '))
      .map(([, code]) => [path, code.replaceAll('\n', ' ')]),
  ]);
  for (const path of filesIn('examples', '.yaml')) shown.push([path, textOf(path).replace(/^#|`/gm, '\n')]);
  (function addHelp(command: Command) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    shown.push([`help ${command.name()}`, help.split('Examples:')[1] ?? '']);
    command.commands.forEach(addHelp);
  })(program);
  assert.ok(shown.flatMap(([, shell]) => callsIn(shell)).length > 80);
  assert.equal(
    shown.flatMap(([place, shell]) => faultsIn(place, shell)),
    [],
  );
});

test('every flag of every command is on a page', () => {
  const manual = pages.map(({ path }) => textOf(path)).join('\n');
  const flagsOf = (command: Command) => [
    ...command.options.map(({ long }) => long),
    ...command.commands.flatMap(flagsOf),
  ];
  assert.equal(
    flagsOf(program).filter((flag) => flag !== '--version' && !new RegExp(`${flag}(?![\\w-])`).test(manual)),
    [],
  );
});

test('every whole manifest on a page, and every example, is valid', async () => {
  const isWhole = (body) => /^spec:/m.test(body) && /^(name|apiVersion):/m.test(body);
  const manifests = [
    ...pages.flatMap(({ path, blocks }) => {
      const whole = blocks
        .filter(({ language, body }) => language === 'yaml' && isWhole(body))
        .map(({ body }) => body);
      const executors = whole.filter((body) => /^kind: TaskExecutor/m.test(body));
      return whole.map((body) => [path, [...new Set([body, ...executors])].join('---\n')]);
    }),
    ...filesIn('examples', '.yaml').map((path) => [path, textOf(path)]),
  ];
  assert.ok(manifests.length > 6);
  for (const [path, text] of manifests) {
    const { errors, warnings } = await read(
      text,
      { SYNPSE_DEVICE_NAME: 'device' },
      dirname(join(root, path)),
    );
    // A program that embeds the agent brings types of its own.
    const faults = [...errors, ...warnings].filter(
      (fault) => !(path.endsWith('embedding.md') && /not built in/.test(fault)),
    );
    assert.equal(faults, [], `${path}: ${faults.join('; ')}`);
  }
});

test('every relative link leads to a file, and to a heading in it', () => {
  const anchorsOf = (path) =>
    [
      ...textOf(path)
        .replace(FENCED, '')
        .matchAll(/^#+ (.*)/gm),
    ].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\p{L}\d _-]/gu, '')
        .replaceAll(' ', '-'),
    );
  const links = pages.flatMap(({ path, prose }) =>
    [...prose.replace(/`[^`]*`/g, '').matchAll(/\]\((?![a-z]+:)([^)\s]+)\)/g)].map(([, link]) => [
      path,
      link,
    ]),
  );
  assert.ok(links.length > 20);
  const broken = links.filter(([path, link]) => {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(path), decodeURI(file)) : path;
    return (
      !existsSync(join(root, target)) ||
      (anchor && target.endsWith('.md') && !anchorsOf(target).includes(anchor))
    );
  });
  assert.equal(broken, []);
});

const linkedIn = (text: string) => [...text.matchAll(/\]\(([\w/-]+\.md)/g)].map(([, file]) => `docs/${file}`);
const [forUsers, internals] = textOf('docs/README.md').split('## Internals').map(linkedIn);

test('the index lists every page', () => {
  assert.equal(
    filesIn('docs', '.md').filter((path) => ![...forUsers, ...internals].includes(path)),
    ['docs/README.md'],
  );
});

test("users' pages name no source file and no internal setting", () => {
  const internal = /TROUPE_SETTINGS|\.test\.ts|`(?:actors|adapters|assembly|inspector|machines|test)\/\S+/;
  assert.ok(internals.some((path) => internal.test(textOf(path))));
  assert.equal(
    forUsers.flatMap(
      (path) =>
        textOf(path)
          .match(internal)
          ?.map((found) => `${path}: ${found}`) ?? [],
    ),
    [],
  );
});

test.run();
