import { readFileSync } from 'node:fs';
import { docker, importBusybox } from './rig-docker.ts';
import { findProgram, runProgram } from './rig-programs.ts';

/** The image that examples/grpc-executor.yaml names. */
const GRPCURL_IMAGE = 'fullstorydev/grpcurl:latest-alpine';

/**
 * Makes a stand-in for that image from this machine's busybox and grpcurl, and gives its name. Like the real
 * one it does not run as root. The suite needs `docker` and `grpcurl`.
 */
export async function importGrpcurl(image = GRPCURL_IMAGE, client = docker): Promise<string> {
  const program = findProgram('grpcurl');
  if (!program) throw new Error('grpcurl is not installed');
  // conda-forge's build needs only the system's loader, which ldd then leaves out. Node's list has it.
  const listed = [program, process.execPath].map((path) => runProgram('ldd', [path]).catch(() => ''));
  const [own = '', nodes = ''] = await Promise.all(listed);
  const linked = own + (/\s\/\S*\/ld-.*/.exec(nodes)?.[0] ?? '');
  const libraries = (linked.match(/\/\S+(?= \(0x)/g) ?? []).map((path) => [
    path.slice(1),
    readFileSync(path),
  ]);
  await importBusybox(
    image,
    {
      files: { ...Object.fromEntries(libraries), 'bin/grpcurl': readFileSync(program) },
      changes: ['USER 100', 'ENTRYPOINT ["/bin/grpcurl"]'],
    },
    client,
  );
  return image;
}
