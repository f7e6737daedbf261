/** Runs usher and kubectl as a user would, clear of the developer's own settings. */
import { execFile } from 'node:child_process';
import type { Finding } from '../../src/commands/doctor/findings.ts';
import { PACKAGE_ROOT, USHER_BIN, toolPath, type Cluster } from '../../tools/sandbox/index.ts';
import { SHIPPED_BIN } from '../../tools/sandbox/paths.ts';
import { environmentWithout } from '../../tools/sandbox/tools.ts';

export const CLEAN_ENV = environmentWithout(/^(USHER_|KUBECONFIG$|KUBERNETES_|npm_)/);

export interface Ran {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface RunOptions {
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
  readonly input?: string;
}

export function execute(command: string, args: string[], { env, cwd = PACKAGE_ROOT, input }: RunOptions = {}) {
  return new Promise<Ran>((resolve) => {
    const child = execFile(
      command,
      args,
      { cwd, env: { ...CLEAN_ENV, PATH: process.env.PATH, ...env } },
      (error, stdout, stderr) =>
        resolve({ code: error ? Number(error.code ?? 1) : 0, stdout, stderr: stderr || (error?.message ?? '') }),
    );
    child.stdin?.on('error', () => undefined).end(input);
  });
}

/** Its standard output. Throws with the rest if it fails. */
export async function succeed(command: string, args: string[], options?: RunOptions) {
  const { code, stdout, stderr } = await execute(command, args, options);
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}:\n${stderr}\n${stdout}`);
  return stdout;
}

export async function kubectl(cluster: Cluster, args: string[], input?: string) {
  const own = ['--kubeconfig', cluster.kubeconfig, '--cache-dir', `${cluster.directory}/kubectl`];
  return succeed(await toolPath('kubectl'), [...own, ...args], { input });
}

export function usher(args: string[], options?: RunOptions) {
  const needsTools = ['chaos', 'demo'].includes(args[0]!);
  return execute(process.execPath, [needsTools ? SHIPPED_BIN : USHER_BIN, ...args], options);
}

export async function doctor(args: string[], env?: NodeJS.ProcessEnv) {
  const { code, stdout, stderr } = await usher(['doctor', '-o', 'json', ...args], { env });
  if (!stdout) throw new Error(stderr);
  const { passed, findings } = JSON.parse(stdout) as { passed: boolean; findings: Finding[] };
  return { code, passed, findings, faults: faultsIn(findings) };
}

/** As `level topic: message`. */
export function faultsIn(findings: readonly Finding[]) {
  return findings.flatMap(({ level, topic, message, cure }) => (cure ? `${level} ${topic}: ${message}` : []));
}

/** Binds deploy/examples/reader-role.yaml to the user `nobody`, and gives that user's kubeconfig. */
export async function readerOf(cluster: Cluster) {
  await kubectl(cluster, ['apply', '-f', 'deploy/examples/reader-role.yaml']);
  await kubectl(cluster, ['create', 'clusterrolebinding', 'reader', '--clusterrole=usher-reader', '--user=nobody']);
  return cluster.kubeconfigFor('nobody');
}
