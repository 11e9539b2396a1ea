/** npm and npx pass on the signal that the terminal has already sent to us, so one Ctrl-C arrives twice. */
const ECHO_MS = 500;

/** Calls `listener` in place of ending the process when it is asked to stop. */
export function onStopSignal(listener: () => void): void {
  let last = -Infinity;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process.on(signal, () => {
      if (performance.now() - last < ECHO_MS) return;
      last = performance.now();
      listener();
    });
}
