/** A service, or part of one, in any of the forms that its keys have. */
import { type Dice, raw, raws } from './dice.ts';
import { command, mount, NAMES, port, scalar, template } from './generate-text.ts';

/** `others` are the services that it may depend on. */
export function serviceKeys(dice: Dice, others: readonly string[], share: number): Record<string, any> {
  const one =
    (good: unknown[], bad: unknown[] = []) =>
    () =>
      dice.pick(good, bad);
  const some =
    (good: unknown[], bad: unknown[] = []) =>
    () =>
      dice.some(3, good, bad);
  const fields = (makers: Record<string, () => unknown>) => () => dice.fields(0.5, makers);
  const flag = one([true, false, 'true', 'no', '${UNSET:-true}'], ['maybe', 1, '${UNSET}']);
  const duration = one(
    ['30s', '1m30s', '1.5s', '1d', '1w', '100ms', '1500us', '0', '${UNSET:-5s}'],
    [30, '30', '1 s', '1x'],
  );
  const size = one(['1kb', '1.5G', '512m', '64MiB', '100', 1_000_000, '1 g'], ['1Gi', 'lots', true]);
  const pairs = (names: string[]) => () =>
    dice.chance(0.5)
      ? dice.times(3, () =>
          dice.pick([dice.pick(names), `${dice.pick(names)}=${template(dice)}`, '$SET=v'], [5]),
        )
      : Object.fromEntries(dice.some(3, names, ['5']).map((name) => [name, scalar(dice)]));
  const labels = pairs(['com.example.a', 'b', 'constructor', '__proto__']);
  const other = (): string => dice.pick(others, ['nobody', 'web']);
  const grants = (names: string[]) => () =>
    dice.some(2, names, ['undeclared']).map((source) => {
      const more = {
        target: one(['t', '/run/secrets/t']),
        uid: one(['1'], [1]),
        mode: one([raw('0440'), '0400', 256], ['9']),
      };
      return dice.chance(0.5) ? source : { source, ...dice.fields(0.5, more) };
    });
  const folder = one(['.', './app', '../up', '/abs', '~/src', 'https://example.com/a.git#main']);
  const build = fields({
    context: folder,
    dockerfile: one(['Other']),
    target: one(['prod']),
    args: pairs(NAMES),
    labels,
    no_cache: flag,
    tags: some(['a', 'b']),
  });
  const attachment = fields({
    aliases: some(['a', 'b']),
    ipv4_address: one(['10.0.0.5']),
    priority: one([10]),
  });
  const networks = some(['default', 'front', 'back'], ['undeclared']);
  const dependency = () => ({
    condition: dice.pick(
      ['service_started', 'service_healthy', 'service_completed_successfully'],
      ['healthy'],
    ),
    ...dice.fields(0.4, { required: flag, restart: flag }),
  });
  const keyed = (names: unknown[], make: () => unknown) =>
    Object.fromEntries(names.map((name) => [name, make()]));

  const common = dice.fields(share * 3, {
    environment: pairs(NAMES),
    env_file: () =>
      dice.chance(0.3)
        ? 'one.env'
        : dice.some<unknown>(
            3,
            [
              'one.env',
              './two.env',
              { path: 'raw.env', format: 'raw' },
              { path: 'none.env', required: false },
            ],
            ['absent.env'],
          ),
    ports: () => dice.times(3, () => port(dice)),
    volumes: () => dice.some(3, ['/data', '/etc/x', '/var/lib/y']).map((target) => mount(dice, target)),
    command: () => command(dice),
  });
  const related =
    others.length === 0
      ? {}
      : dice.fields(share * 2, {
          depends_on: () => (dice.chance(0.5) ? [other()] : keyed(dice.times(2, other), dependency)),
          links: () => [`${other()}${dice.pick(['', ':alias'])}`],
          volumes_from: () => [dice.pick([other(), `${other()}:ro`, 'container:x'])],
          [dice.pick(['pid', 'ipc'])]: () => dice.pick(['host', `service:${other()}`]),
        });
  const rest = dice.fields(share, {
    image: () => `image${template(dice)}`,
    build: () => (dice.chance(0.4) ? folder() : build()),
    entrypoint: () => command(dice),
    labels,
    sysctls: pairs(['net.core.somaxconn', 'net.ipv4.ip_forward']),
    user: one(['1000', 'a:b', '${UNSET}'], [1000, null]),
    hostname: one(['host', '$SET'], raws('2020-01-02 1.5')),
    working_dir: one(['/srv']),
    restart: one([raw('no'), 'always', 'on-failure:3', 'wrong'], [false]),
    pull_policy: one(['always', 'if_not_present', 'every_12h', 'build'], ['often']),
    privileged: flag,
    init: flag,
    read_only: flag,
    oom_kill_disable: flag,
    stop_grace_period: duration,
    stop_signal: one(['SIGINT'], [9]),
    shm_size: size,
    memswap_limit: one([-1, '2g']),
    cpu_shares: one([512, '256', 0], ['half']),
    oom_score_adj: one([-500, '100'], [2000]),
    cgroup: one(['host'], ['other']),
    healthcheck: fields({
      test: one(['curl -f $$URL || exit 1', ['CMD', 'true'], ['CMD-SHELL', 'a'], ['NONE']], [['curl'], 5]),
      interval: duration,
      timeout: duration,
      start_period: duration,
      retries: one([0, 3, '5'], [-1]),
      disable: flag,
    }),
    logging: fields({
      driver: one(['json-file', 'syslog']),
      options: fields({ 'max-size': one(['1m']), 'max-file': one([3, '4']) }),
    }),
    deploy: fields({
      restart_policy: fields({
        condition: one(['any', 'none']),
        max_attempts: one([0, '3']),
        delay: duration,
      }),
      placement: one([{ constraints: ['a==b'] }]),
      resources: fields({
        limits: fields({ cpus: one([0.5, '1.25'], ['many']), memory: one(['1g'], [100]), pids: one([10]) }),
        reservations: fields({
          memory: one(['20M']),
          devices: () => [
            {
              capabilities: ['gpu'],
              ...dice.pick<object>(
                [{}, { count: 'all' }, { count: 2 }, { device_ids: ['0'] }],
                [{ count: 1, device_ids: ['0'] }],
              ),
            },
          ],
        }),
      }),
    }),
    ulimits: fields({
      nofile: one([1024, '2048', { soft: 1, hard: '2' }], [{ soft: 1 }, 'many']),
      memlock: one([-1, 0]),
    }),
    extra_hosts: () =>
      dice.chance(0.5)
        ? dice.some(3, ['a:1.1.1.1', 'b=::1', 'c:[::2]', 'd:host-gateway', 'e=1.1.1.1,2.2.2.2'], ['a', ':1'])
        : dice.fields(0.6, { f: one(['3.3.3.3', ['4.4.4.4', '::4']]), g: one(['[::5]'], [5]) }),
    devices: some(
      [
        '/dev/a',
        '/dev/b:/dev/a',
        '/dev/c:/dev/d:r',
        'vendor.com/gpu=all',
        { source: '/dev/e', target: '/dev/f' },
      ],
      ['a:b:c:d'],
    ),
    expose: some([80, '80', '81/udp', '90-92'], [1.5]),
    cap_add: () => dice.times(3, one(['NET_ADMIN', 'SYS_TIME'], [1])),
    security_opt: some(['no-new-privileges:true', 'label:disable']),
    group_add: some(['audio', 44]),
    dns: one(['1.1.1.1', ['1.1.1.1', '8.8.8.8'], '${UNSET}']),
    tmpfs: one(['/run', ['/tmp:size=1m', '/run']], ['/data']),
    secrets: grants(['key', 'token']),
    configs: grants(['site', 'motd']),
    networks: () =>
      dice.chance(0.5) ? networks() : keyed(networks(), () => (dice.chance(0.3) ? null : attachment())),
    'x-note': () => template(dice),
  });
  // These clash with others, so they are rarer.
  const rare = dice.fields(share / 4, {
    network_mode: () =>
      dice.pick(['host', 'none', 'container:x', ...others.map((name) => `service:${name}`)]),
    container_name: one(['one', 'two', 'three'], ['x']),
    scale: one([0, 1, '2'], [-1]),
    mem_limit: one(['1g', 1_073_741_824]),
    cpus: one([0.5, '0.50']),
    profiles: some(['debug', 'tools']),
    gpus: () => [{ driver: 'nvidia', ...dice.fields(0.5, { count: one([1, 'all']) }) }],
    post_start: () => [{ command: 'a b', user: 'root' }],
    label_file: one(['two.env']),
  });
  const wrong = dice.fault()
    ? dice.pick([{ enviroment: {} }, { ports: '80' }, { volumes: {} }, { healthcheck: { tests: [] } }])
    : {};
  return { ...common, ...related, ...rest, ...rare, ...wrong };
}
