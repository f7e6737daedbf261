/** Finds each server: in KUBEBUILDER_ASSETS or PATH, else in a container, else in a package. */
import { existsSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { UserError } from '../errors.ts';
import { startChild, type Server } from './child.ts';
import { engineAnswers, startContainer, type ServerName } from './containers.ts';
import { KUBERNETES, NATS, cacheDirectory, install, type Package } from './packages.ts';

export type Tool = ServerName | 'kubectl' | 'kube-controller-manager';

const installs = new Map<Package, Promise<void>>();

function findIn(directories: readonly (string | undefined)[], name: string): string | undefined {
  return directories.flatMap((directory) => (directory ? resolve(directory, name) : [])).find(existsSync);
}

function installed(name: string): string | undefined {
  return findIn([process.env.KUBEBUILDER_ASSETS, ...(process.env.PATH ?? '').split(delimiter)], name);
}

/** The path of an executable, which is fetched if need be. */
export async function toolPath(name: Tool): Promise<string> {
  const source = name === 'nats-server' ? NATS : KUBERNETES;
  const root = join(cacheDirectory(), source.name);
  const directories = source.binDirectories.map((directory) => join(root, directory));
  const found = installed(name) ?? findIn(directories, name);
  if (found) return found;
  if (!installed(source.installer)) throw new UserError(`Cannot find ${name}; ${source.cure}.`);
  if (!installs.has(source)) installs.set(source, install(source));
  await installs.get(source);
  const fetched = findIn(directories, name);
  if (!fetched) throw new UserError(`${root} has no ${name}; delete that directory and try again.`);
  return fetched;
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
