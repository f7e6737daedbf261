import { execFile } from 'node:child_process';
import { USHER_BIN } from '../../src/sandbox/index.ts';

/** Runs a command of usher's to its end, with none of the user's settings. */
export function usher(...args: string[]) {
  return new Promise<{ code: number; stdout: string; stderr: string }>((resolve) =>
    execFile(process.execPath, [USHER_BIN, ...args], { env: {} }, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code ?? -1) : 0, stdout, stderr }),
    ),
  );
}
