/** Keeps a password that was typed in the wrong place out of messages, logs and heartbeats. */
import type { Command } from 'commander';
import { UserError } from '../util/errors.ts';

/** What comes before the last `@` of `nats://token@host` or `user:password@host`, but not of an image's digest. */
const LOGINS = [/:\/\/(.+)@/s, /^(?:-[^=]*=)?([^:]*:(?!\/\/).*)@(?!sha256:)/s];
const URL_WITH_LOGIN = /(nats|tls|wss?):\/\/.+@/is;
/** Hiding a shorter password would mangle the words of a message, and so give it away. */
const SHORTEST_HIDDEN = 4;

function givenSecrets(): string[] {
  const variables = Object.entries(process.env).flatMap(([name, value = '']) =>
    name.startsWith('USHER_') ? value : [],
  );
  const given = process.argv.slice(2);
  const logins = [...given, ...variables].flatMap((value) => LOGINS.flatMap((login) => login.exec(value)?.[1] ?? []));
  const passwords = [
    process.env.USHER_NATS_PASSWORD ?? '',
    ...given.filter((_, at) => given[at - 1] === '--nats-password'),
  ];
  return [...logins, ...passwords.filter(({ length }) => length >= SHORTEST_HIDDEN)];
}

export function hideSecrets(message: string): string {
  // An unknown flag may be a misspelt --nats-password, so its value is never shown.
  const text = message.replace(/(unknown (?:option|command) '[^=\s]*)[=\s].*'/s, "$1'");
  return givenSecrets().reduce((hidden, secret) => hidden.replaceAll(secret, '***'), text);
}

/** A flag that takes any text, such as --worker-id, would carry the password far. */
export function refuseMisplacedSecrets(command: Command): void {
  const holdsLogin = (value: unknown): boolean => typeof value === 'string' && URL_WITH_LOGIN.test(value);
  const option = command.options.find(
    (each) => each.long !== '--nats-password' && holdsLogin(command.getOptionValue(each.attributeName())),
  );
  if (option || command.args.some(holdsLogin))
    throw new UserError(`${option?.long ?? 'An argument'} holds a NATS URL with credentials; give that to --nats.`);
}
