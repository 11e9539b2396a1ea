import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

const cached = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'troupe/bin/nats-server');

/** The first release that can flush a write before it acknowledges it. */
const LEAST = '2.10';
/** The oldest that its makers still mend. */
const MAINTAINED = '2.14';
const DEBIAN_KEYS = '/usr/share/keyrings/debian-archive-keyring.gpg';
/** Only Debian 14 has a maintained one, and Debian 12's is too old. The packages of both of these run on 12. */
const RELEASES = ['forky', 'trixie'];

/**
 * Gets nats-server unless the agent will find a good one. With `renew`, only a maintained one is good. Failing is
 * not fatal: applications need no NATS.
 */
export function ensureNatsServer(installed = ['nats-server', '/usr/sbin/nats-server'], renew = false) {
  const has = (least) => [...installed, cached].some((program) => isAtLeast(program, least));
  const least = renew && has(LEAST) ? MAINTAINED : LEAST;
  if (has(least)) return;
  try {
    if (runs('apt-get')) unpackFirst(least);
    else if (process.platform === 'darwin' && runs('brew')) installWithHomebrew();
    else throw new Error('This machine has neither apt nor Homebrew.');
  } catch (error) {
    console.error(
      [
        `Set-up could not get nats-server ${least} or later, for pipelines.`,
        error.message,
        'Download it from https://github.com/nats-io/nats-server/releases',
        `and put it on PATH or at ${cached}`,
      ].join('\n'),
    );
  }
}

function runs(program) {
  return spawnSync(program, ['--version'], { stdio: 'ignore' }).status === 0;
}

function isAtLeast(program, least) {
  const version = /\d+\.\d+\.\d+/.exec(spawnSync(program, ['-v'], { encoding: 'utf8' }).stdout ?? '')?.[0];
  return version !== undefined && version.localeCompare(least, 'en', { numeric: true }) >= 0;
}

function run(program, args, cwd) {
  const { status, stderr, error } = spawnSync(program, args, { cwd, encoding: 'utf8', timeout: 600_000 });
  if (status !== 0) throw new Error(`${program} failed: ${error?.message ?? stderr.trim()}`);
}

function installWithHomebrew() {
  console.error('Installing nats-server with Homebrew...');
  run('brew', ['install', 'nats-server']);
}

function unpackFirst(least) {
  for (const release of RELEASES) {
    try {
      return unpackPackage(release, cached, least);
    } catch (error) {
      if (release === RELEASES.at(-1)) throw error;
    }
  }
}

/** Needs no root and installs nothing. apt checks the package against its archive's signatures. */
export function unpackPackage(release, to, least = LEAST) {
  console.error(`Unpacking nats-server to ${to}...`);
  mkdirSync(dirname(to), { recursive: true });
  const work = mkdtempSync(`${to}-`);
  try {
    download(release, work);
    const deb = readdirSync(work).find((name) => name.endsWith('.deb'));
    if (!deb) throw new Error('apt-get downloaded no package.');
    run('dpkg-deb', ['--extract', deb, 'files'], work);
    const binary = ['usr/sbin', 'usr/bin']
      .map((dir) => join(work, 'files', dir, 'nats-server'))
      .find((program) => isAtLeast(program, least));
    if (!binary) throw new Error(`${deb} holds no nats-server that is new enough and runs here.`);
    // A power cut just after set-up must not leave an empty program.
    run('sync', [binary]);
    renameSync(binary, to);
    run('sync', [dirname(to)]);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

/** With package lists of our own, since the machine's may be stale and only root may refresh them. */
function download(release, work) {
  mkdirSync(join(work, 'lists/partial'), { recursive: true });
  const settings = [`Dir::State::Lists=${work}/lists`, `Dir::Cache=${work}`, 'Acquire::Languages=none'];
  if (existsSync(DEBIAN_KEYS)) {
    const source = `deb [signed-by=${DEBIAN_KEYS}] http://deb.debian.org/debian ${release} main`;
    writeFileSync(join(work, 'sources.list'), `${source}\n`);
    settings.push(`Dir::Etc::SourceList=${work}/sources.list`, 'Dir::Etc::SourceParts=/dev/null');
  }
  const own = settings.flatMap((setting) => ['-o', setting]);
  let updateFailure = '';
  try {
    run('apt-get', [...own, 'update'], work);
  } catch (error) {
    // One broken third-party source fails the update, though the distribution's lists arrived.
    updateFailure = `${error.message}\n`;
  }
  try {
    run('apt-get', [...own, 'download', 'nats-server'], work);
  } catch (error) {
    throw new Error(updateFailure + error.message);
  }
}
