/** The keys, tokens and kubeconfigs of one local cluster. */
import { createHmac, generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Names that tell callers apart in the audit log. All may do anything, but `nobody`, who has only what RBAC grants. */
const USERS = ['admin', 'usher', 'kueue', 'autoscaler', 'control-plane', 'nobody'] as const;

export type User = (typeof USERS)[number];

export class Credentials {
  #written = 0;

  constructor(
    private readonly directory: string,
    private readonly secret: string,
  ) {}

  /** Writes the files that they name. */
  apiServerArgs(): string[] {
    const rows = USERS.map(
      (user) => `${this.#token(user)},${user},${user}${user === 'nobody' ? '' : ',system:masters'}`,
    );
    const tokens = this.#write('tokens.csv', rows.join('\n'));
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const key = this.#write('service-account.key', privateKey.export({ type: 'sec1', format: 'pem' }));
    return [
      `--cert-dir=${this.directory}`,
      `--token-auth-file=${tokens}`,
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
      '--service-account-issuer=https://kubernetes.default.svc',
    ];
  }

  kubeconfig(user: User | { token: string }, server: string): string {
    const name = 'usher-sandbox';
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      contexts: [{ name, context: { cluster: name, user: name } }],
      clusters: [{ name, cluster: { server, 'certificate-authority': join(this.directory, 'apiserver.crt') } }],
      users: [{ name, user: { token: typeof user === 'string' ? this.#token(user) : user.token } }],
    };
    return this.#write(`kubeconfig${this.#written++ || ''}`, JSON.stringify(config, null, 2));
  }

  #token(user: User): string {
    // `nobody` must not be able to derive the others' tokens.
    return createHmac('sha256', this.secret).update(user).digest('hex');
  }

  #write(file: string, content: string | Buffer): string {
    const path = join(this.directory, file);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }
}
