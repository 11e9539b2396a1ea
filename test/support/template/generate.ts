import fc from 'fast-check';

type Text = fc.Arbitrary<string>;

const oneOf = (...choices: string[]): Text => fc.constantFrom(...choices);
const words = (list: string): Text => oneOf(...list.split(' '));
const maybe = (text: Text): Text => fc.oneof(fc.constant(''), text);
const many = (item: Text, minLength: number, maxLength: number, between = ''): Text =>
  fc.array(item, { minLength, maxLength }).map((items) => items.join(between));
const t = (fixed: TemplateStringsArray, ...parts: Text[]): Text =>
  fc.tuple(...parts).map((chosen) => String.raw({ raw: fixed }, ...chosen));

const small = words('0 1 2 3');
const integer = fc.oneof(
  small,
  words(
    "-1 +7 65 255 0x1F 0o17 017 0b101 1_000 0x1F600 0xD800 9223372036854775807 -9223372036854775808 'a' '\\n' 'é' '\\xff'",
  ),
);
const float = fc.oneof(
  words('0.0 -0.0 1.0 0.5 2.5 .125 9.995 99999.95 100000.0 1e6 1e21 1e-4 1e-5 0x1.8p1 5e-324 2i 1.5-2i'),
  fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
  fc.integer({ min: -1e8, max: 1e8 }).map((value) => (value / 1024).toExponential()),
);
const string = oneOf(
  ...String.raw`"" "a" "b" "s" "x-y" "é日😀" "\t\n\\\"" "\xff\303" "\u2028\U000e0001\x7f\x00" "<a='b'&c>" "}}" "~+/?"`.split(
    ' ',
  ),
  '"a b"',
  '`raw\\n\r\n`',
);
const collection = words('$.list $.map $.nothing $.bare $.inputs.src $.inputs');
const field = fc.oneof(
  words('$.s $.u $.empty $.n $.zero $.minus $.f $.yes $.no $.none $.missing $.map.a $.map.map.s $.map.é'),
  words('. . $x $y $.bare.constructor'),
  collection,
);
const payload = t`(${words('readURI readURIAsText')} ${words('"binary" $.snapshot.src.uri')})`;
const risky = words('.s .path .missing.s $x.s ($.missing).s nil print');
const atom = fc.oneof(
  integer,
  float,
  string,
  field,
  field,
  field,
  words('true false'),
  fc.oneof(payload, risky),
);

/** Without %p and %w: one prints addresses, and the other names Go's internal types. */
const directive = t`%${many(oneOf('+', '-', '#', '0', ' '), 0, 2)}${maybe(words('1 5 12 30'))}${maybe(
  words('. .0 .1 .3 .10 .20'),
)}${words('v v v s s d d q x X b o O c U e E f F g G t T % z é')}`;
const oddLayout = many(
  oneOf('%', '%', '%d', '%s', 'v', '[1]', '[2]', '[9]', '[', ']', '*', '.', '3', '-', ' '),
  1,
  7,
);

