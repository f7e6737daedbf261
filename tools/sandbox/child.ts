/** Child processes and directories that cannot outlive this process, even if it is killed. */
import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export interface Server {
  /** Throws, with the end of its output, if it has exited. */
  readonly assertRunning: () => void;
  readonly kill: () => Promise<void>;
}

export interface Child extends Server {
  readonly pid: number;
  /** The latest lines of stdout and stderr. */
  readonly logs: readonly string[];
  readonly onLine: (listener: (line: string) => void) => void;
  readonly exited: Promise<Exit>;
  readonly running: () => boolean;
  readonly signal: (signal: NodeJS.Signals) => void;
}

const KEPT_LINES = 20_000;
/** A subshell reads a pipe from us. A line releases it; the pipe's end means that we died. */
const TETHER = '(read -r _ <&3 || kill -9 $$) >/dev/null 2>&1 & exec "$@" 3<&-';

export function startChild(name: string, command: readonly string[], env: NodeJS.ProcessEnv = process.env): Child {
  // In a group of its own, so that Ctrl-C reaches us alone and we stop things in order.
  const child = spawn('/bin/sh', ['-c', TETHER, name, ...command], {
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
  });
  const [, stdout, stderr, tether] = child.stdio as unknown as [null, Socket, Socket, Socket];
  const logs: string[] = [];
  const readers = [stdout, stderr].map((input) => createInterface({ input }));
  const onLine: Child['onLine'] = (listener) => readers.forEach((reader) => reader.on('line', listener));
  onLine((line) => {
    if (logs.push(line) > 2 * KEPT_LINES) logs.splice(0, KEPT_LINES);
  });
  tether.on('error', () => undefined).resume();
  child.on('exit', () => tether.end('\n'));
  child.on('error', (error) => logs.push(error.message));
  let exit: Exit | undefined;
  const exited = new Promise<Exit>((resolve) =>
    child.on('close', (code, signal) => resolve((exit = { code, signal }))),
  );
  return {
    pid: child.pid ?? NaN,
    logs,
    onLine,
    exited,
    running: () => !exit,
    signal: (signal) => void child.kill(signal),
    assertRunning: () => {
      if (exit) throw new Error(`${name} exited (${exit.signal ?? exit.code}):\n${logs.slice(-15).join('\n')}`);
    },
    kill: async () => {
      child.kill('SIGKILL');
      await exited;
    },
  };
}

export interface Scratch {
  readonly path: string;
  readonly remove: () => Promise<void>;
}

export function scratchDirectory(prefix: string, parent = tmpdir()): Scratch {
  const path = mkdtempSync(join(parent, prefix));
  // The pause lets the tethered servers die before their files go.
  const janitor = spawn('/bin/sh', ['-c', 'read -r _ || { sleep 1; rm -rf "$0"; }', path], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  janitor.unref();
  (janitor.stdin as Socket).on('error', () => undefined).unref();
  return {
    path,
    remove: async () => {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      janitor.stdin.end('\n');
    },
  };
}
