/** A seeded Compose project of several files. Most are valid. */
import { Dice, flow, raw, yaml } from './dice.ts';
import { serviceKeys } from './generate-service.ts';
import { envFile, rawEnvFile } from './generate-text.ts';
import type { Call } from './projects.ts';

export interface Generated {
  /** The name of the project's folder. */
  folder: string;
  files: Record<string, string>;
  call: Call;
}

const SERVICES = ['db', 'cache', 'web'];

export function generateProject(seed: number): Generated {
  const dice = new Dice(seed);
  const files: Record<string, string> = {};
  const call: Call = {
    variables: { SET: 'set', EMPTY: '', ...dice.fields(0.3, { A: () => 'caller $B', B: () => '' }) },
  };
  for (const folder of ['', 'base/', 'part/']) {
    for (const name of ['one.env', 'two.env', 'other.env']) files[folder + name] = envFile(dice);
    files[`${folder}raw.env`] = rawEnvFile(dice);
    if (dice.chance(0.6)) files[`${folder}.env`] = envFile(dice);
  }
  /** Sets one of Compose's own variables, for the caller or in `.env`. */
  const setting = (name: string, value: string): void => {
    if (dice.chance(0.5)) call.variables = { ...call.variables, [name]: value };
    else files['.env'] = `${files['.env'] ?? ''}${name}=${value}\n`;
  };

  const names = SERVICES.slice(dice.below(3));
  const keysFor = (name: string, share: number) =>
    serviceKeys(dice, names.slice(0, names.indexOf(name)), share);
  const services = Object.fromEntries(
    names.map((name) => [name, { ...(dice.fault() ? {} : { image: name }), ...keysFor(name, 0.1) }]),
  );
  const web: Record<string, any> = services.web!;
  const main: Record<string, unknown> = dice.fields(0.2, {
    version: () => dice.pick<unknown>(['3.8'], [3]),
    name: () => dice.pick(['shop', '_My App.v2-x', '${UNSET:-named}', 'a$SET'], ['...']),
  });

  if (dice.chance(0.2)) {
    main['x-first'] = raw(`&first ${flow(serviceKeys(dice, [], 0.1))}`);
    main['x-second'] = raw(`&second ${flow(serviceKeys(dice, [], 0.1))}`);
    web['<<'] = raw(dice.pick(['*first', '[*first, *second]'], ['*third']));
  }
  if (dice.chance(0.3)) {
    const root = serviceKeys(dice, [], 0.05);
    const service = dice.pick(['base', 'root']);
    const held =
      service === 'root' ? { root } : { base: { extends: 'root', ...serviceKeys(dice, [], 0.1) }, root };
    files['base/common.yaml'] = yaml({ services: held, volumes: { unused: null } });
    const bases = [...names.slice(0, -1), { file: 'base/common.yaml', service }];
    const base = dice.pick(bases, ['web', 'nobody', { file: 'none.yaml', service }]);
    services.web = { ...tagged(dice, web), image: 'web', extends: base } as any;
  }
  if (dice.chance(0.25)) {
    for (const file of ['part/a.yaml', 'part/b.yaml']) {
      const service = {
        [dice.pick(['extra', 'extra', 'web'])]: { image: file, ...serviceKeys(dice, [], 0.1) },
      };
      files[file] = yaml({
        name: 'ignored',
        services: service,
        ...dice.fields(0.3, { volumes: () => ({ data: { labels: ['from=part'] } }) }),
      });
    }
    const entries = [
      'part/a.yaml',
      { path: 'part/b.yaml', env_file: 'part/other.env' },
      { path: ['part/b.yaml', 'part/a.yaml'], project_directory: 'base' },
    ];
    main.include = dice.some<unknown>(2, entries, ['none.yaml']);
  }
  if (dice.fault()) main[dice.pick(['service', 'web'])] = { image: 'x' };

  const found = dice.pick(['compose.yaml', 'compose.yaml', 'docker-compose.yml']);
  call.found = found;
  files[found] = yaml({ ...main, services, ...declarations(dice, true) });
  if (dice.chance(0.6)) {
    const changed = dice
      .some(2, names)
      .map((name) => [
        name,
        dice.chance(0.03) ? raw('!reset null') : tagged(dice, keysFor(name, 0.15), services[name]),
      ]);
    const override = yaml({ services: Object.fromEntries(changed), ...declarations(dice, false) });
    const way = dice.pick(['beside', 'beside', 'document', 'named', 'listed', 'passed over']);
    if (way === 'document') files[found] += `---\n${override}`;
    else if (way === 'named' || way === 'listed') files['part/over.yaml'] = override;
    else
      files[dice.pick(['compose.override.yml', 'compose.override.yaml', 'docker-compose.override.yml'])] =
        override;
    if (way === 'named') call.named = [found, 'part/over.yaml'];
    if (way === 'passed over') call.named = [found];
    if (way === 'listed') setting('COMPOSE_FILE', `${found}:part/over.yaml`);
  }

  if (dice.chance(0.1)) call.name = dice.pick(['given-1'], ['Given']);
  if (dice.chance(0.15)) setting('COMPOSE_PROJECT_NAME', dice.pick(['from_variable'], ['_x']));
  if (dice.chance(0.3)) call.profiles = dice.some(2, ['debug', 'other', '*']);
  if (dice.chance(0.3)) setting('COMPOSE_PROFILES', dice.pick(['tools', 'other, debug']));
  if (dice.chance(0.1)) call.envFiles = dice.some(2, ['other.env', 'part/other.env'], ['none.env']);
  return { folder: dice.pick(['shop', '_My App.v2-x']), files, call };
}