const { list } = fc.letrec<Record<'operand' | 'call' | 'pipeline' | 'node' | 'list', string>>((tie) => {
  const [operand, pipeline, body] = [tie('operand'), tie('pipeline'), tie('list')];
  const open = oneOf('{{', '{{', '{{ ', '{{- ', '{{-\n');
  const close = oneOf('}}', '}}', ' }}', ' -}}', ' \t-}}');
  const action = (inside: Text): Text => t`${open}${inside}${close}`;
  const otherwise = maybe(t`${action(oneOf('else'))}${body}`);
  const end = action(oneOf('end'));
  const declared = maybe(oneOf('$x := ', '$y = '));
  const variables = maybe(oneOf('$x := ', '$x, $y := ', '$x = ', '$y, $x = '));
  const ranged = fc.oneof(collection, collection, small, words('. $.missing $.n $.s'), payload);
  const jump = t`{{if ${operand}}}${action(words('break continue'))}{{end}}`;
  const chain = (word: string): Text =>
    t`${action(t`${oneOf(word)} ${declared}${pipeline}`)}${body}${maybe(t`{{else ${oneOf(word)} ${pipeline}}}${body}`)}${otherwise}${end}`;
  const comparison = words('eq ne lt le gt ge');
  return {
    operand: fc.oneof({ maxDepth: 2 }, atom, atom, t`(${pipeline})`),
    call: fc.oneof(
      t`${words('and or print println html js urlquery')} ${many(operand, 1, 3, ' ')}`,
      t`not ${operand}`,
      t`len ${fc.oneof(collection, string, operand)}`,
      fc.oneof(
        t`${comparison} ${integer} ${integer}`,
        t`${comparison} ${string} ${string}`,
        t`${comparison} ${operand} ${operand}`,
      ),
      fc.oneof(
        t`index $.list ${small}`,
        t`index $.map ${string}`,
        t`index ${operand} ${many(fc.oneof(small, string), 0, 2, ' ')}`,
      ),
      t`slice ${fc.oneof(words('$.list $.u'), payload, operand)} ${oneOf('', '1', '0 2', '1 3', '1 2 4', '2 1')}`,
      t`printf "${directive}" ${operand}`,
    ),
    pipeline: t`${fc.oneof(operand, tie('call'))}${fc.oneof(
      fc.constant(''),
      maybe(oneOf(' | print', '|not', ' | printf "%v|%v" 1', ' | html | len', ' | and 1', ' | or 0')),
    )}`,
    node: fc.oneof(
      { maxDepth: 2 },
      fc.oneof(
        oneOf('a', ' b ', '\n\t', 'é$(cat)}'),
        action(pipeline),
        action(t`${declared}${pipeline}`),
        action(oneOf('.', '$x', '$y')),
      ),
      fc.oneof(oneOf('{{/* c */}}', '{{- /* }} */ -}}', '{{template "t"}}'), t`{{template "t" ${pipeline}}}`),
      chain('if'),
      chain('with'),
      t`${action(t`range ${variables}${ranged}`)}${body}${maybe(jump)}${maybe(oneOf('{{$x}}{{.}}'))}${otherwise}${end}`,
    ),
    list: many(tie('node'), 1, 2),
  };
});

const program = t`{{$x := 1}}{{$y := "y"}}${list}${oneOf('{{define "t"}}<{{.}}{{$}}>{{end}}', '{{block "t" .n}}[{{.}}]{{end}}')}`;
const formatted = fc.oneof(
  t`{{printf "${directive}" ${fc.oneof(integer, float, float, string, words('.list .map .none true'), payload)}}}`,
  t`{{printf "${oddLayout}" ${many(fc.oneof(small, words('-4 "a" nil')), 0, 3, ' ')}}}`,
);
const literal = fc.oneof(
  t`{{${words('0 1 - + . 0x')}${many(words('0 1 7 9 _ . e E p x b o f i + -'), 0, 5)} | printf "%T %[1]v"}}`,
  t`{{${words('" \' `')}${many(words('\\ \\ x u 0 3 00 d8 41 n é \' " `'), 0, 4)}${words('" " \' `')}}}`,
);
const fragment = oneOf(
  ...'{{ }} }}{{ {{end}} {{else}} if with range else end break define template block "t" $ $x := = , | ( ) . .s .n .map .list 1 - /* */ nil len print and'.split(
    ' ',
  ),
  ' ',
  ' ',
  ' ',
  ' ',
  ' -}}',
  '{{- ',
  '\n',
);
const soup = t`{{${many(fragment, 1, 6)}}}${maybe(oneOf('x{{end}}'))}`;

/** Mostly well-formed programs, then formats, literals and token soup, which are often wrong. */
export const templates: Text = fc.oneof(program, program, formatted, formatted, literal, soup);
