/** A NATS operator, account and user, made on the spot. */
import { nkeys } from '@nats-io/transport-node';

function jwt(issuer, subject, nats: object) {
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url');
  const claims = {
    jti: 'test',
    iat: 1,
    iss: issuer.getPublicKey(),
    sub: subject.getPublicKey(),
    nats: { ...nats, version: 2 },
  };
  const body = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode(claims)}`;
  return `${body}.${Buffer.from(issuer.sign(Buffer.from(body))).toString('base64url')}`;
}

const UNLIMITED = { subs: -1, data: -1, payload: -1 };

function credentialsFrom(account) {
  const user = nkeys.createUser();
  const block = (title: string, text: string) => `-----BEGIN ${title}-----\n${text}\n------END ${title}------\n\n`;
  return (
    block('NATS USER JWT', jwt(account, user, { type: 'user', ...UNLIMITED })) +
    block('USER NKEY SEED', Buffer.from(user.getSeed()).toString())
  );
}

export function operatorSetUp() {
  const [operator, account, system] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createAccount()];
  const limits = { ...UNLIMITED, conn: -1, imports: -1, exports: -1, wildcards: true };
  const preload = [account, system].map(
    (one) => `${one.getPublicKey()}: "${jwt(operator, one, { type: 'account', limits })}"`,
  );
  const config = [
    `operator: "${jwt(operator, operator, { type: 'operator' })}"`,
    `system_account: ${system.getPublicKey()}`,
    'resolver: MEMORY',
    `resolver_preload: {\n${preload.join('\n')}\n}\n`,
  ].join('\n');
  return { config, creds: credentialsFrom(account), strangerCreds: credentialsFrom(nkeys.createAccount()) };
}
