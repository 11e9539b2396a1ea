/** Harms the block files of a nats-server that is down. */
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { NatsServer } from '../rig-nats.ts';

/** A record begins with its length, whose top bit is a flag, and its sequence. It ends with a checksum. */
const HAS_HEADERS = 2 ** 31;
const CHECKSUM_BYTES = 8;

function messagesFolder({ dataDir }: NatsServer, stream: string): string {
  const streams = join(dataDir, 'jetstream', '$G', 'streams');
  const name = readdirSync(streams).find((each) => each.includes(stream));
  if (name === undefined) throw new Error(`No stream has ${stream} in its name`);
  return join(streams, name, 'msgs');
}

/** `sequence` counts from the end if it is negative. */
function locate(server: NatsServer, stream: string, sequence: number) {
  const file = join(messagesFolder(server, stream), '1.blk');
  const block = readFileSync(file);
  const records: { sequence: number; start: number; end: number }[] = [];
  for (let start = 0, end = 0; start < block.length; start = end) {
    end = start + (block.readUInt32LE(start) % HAS_HEADERS);
    // Later servers note a removal in a record whose sequence has a high bit set.
    if (block[start + 11] === 0) records.push({ sequence: block.readUInt32LE(start + 4), start, end });
  }
  const record = sequence < 0 ? records.at(sequence) : records.find((each) => each.sequence === sequence);
  if (record === undefined) throw new Error(`${file} has no message ${sequence}`);
  return { file, block, ...record };
}

/** Flips one bit in a message's body. */
export function flipBit(server: NatsServer, stream: string, sequence: number): void {
  const { file, block, end } = locate(server, stream, sequence);
  block[end - CHECKSUM_BYTES - 2] ^= 1;
  writeFileSync(file, block);
}

/** Leaves the stream as if this message and all later ones had never reached the disk. */
export function loseFrom(server: NatsServer, stream: string, sequence: number): void {
  const { file, block, start } = locate(server, stream, sequence);
  writeFileSync(file, block.subarray(0, start));
  const folder = messagesFolder(server, stream);
  for (const name of readdirSync(folder)) if (!name.endsWith('.blk')) rmSync(join(folder, name));
}
