/** What `npm run build` makes beside the compiled code: the chart and the console's pages. */
import { readFile } from 'node:fs/promises';

/** Tests load this file from src/, and everything else from dist/src/. */
export const ASSETS = new URL(
  import.meta.url.endsWith('.ts') ? '../../dist/assets/' : '../../assets/',
  import.meta.url,
);

export function readAsset(name: string): Promise<string> {
  return readFile(new URL(name, ASSETS), 'utf8');
}
