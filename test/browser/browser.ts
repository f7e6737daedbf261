/** Real Chromium, and a local page in place of stately.ai's. */
import { build } from 'esbuild';
import { chromium, type Browser, type Page } from 'playwright-core';
import ts from 'typescript';
import { expect, onTestFinished } from 'vitest';
import { listen } from '../../src/util/http.ts';
import { chromiumPath } from '../support/programs.ts';

export function launch() {
  const executablePath = chromiumPath();
  // Chromium's own background calls resolve to nothing.
  return chromium.launch({ executablePath, args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'] });
}

/** A page whose test fails if it asks for anything beyond loopback, throws, or breaks its own content policy. */
export async function openPage(browser: Browser, url: string) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
  context.setDefaultTimeout(60_000);
  const faults: string[] = [];
  context.on('request', (request) => new URL(request.url()).hostname === '127.0.0.1' || faults.push(request.url()));
  context.on('weberror', (error) => faults.push(String(error.error())));
  context.on('console', (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

export const textOf = (page: Page, selector: string) =>
  expect.poll(async () => (await page.locator(selector).allTextContents()).join('\n'));

/** The elements that are wider than the window, or that hide some of their text. */
export function overflowing(page: Page) {
  return page.evaluate<string[]>(`[...document.querySelectorAll('html, body *:not(svg *, input)')]
    .filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth > 0)
    .map((each) => each.cloneNode().outerHTML)`);
}

/** It listens with the package's own receiver, and keeps what comes in `received`. */
export async function startInspectorPage() {
  const contents = `
    import { createBrowserReceiver } from '@statelyai/inspect';
    window.received = [];
    createBrowserReceiver().subscribe((message) => window.received.push(message));`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    write: false,
  });
  return listen({ host: '127.0.0.1', port: 0 }, 'the test', ({ url }, response) => {
    if (url === '/receiver.js') response.setHeader('content-type', 'text/javascript').end(outputFiles[0]!.text);
    else response.setHeader('content-type', 'text/html').end('<script src="/receiver.js"></script>');
  });
}

/** What the compiler says of each list of messages as the package's `StatelyInspectionEvent[]`. */
export function typeErrors(...lists: object[][]) {
  const path = `${import.meta.dirname}/messages.ts`;
  // JSON drops the keys whose value is undefined, which these types ask for by name.
  const literal = (message: { type?: string; snapshot?: object }) => {
    const absent =
      { '@xstate.actor': 'parentId: undefined,', '@xstate.event': 'sourceId: undefined,' }[message.type!] ?? '';
    const snapshot =
      message.type === '@xstate.snapshot'
        ? `snapshot: { output: undefined, error: undefined, ...${JSON.stringify(message.snapshot)} }`
        : '';
    return `{ ${absent} ...${JSON.stringify(message)}, ${snapshot} }`;
  };
  const text = [
    `import type { StatelyInspectionEvent } from '@statelyai/inspect';`,
    ...lists.map((list) => `[${list.map(literal)}] as const satisfies readonly StatelyInspectionEvent[];`),
  ].join('\n');
  const options = {
    strict: true,
    skipLibCheck: true,
    types: [],
    lib: ['lib.es2022.d.ts'],
    module: ts.ModuleKind.NodeNext,
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === path ? text : ts.sys.readFile(name));
  const program = ts.createProgram([path], options, host);
  const file = program.getSourceFile(path)!;
  const errors = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
  const lineOf = (start = 0) => file.getLineAndCharacterOfPosition(start).line;
  // An error in the import counts against every list.
  return lists.map((_, index) =>
    errors
      .filter(({ start }) => [0, index + 1].includes(lineOf(start)))
      .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, ' ')),
  );
}
