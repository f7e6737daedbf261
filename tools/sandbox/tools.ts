/** Finds each server: in KUBEBUILDER_ASSETS or PATH, else in a container, else in a package. */
import { existsSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { UserError } from '../../src/util/errors.ts';
import { startChild, type Server } from './child.ts';
import { engineAnswers, startContainer, type ServerName } from './containers.ts';
import { KUBERNETES, NATS, cacheDirectory, install, type Package } from './packages.ts';

export type Tool = ServerName | 'kubectl';

const installs = new Map<Package, Promise<void>>();

function findIn(directories: readonly (string | undefined)[], name: string): string | undefined {
  return directories.flatMap((directory) => (directory ? resolve(directory, name) : [])).find(existsSync);
}

function installed(name: string): string | undefined {
  return findIn([process.env.KUBEBUILDER_ASSETS, ...(process.env.PATH ?? '').split(delimiter)], name);
}

function packageOf(name: Tool): Package {
  return name === 'nats-server' ? NATS : KUBERNETES;
}

/** The path of an executable that is installed or has been fetched. */
export function knownPath(name: Tool): string | undefined {
  const source = packageOf(name);
  const directories = source.binDirectories.map((directory) => join(cacheDirectory(), source.name, directory));
  return installed(name) ?? findIn(directories, name);
}

/** The path of an executable, which is fetched if need be. */
export async function toolPath(name: Tool): Promise<string> {
  const found = knownPath(name);
  if (found) return found;
  const source = packageOf(name);
  if (!installed(source.installer)) throw new UserError(`Cannot find ${name}; ${source.cure}.`);
  if (!installs.has(source)) installs.set(source, install(source));
  await installs.get(source);
  const fetched = knownPath(name);
  if (fetched) return fetched;
  throw new UserError(`${join(cacheDirectory(), source.name)} has no ${name}; delete that directory and try again.`);
}

/** `directory` holds every file that `args` name. */
export async function startServer(name: ServerName, args: readonly string[], directory: string): Promise<Server> {
  if (!installed(name) && (await engineAnswers())) return startContainer(name, args, directory);
  // etcd reads ETCD_* as flags, and the user's are meant for another etcd.
  return startChild(name, [await toolPath(name), ...args], environmentWithout(/^ETCD_/));
}

export function environmentWithout(names: RegExp): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !names.test(name)));
}