/** Puts `!override` on some keys, and `!reset` or `null` on some that `base` has. */
function tagged(
  dice: Dice,
  keys: Record<string, any>,
  base: Record<string, any> = keys,
): Record<string, unknown> {
  const result = { ...keys };
  for (const [key, value] of Object.entries(keys))
    if (key !== '<<' && typeof value === 'object' && value && dice.chance(0.1))
      result[key] = raw(`!override ${flow(value)}`);
  for (const key of Object.keys(base)) {
    if (['<<', 'image', 'extends'].includes(key) || !dice.chance(0.1)) continue;
    result[key] = dice.pick(
      base === keys ? [raw('!reset null')] : [raw('!reset null'), raw('!reset []'), null],
    );
  }
  return result;
}

/** The first file declares all that services use. A later one changes some. */
function declarations(dice: Dice, first: boolean): Record<string, unknown> {
  const named = [null, {}, { name: 'own-${SET}' }];
  const external = [{ external: true }, { external: 'true', name: 'outside' }, { external: { name: 'old' } }];
  const bound = (more: object) => ({ ...more, driver_opts: { type: 'none', o: 'bind', device: './kept' } });
  const volume = () =>
    dice.pick<unknown>(
      first ? [...named, ...external, bound({ driver: 'local' }), bound({}), { labels: ['a=b'] }] : named,
      [{ external: true, driver: 'local' }, { drivers: 'local' }],
    );
  const ipam = {
    config: [
      {
        subnet: dice.pick(['10.0.0.0/24', '10.1.0.0/24']),
        ...dice.fields(0.5, { gateway: () => '10.0.0.1' }),
      },
    ],
  };
  const network = () =>
    dice.pick<unknown>(
      [
        ...named,
        ...(first ? external : []),
        { driver: 'bridge', internal: true, enable_ipv6: false, driver_opts: { mtu: 1400 } },
        { ipam },
      ],
      [[]],
    );
  const content = (...more: object[]) =>
    dice.pick(
      [
        { file: './secret.txt' },
        { file: '~/x', name: 'own' },
        { environment: 'SET' },
        { external: true },
        ...more,
      ],
      [{}, { file: 'a', environment: 'B' }],
    );
  if (!first)
    return dice.fields(0.3, { volumes: () => ({ data: volume() }), networks: () => ({ front: network() }) });
  return {
    volumes: { data: volume(), logs: volume() },
    networks: { front: network(), back: network(), ...dice.fields(0.2, { default: network }) },
    secrets: { key: content(), token: content() },
    configs: { site: content(), motd: content({ content: 'hello $SET $$' }) },
  };
}
