/** Finds and merges kubeconfigs as kubectl does. The client library's own merge lets the last file win, or throws. */
import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { YAMLParseError, parse } from 'yaml';
import { z } from 'zod';
import { UserError, messageOf } from '../util/errors.ts';

export interface KubeconfigChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
}

const section = z.record(z.string(), z.unknown());
const entries = z
  .array(
    z.looseObject({
      name: z.coerce.string(),
      cluster: section.nullish(),
      user: section.nullish(),
      context: section.nullish(),
    }),
  )
  .nullish();
const fileSchema = z.object({
  'current-context': z.coerce.string().optional(),
  clusters: entries,
  users: entries,
  contexts: entries,
});
const execSchema = z.looseObject({
  apiVersion: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
  env: z.array(z.unknown()).nullish(),
});
const text = z.coerce.string().nullish();
const clusterSchema = z.object({
  server: z.string(),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
  'disable-compression': z.boolean().nullish(),
});
const userSchema = z.object({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  exec: z.unknown().optional(),
  'auth-provider': z.looseObject({ name: z.string() }).nullish(),
});
const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The chosen context. */
export interface Kubeconfig {
  readonly cluster: z.infer<typeof clusterSchema>;
  readonly user: z.infer<typeof userSchema>;
  readonly namespace: string;
  /** Reads the files again. */
  readonly reload: () => Kubeconfig;
}

type Section = z.infer<typeof section>;

interface File extends z.infer<typeof fileSchema> {
  directory: string;
}

function readFile(path: string): File {
  try {
    // A pretty error quotes the line, which may hold a credential.
    const content: unknown = parse(readFileSync(path, 'utf8'), {
      prettyErrors: false,
      uniqueKeys: false,
      // As kubectl reads it: `yes` is true, and `<<` merges.
      version: '1.1',
      logLevel: 'error',
    });
    return { ...fileSchema.parse(content ?? {}), directory: dirname(resolve(path)) };
  } catch (error) {
    let cause = messageOf(error);
    if (error instanceof z.ZodError) cause = `${error.issues[0]?.path.join('.') || 'the file'} has the wrong shape`;
    if (error instanceof YAMLParseError) {
      const line = readFileSync(path, 'utf8').slice(0, error.pos[0]).split('\n').length;
      cause = `line ${line} is not valid YAML: ${error.code}`;
    }
    throw new UserError(`Cannot read kubeconfig ${path} (${cause}); mend it, or name another with --kubeconfig.`);
  }
}

/** The first file that defines a name wins, and its relative paths count from that file. */
function find(files: File[], kind: 'cluster' | 'user' | 'context', name: unknown): Section | undefined {
  for (const file of files) {
    const entry = file[`${kind}s`]?.find((candidate) => candidate.name === String(name));
    if (!entry) continue;
    const found = { ...entry[kind] };
    for (const key of ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile']) {
      if (typeof found[key] === 'string' && found[key]) found[key] = resolve(file.directory, found[key]);
    }
    const exec = z.looseObject({ command: z.string().includes('/') }).safeParse(found.exec).data;
    if (exec) found.exec = { ...exec, command: resolve(file.directory, exec.command) };
    return found;
  }
  return undefined;
}

/** The library does not tell a plugin which version to answer in, or for which cluster, and several need to know. */
function withExecInfo(exec: unknown, cluster: Section): unknown {
  const plugin = execSchema.safeParse(exec).data;
  if (!plugin) return exec;
  const { 'certificate-authority': _file, extensions: _extensions, ...info } = cluster;
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? info : undefined };
  const value = JSON.stringify({ kind: 'ExecCredential', apiVersion: plugin.apiVersion, spec });
  return { ...plugin, env: [...(plugin.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value }] };
}

function inCluster(host: string, port = '443'): Kubeconfig {
  const namespace = join(SERVICE_ACCOUNT, 'namespace');
  const scheme = ['80', '8080', '8001'].includes(port) ? 'http' : 'https';
  return {
    cluster: {
      server: `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': join(SERVICE_ACCOUNT, 'ca.crt'),
    },
    user: { tokenFile: join(SERVICE_ACCOUNT, 'token') },
    namespace: (existsSync(namespace) && readFileSync(namespace, 'utf8').trim()) || 'default',
    reload: () => inCluster(host, port),
  };
}

export function loadKubeconfig(choice: KubeconfigChoice, env: NodeJS.ProcessEnv = process.env): Kubeconfig {
  const candidates = env.KUBECONFIG
    ? env.KUBECONFIG.split(delimiter).filter(Boolean)
    : [join(homedir(), '.kube', 'config')];
  const paths = choice.kubeconfig ? [choice.kubeconfig] : candidates.filter((path) => existsSync(path));
  if (paths.length === 0) {
    if (!env.KUBERNETES_SERVICE_HOST) {
      throw new UserError(`No kubeconfig at ${candidates.join(' or ')}; name one with --kubeconfig or KUBECONFIG.`);
    }
    return inCluster(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT);
  }

  const files = paths.map(readFile);
  const where = paths.join(delimiter);
  const name =
    choice.context ?? files.map((file) => file['current-context']).find((current) => current && current !== 'null');
  if (!name) throw new UserError(`Kubeconfig ${where} has no current-context; choose one with --context.`);
  const context = find(files, 'context', name);
  if (!context)
    throw new UserError(`Kubeconfig ${where} has no context "${name}"; choose one that it has with --context.`);
  const cluster = find(files, 'cluster', context.cluster);
  if (typeof cluster?.server !== 'string' || !/^https?:$/.test(URL.parse(cluster.server)?.protocol ?? '')) {
    throw new UserError(
      `Context "${name}" of kubeconfig ${where} has no cluster with an https:// server; add one, or choose another with --context.`,
    );
  }
  const user = context.user ? find(files, 'user', context.user) : {};
  if (!user) {
    throw new UserError(
      `Kubeconfig ${where} has no user "${String(context.user)}" for context "${name}"; add it, or choose another with --context.`,
    );
  }
  const unsupported = ['as-groups', 'as-uid', 'as-user-extra'].find((key) => Object.keys(user[key] ?? {}).length > 0);
  if (unsupported) {
    throw new UserError(
      `User "${String(context.user)}" of kubeconfig ${where} sets ${unsupported}, which usher cannot send; impersonate with "as" alone.`,
    );
  }
  user.exec &&= withExecInfo(user.exec, cluster);
  const parsed = z
    .object({ cluster: clusterSchema, user: userSchema })
    .safeParse({ cluster, user: { tokenFile: user['token-file'], ...user } });
  if (!parsed.success) {
    const field = parsed.error.issues[0]?.path.join('.');
    throw new UserError(`In context "${name}" of kubeconfig ${where}, ${field} has the wrong shape; mend it.`);
  }
  return {
    ...parsed.data,
    namespace: String(context.namespace ?? '').trim() || 'default',
    // A `kubectl config use-context` must not move a running worker to another cluster.
    reload: () => loadKubeconfig({ ...choice, context: name }, env),
  };
}
