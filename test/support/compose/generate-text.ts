/** The small languages inside a Compose project. */
import { type Dice, raws } from './dice.ts';

/** Each is set in some places and not in others. `SET` always is, `EMPTY` is empty, and `UNSET` never is. */
export const NAMES = ['A', 'B', 'C', 'D', 'SET', 'EMPTY', 'UNSET'];

export function template(dice: Dice, depth = 0): string {
  const piece = (): string => {
    const name = dice.pick(NAMES);
    if (depth < 2 && dice.chance(0.3))
      return `\${${name}${dice.pick([':-', '-', ':+', '+'], [':?', '?'])}${template(dice, depth + 1)}}`;
    return dice.pick(
      [
        'x',
        'a b',
        'é',
        '$$',
        '$1',
        '$(x)',
        '{y}',
        '=',
        ':',
        `$${name}.`,
        `\${${name}}`,
        '${SET:?no}',
        '${EMPTY?no}',
        '${COMPOSE_PROJECT_NAME}',
      ],
      ['${A:1:2}', '${A/a/b}', '${A:=x}', '${', '${}', '${UNSET:?no}', '${EMPTY:?}', '{', '}'],
    );
  };
  return dice.times(3, piece).join('');
}

const SCALARS = raws(
  'yes no 22:22 True FALSE 1.10 010 08 0x1F 0o17 0b11 1_000 -5 +5 1e3 .5 1234567.5 0.00001 2020-01-02 ' +
    '2020-13-02 2020-01-02T03:04:05Z 2020-01-02t03:04:05.50+02:00 18446744073709551615 1e21 ~ null 1.2.3',
);

export const scalar = (dice: Dice): unknown =>
  dice.chance(0.4) ? dice.pick(SCALARS, raws('[a] {a:\tb} .inf')) : template(dice);

export function envFile(dice: Dice): string {
  const line = (): string => {
    const name = dice.pick(['A', 'B', 'C', 'D', 'a.b-c'], ['A B', 'A$', '"A"']);
    const value = dice.pick(
      [
        template(dice),
        `${template(dice)} # comment`,
        `"${template(dice)}"`,
        `'${template(dice)}' # comment`,
        'a#b',
        ' # c',
        '',
        'pa$word ',
        String.raw`"a\n\"b\" \$A \\ \q \0101"`,
        String.raw`'a\n\'b\\'`,
        '"two\nlines"',
        "'two\nlines'",
        String.raw`a\nb"c"`,
      ],
      ['"open', "'open"],
    );
    const separator = dice.pick(['=', '=', ' = ', ': ']);
    return dice.pick([
      `${name}${separator}${value}`,
      `${name}=${value}`,
      `export ${name}=${value}`,
      `  ${name}=${value}`,
      name,
      'SET',
      '# comment',
      '',
    ]);
  };
  const text = `${dice.times(6, line).join('\n')}\n`;
  // Within quotes Compose keeps a carriage return, and Troupe does not.
  return dice.pick([text, text, `\ufeff${text}`, text.replaceAll(/\n(?!lines)/g, '\r\n')]);
}

export function rawEnvFile(dice: Dice): string {
  const lines = ['A="x" # c', ' B=$SET ', '# comment', 'SET', 'UNSET', 'C=a=b', "D='", ''];
  return dice.times(4, () => dice.pick(lines, ['export A=1', '=1'])).join('\n');
}

export function command(dice: Dice): unknown {
  if (dice.chance(0.3)) return dice.pick([null, '', [], ['a b', '$SET', '']], [['sleep', 5], 5, { a: 'b' }]);
  const words = String.raw`a b 2 * # $$HOME $SET "" '' "a;b" \n \d \" "\t\"" '\n' "(a)" ; | > <`.split(' ');
  const pieces = [
    ...words,
    ' ',
    ' ',
    ' ',
    '\n',
    '\t',
    '"a b"',
    "'a  b'",
    '\\ ',
    '`a "b"`',
    '$$(a b)',
    ' && ',
    ' 2>&1',
  ];
  return dice.times(8, () => dice.pick(pieces, ['"', "'", '(', ')', '`', '\\', '$$('])).join('');
}

export function port(dice: Dice): unknown {
  const [host, target] = [dice.pick(['8080', '81', '${UNSET:-82}']), dice.pick(['80', '53'])];
  if (dice.chance(0.25)) {
    const more = dice.fields(0.5, {
      published: () => dice.pick([host, 7000, '7000-7005']),
      host_ip: () => dice.pick(['127.0.0.1', '::1'], ['localhost']),
      protocol: () => dice.pick(['tcp', 'udp']),
      mode: () => 'host',
      name: () => 'web',
    });
    // Compose does not notice that a number repeats another entry's text.
    return {
      target: typeof more.published === 'number' ? 7000 : dice.pick([Number(target), target], ['x']),
      ...more,
    };
  }
  const address = dice.pick(['', '', '127.0.0.1:', '0.0.0.0:', '[::1]:', '::1:'], ['localhost:', '1.2.3:']);
  const pair = dice.pick(
    [`${host}:${target}`, `:${target}`, '9098-9101:98-101', '9100-9105:92', ':90-91'],
    ['1-2:1-3', '80:1-2', '70000:80', '80:0', '80:', 'a:80', '2-1:80'],
  );
  return dice.pick(
    [
      80,
      target,
      '90-92',
      ...Array(6).fill(address + pair + dice.pick(['', '', '/udp', '/sctp', '/TCP'], ['/x'])),
    ],
    [1.5, true],
  );
}

export function mount(dice: Dice, target: string): unknown {
  const path = dice.pick(['./conf', '.', '../up/', '/abs/../x', '~', '~/in', '.hidden', '${UNSET:-./d}']);
  const volume = dice.pick(['data', 'logs'], ['undeclared', 'data/x', '${UNSET}']);
  const options = dice.some(3, ['ro', 'rw', 'z', 'Z', 'nocopy', 'rshared', 'cached', 'other']).join();
  return dice.pick<unknown>(
    [
      target,
      `${path}:${target}`,
      `${path}:${target}/:${options}`,
      `${volume}:${target}`,
      `${volume}:${target}:${options}`,
      {
        type: 'bind',
        source: dice.pick([path, 'bare']),
        target,
        ...dice.fields(0.5, {
          read_only: () => dice.pick([true, 'false']),
          bind: () =>
            dice.fields(0.5, {
              create_host_path: () => dice.chance(0.5),
              propagation: () => 'rslave',
              selinux: () => 'z',
            }),
        }),
      },
      {
        type: 'volume',
        target,
        ...dice.fields(0.6, { source: () => volume, volume: () => ({ nocopy: true, subpath: 'x' }) }),
      },
      { type: 'tmpfs', target, tmpfs: { size: dice.pick([1000, '1m']), mode: dice.pick(raws('0755 511')) } },
    ],
    [
      '',
      `${path}:`,
      `${path}:${target}:ro:z`,
      { target },
      { type: 'bind', target },
      { type: 'disk', target },
      { type: 'volume' },
    ],
  );
}
