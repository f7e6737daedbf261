/** Kubeconfigs as people have them. Each must reach a real API server as the right user. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { stringify } from 'yaml';
import { KubeClient, type ClientOptions } from '../../src/kube/client.ts';
import { UserError } from '../../src/util/errors.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { succeed } from '../support/commands.ts';

const REVIEWS = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview', plural: 'selfsubjectreviews' };
const scratch = sandbox.scratchDirectory('usher-kubeconfig-');
let cluster: sandbox.Cluster;
let files = 0;

const read = (path: string) => readFileSync(join(scratch.path, path), 'utf8');
const base64 = (path: string) => Buffer.from(read(path)).toString('base64');
const tokenOf = (user: 'admin' | 'usher' | 'kueue'): string =>
  JSON.parse(readFileSync(cluster.kubeconfigFor(user), 'utf8')).users[0].user.token;

function write(path: string, text: string) {
  const full = join(scratch.path, path);
  mkdirSync(dirname(full), { recursive: true });
  writeFileSync(full, text, { mode: 0o700 });
  return full;
}

function parts(user: object, more: object = {}) {
  return {
    'current-context': 'dev',
    contexts: [{ name: 'dev', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: cluster.server, 'certificate-authority': 'pki/ca.crt', ...more } }],
    users: [{ name: 'u', user }],
  };
}

const file = (content: object | string) =>
  write(`config-${++files}`, typeof content === 'string' ? content : stringify(content));

function clientOf(options: ClientOptions) {
  const client = new KubeClient(options);
  onTestFinished(() => client.close());
  return client;
}

async function userOf(client: KubeClient) {
  return (await client.create<{ status: { userInfo: { username: string } } }>(REVIEWS, { metadata: {} })).status
    .userInfo.username;
}

const whoami = async (content: object | string) => userOf(clientOf({ kubeconfig: file(content) }));

/** A plugin in bin/, named by a path relative to the kubeconfig. `status` is a JavaScript expression. */
function plugin(status: string, more: object = {}) {
  const name = `bin/login-${++files}.cjs`;
  const source = `const fs = require('fs'), info = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
    fs.appendFileSync(__filename + '.calls', JSON.stringify(info) + '\\n');
    console.log(JSON.stringify({ kind: 'ExecCredential', apiVersion: info.apiVersion, status: ${status} }));`;
  write(name, `#!${process.execPath}\n${source}`);
  const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: `./${name}`, env: null, ...more };
  return {
    exec,
    calls: () =>
      read(`${name}.calls`)
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
  };
}

beforeAll(async () => {
  mkdirSync(join(scratch.path, 'pki'));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=alice';
  await succeed('openssl', `${request} -keyout pki/alice.key -out pki/alice.crt`.split(' '), { cwd: scratch.path });
  // Self-signed, so it is its own authority.
  const apiServerArgs = [`--client-ca-file=${join(scratch.path, 'pki/alice.crt')}`];
  cluster = await sandbox.startCluster({ crds: false, planCrd: false, apiServerArgs });
  write('pki/ca.crt', readFileSync(join(cluster.directory, 'apiserver.crt'), 'utf8'));
});
afterAll(() => Promise.all([cluster.stop(), scratch.remove()]));
afterEach(() => void vi.unstubAllEnvs());

describe('credentials', () => {
  it('client certificates, by relative path or inline', async () => {
    expect(await whoami(parts({ 'client-certificate': 'pki/alice.crt', 'client-key': './pki/alice.key' }))).toBe(
      'alice',
    );
    const inline = { 'client-certificate-data': base64('pki/alice.crt'), 'client-key-data': base64('pki/alice.key') };
    const authority = { 'certificate-authority': undefined, 'certificate-authority-data': base64('pki/ca.crt') };
    expect(await whoami(parts(inline, authority))).toBe('alice');
  });

  it('a token file that ends in CRLF', async () => {
    write('secrets/token', `${tokenOf('usher')}\r\n`);
    expect(await whoami(parts({ tokenFile: 'secrets/token' }))).toBe('usher');
  });

  it('impersonation', async () => {
    expect(await whoami(parts({ token: tokenOf('admin'), as: 'bob' }))).toBe('bob');
  });

  it('an exec plugin, run once for many calls and told its version and cluster', async () => {
    const more = { args: [tokenOf('usher').slice(0, 8)], env: [{ name: 'REST', value: tokenOf('usher').slice(8) }] };
    const { exec, calls } = plugin('{ token: process.argv[2] + process.env.REST }', {
      ...more,
      provideClusterInfo: true,
    });
    const client = clientOf({ kubeconfig: file(parts({ exec })) });
    expect(await Promise.all([client, client, client].map(userOf))).toEqual(['usher', 'usher', 'usher']);
    const spec = { interactive: false, cluster: { server: cluster.server } };
    expect(calls()).toMatchObject([{ apiVersion: 'client.authentication.k8s.io/v1', spec }]);
  });

  it('an exec plugin that gives a certificate', async () => {
    const { exec } = plugin(
      JSON.stringify({ clientCertificateData: read('pki/alice.crt'), clientKeyData: read('pki/alice.key') }),
    );
    expect(await whoami(parts({ exec }))).toBe('alice');
  });

  it('a revoked token is fetched again, from the same context though the current one has changed', async () => {
    const token = write('secrets/rotating', 'revoked');
    const { exec } = plugin(
      `{ token: fs.readFileSync('${token}', 'utf8'), expirationTimestamp: '2999-01-01T00:00:00Z' }`,
    );
    const config = parts({ exec });
    config.contexts.push({ name: 'prod', context: { cluster: 'c', user: 'root' } });
    config.users.push({ name: 'root', user: { token: tokenOf('admin') } });
    const kubeconfig = file(config);
    const client = clientOf({ kubeconfig });
    await expect(userOf(client)).rejects.toMatchObject({ code: 401 });
    writeFileSync(kubeconfig, stringify({ ...config, 'current-context': 'prod' }));
    writeFileSync(token, tokenOf('usher'));
    expect(await sandbox.waitFor('the new token', () => userOf(client))).toBe('usher');
  });
});

