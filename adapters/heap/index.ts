import { constants, PerformanceObserver, performance } from 'node:perf_hooks';
import { setFlagsFromString } from 'node:v8';

const LOOK_EVERY_MS = 5000;
/** The share of its time for which an idle event loop may still work. */
const IDLE_SHARE = 0.05;
const HEADROOM_BYTES = 24 * 2 ** 20;
const LEAST_GROWTH_PERCENT = 10;
/** A share counts from the next collection on, when far more may be alive, as after a large ledger is read. */
const MOST_GROWTH_PERCENT = 60;
const WORTHWHILE_BYTES = 8 * 2 ** 20;

/**
 * On a large machine V8 lets the heap grow to four times what is alive before it collects. That suits a small heap,
 * which would otherwise be collected all the time, and wastes much of a large one.
 */
export function limitHeapGrowth(): void {
  new PerformanceObserver((list) => {
    const kinds = list.getEntries().map((entry) => (entry as { detail?: { kind: number } }).detail?.kind);
    if (!kinds.includes(constants.NODE_PERFORMANCE_GC_MAJOR)) return;
    const percent = Math.round((100 * HEADROOM_BYTES) / process.memoryUsage().heapUsed);
    const bounded = Math.min(MOST_GROWTH_PERCENT, Math.max(LEAST_GROWTH_PERCENT, percent));
    setFlagsFromString(`--heap-growing-percent=${bounded}`);
  }).observe({ type: 'gc' });
}

/**
 * Once many objects of one place in the code have lasted a while, as a group's snapshots do, V8 makes the later ones
 * in the old generation. There they keep all that they refer to alive until the next full collection.
 */
export function allocateYoung(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}

/** Only V8's inspector offers the collection that also shrinks the heap. A session within the process opens no port. */
async function collect(): Promise<void> {
  const session = new (await import('node:inspector/promises')).Session();
  session.connect();
  await session.post('HeapProfiler.collectGarbage');
  // The session must not end inside V8's own callback.
  await new Promise(setImmediate);
  session.disconnect();
}

/**
 * Gives memory back after a burst of work. V8 grows its young generation to over 30 MB, which makes a busy
 * agent fast, and shrinks it only at a collection, which an idle agent seldom causes.
 */
export function trimHeapWhenIdle(until: AbortSignal, everyMs = LOOK_EVERY_MS): void {
  let before = performance.eventLoopUtilization();
  let trimmedBytes = 0;

  async function look(): Promise<void> {
    const { utilization } = performance.eventLoopUtilization(before);
    before = performance.eventLoopUtilization();
    if (utilization > IDLE_SHARE || process.memoryUsage().heapTotal < trimmedBytes + WORTHWHILE_BYTES) return;
    await collect();
    trimmedBytes = process.memoryUsage().heapTotal;
  }

  // Node can be built without the inspector.
  const timer = setInterval(() => void look().catch(() => clearInterval(timer)), everyMs).unref();
  until.addEventListener('abort', () => clearInterval(timer), { once: true });
}
