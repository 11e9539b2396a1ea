import { existsSync, writeFileSync } from 'node:fs';
import { type Browser, chromium, type Locator, type Page } from 'playwright-core';
import * as assert from 'uvu/assert';
import { findProgram } from '../rig-programs.ts';
import { whyNotSandboxed } from '../rig-sandbox.ts';
import type { Scope } from '../suite.ts';
import { until } from '../wait.ts';

const IPV6 = '/proc/sys/net/ipv6/conf';

export function launchChromium(): Promise<Browser> {
  // A container's link-local address would count as a change of network, at which Chromium drops its requests.
  if (!whyNotSandboxed() && existsSync(IPV6))
    for (const scope of ['all', 'default']) writeFileSync(`${IPV6}/${scope}/disable_ipv6`, '1');
  return chromium.launch({
    executablePath: findProgram('chromium'),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--disable-background-networking',
      '--disable-component-update',
    ],
  });
}

/** A page that fails its test if it throws, breaks its policy, or asks another origin for anything. */
export async function openPage(scope: Scope, browser: Browser, url: string): Promise<Page> {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
  context.setDefaultTimeout(30_000);
  const faults: string[] = [];
  const { origin } = new URL(url);
  context.on('request', (request) => {
    if (new URL(request.url()).origin !== origin) faults.push(`It asked for ${request.url()}`);
  });
  context.on('weberror', (error) => faults.push(String(error.error().stack)));
  context.on('console', (message) => {
    // A stopped agent's refused connections are expected.
    if (message.type() === 'error' && !message.text().startsWith('Failed to load'))
      faults.push(message.text());
  });
  const dropped = new Set<string>();
  context.on('requestfailed', (request) =>
    dropped.add(`${new URL(request.url()).pathname}: ${request.failure()?.errorText}`),
  );
  const page = await context.newPage();
  scope.onFailure?.(async () =>
    console.error(`\nThe page says:\n${await page.innerText('body')}\n${[...dropped].join('\n')}`),
  );
  scope.defer(async () => {
    await context.close();
    assert.equal(faults, []);
  });
  await page.goto(url);
  return page;
}

/** A card of the page, by its title. */
export const cardOf = (page: Page, name: string) => page.getByRole('region', { name, exact: true });

export async function goTo(page: Page, view: string): Promise<void> {
  await page.evaluate(`location.hash = ${JSON.stringify(`#/${view}`)}`);
}

/** Waits until all of it can be seen without scrolling. */
export async function untilInView(part: Locator): Promise<void> {
  const share = () =>
    part.evaluate(
      (element) =>
        new Promise<number>((resolve) => {
          new (globalThis as any).IntersectionObserver(([entry]) => resolve(entry.intersectionRatio)).observe(
            element,
          );
        }),
    );
  await until(async () => (await share()) > 0.98, { what: `${String(part)} to be in view` });
}
