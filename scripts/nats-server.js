import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

const cached = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'troupe/bin/nats-server');

/** The first release that can flush a write before it acknowledges it. */
const LEAST = '2.10';
const DEBIAN_KEYS = '/usr/share/keyrings/debian-archive-keyring.gpg';
/** Debian 12's own package is too old. That of Debian 13 runs there too. */
const DEBIAN_13 = `deb [signed-by=${DEBIAN_KEYS}] http://deb.debian.org/debian trixie main`;

/** Gets nats-server unless the agent will find a good one. Failing is not fatal: applications need no NATS. */
export function ensureNatsServer(installed = ['nats-server', '/usr/sbin/nats-server']) {
  if ([...installed, cached].some(isNewEnough)) return;
  try {
    if (runs('apt-get')) unpackPackage();
    else if (process.platform === 'darwin' && runs('brew')) installWithHomebrew();
    else throw new Error('This machine has neither apt nor Homebrew.');
  } catch (error) {
    console.error(
      [
        `Pipelines need nats-server ${LEAST} or later, and set-up could not get it.`,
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

function isNewEnough(program) {
  const version = /\d+\.\d+\.\d+/.exec(spawnSync(program, ['-v'], { encoding: 'utf8' }).stdout ?? '')?.[0];
  return version !== undefined && version.localeCompare(LEAST, 'en', { numeric: true }) >= 0;
}

function run(program, args, cwd) {
  const { status, stderr, error } = spawnSync(program, args, { cwd, encoding: 'utf8', timeout: 600_000 });
  if (status !== 0) throw new Error(`${program} failed: ${error?.message ?? stderr.trim()}`);
}

function installWithHomebrew() {
  console.error('Installing nats-server with Homebrew...');
  run('brew', ['install', 'nats-server']);
}

/** Needs no root and installs nothing. apt checks the package against its archive's signatures. */
function unpackPackage() {
  console.error(`Unpacking nats-server to ${cached}...`);
  mkdirSync(dirname(cached), { recursive: true });
  const work = mkdtempSync(`${cached}-`);
  try {
    download(work);
    const deb = readdirSync(work).find((name) => name.endsWith('.deb'));
    if (!deb) throw new Error('apt-get downloaded no package.');
    run('dpkg-deb', ['--extract', deb, 'files'], work);
    const binary = ['usr/sbin', 'usr/bin']
      .map((dir) => join(work, 'files', dir, 'nats-server'))
      .find(isNewEnough);
    if (!binary) throw new Error(`${deb} holds no nats-server that is new enough and runs here.`);
    // A power cut just after set-up must not leave an empty program.
    run('sync', [binary]);
    renameSync(binary, cached);
    run('sync', [dirname(cached)]);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

/** With package lists of our own, since the machine's may be stale and only root may refresh them. */
function download(work) {
  mkdirSync(join(work, 'lists/partial'), { recursive: true });
  const settings = [`Dir::State::Lists=${work}/lists`, `Dir::Cache=${work}`, 'Acquire::Languages=none'];
  if (existsSync(DEBIAN_KEYS)) {
    writeFileSync(join(work, 'sources.list'), `${DEBIAN_13}\n`);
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
