/** Reading the manifests of deploy/. */
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { PACKAGE_ROOT } from '../../tools/sandbox/index.ts';
import { succeed } from './commands.ts';

/** USHER_TEST_DEPLOY points the tests at another release's manifests. */
export const DEPLOY = process.env.USHER_TEST_DEPLOY ?? join(PACKAGE_ROOT, 'deploy');
export const CHART = join(DEPLOY, 'chart');

export interface Manifest {
  kind: string;
  metadata: { name: string; namespace?: string };
}

export function parseManifests(text: string): Manifest[] {
  return parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
}

export async function kustomize(directory: string) {
  return parseManifests(await succeed('kustomize', ['build', directory]));
}

export function find<T = Manifest>(manifests: readonly Manifest[], kind: string, name: string) {
  const found = manifests.find((each) => each.kind === kind && each.metadata.name === name);
  if (!found) throw new Error(`The manifests have no ${kind} ${name}`);
  return found as T;
}