describe('files', () => {
  it('several in KUBECONFIG: the first to define a name wins, and each has its own directory', async () => {
    const { clusters, contexts } = parts({}, { 'certificate-authority': '../pki/ca.crt' });
    const users = (user: 'usher' | 'kueue') => [{ name: 'u', user: { token: tokenOf(user) } }];
    const paths = [
      join(scratch.path, 'missing'),
      file(''),
      file({ 'current-context': '', clusters: null, users: users('usher') }),
      '',
      write('elsewhere/config', stringify({ 'current-context': 'dev', clusters, contexts, users: users('kueue') })),
      file({ 'current-context': 'other', clusters: [{ name: 'broken', cluster: {} }] }),
    ];
    vi.stubEnv('KUBECONFIG', paths.join(delimiter));
    expect(await userOf(clientOf({}))).toBe('usher');
    expect(await userOf(clientOf({ kubeconfig: cluster.kubeconfig }))).toBe('admin');
  });

  it('~/.kube/config, with its context’s namespace', async () => {
    const config = parts({ token: tokenOf('usher') }, { 'certificate-authority': '../../pki/ca.crt' });
    Object.assign(config.contexts[0]!.context, { namespace: 'team-a' });
    write('home/.kube/config', stringify(config));
    vi.stubEnv('KUBECONFIG', undefined).stubEnv('HOME', join(scratch.path, 'home'));
    const client = clientOf({});
    expect([await userOf(client), client.connection.namespace]).toEqual(['usher', 'team-a']);
  });

  it.each<[string, (text: string) => string]>([
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['a byte order mark', (text) => `\ufeff${text}`],
    ['a document marker and comments', (text) => `# mine\n---\n${text}# end`],
    ['a slash after the server', (text) => text.replace(cluster.server, '$&/')],
    ['names that are numbers', (text) => text.replaceAll('dev', '2024')],
    ['`yes` for true', (text) => text.replace('certificate-authority: pki/ca.crt', 'insecure-skip-tls-verify: yes')],
    ['a merge key', (text) => text.replace(/(certificate-authority: .*)/, '<<: { $1 }')],
  ])('%s', async (_, retype) => {
    expect(await whoami(retype(stringify(parts({ token: tokenOf('usher') }))))).toBe('usher');
  });
});

describe('a fault is named, and no credential is quoted', () => {
  const exec = (script: string) => parts({ exec: { command: process.execPath, args: ['-e', script] } });
  it.each<[string, () => object | string, RegExp]>([
    ['bad YAML', () => 'users:\n- user: {token: "hunter2}\n', /line \d+ is not valid YAML/],
    ['not a kubeconfig', () => 'hunter2', /the file has the wrong shape/],
    ['no current context', () => ({ ...parts({}), 'current-context': '' }), /has no current-context/],
    ['an unknown context', () => ({ ...parts({}), 'current-context': 'gone' }), /has no context "gone"/],
    ['an unknown user', () => ({ ...parts({}), users: [] }), /has no user "u"/],
    ['no server', () => parts({}, { server: undefined }), /has no cluster with an https:\/\/ server/],
    ['a missing key file', () => parts({ 'client-key': 'pki/gone.key' }), /pki\/gone\.key/],
    ['groups to impersonate', () => parts({ as: 'bob', 'as-groups': ['ops'] }), /sets as-groups/],
    ['a missing plugin', () => parts({ exec: { command: './bin/gone' } }), /bin\/gone ENOENT/],
    ['a plugin that fails', () => exec('console.error("please log in"); process.exit(1)'), /\(please log in\)/],
    ['a plugin that fails in silence', () => exec('process.exit(1)'), /the exec plugin failed/],
    ['a plugin that prints a bare token', () => exec('console.log("hunter2")'), /printed no ExecCredential/],
    ['a plugin that prints other JSON', () => exec('console.log(`{"token":"hunter2"}`)'), /printed no ExecCredential/],
  ])('%s', async (_, content, expected) => {
    const error = await whoami(content()).catch((caught) => caught);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(expected);
    expect(error.message).not.toContain('hunter2');
  });
});
