/** Flags that several commands share, and the parsers of flags' values. */
import { InvalidArgumentError, Option, type Command } from 'commander';
import { DEFAULT_CONTROLLER_NAME } from '../kueue/objects.ts';
import { PROVIDER_FLAGS } from '../providers/registry.ts';
import { parseDuration } from '../util/duration.ts';
import { UserError } from '../util/errors.ts';
import type { Address } from '../util/http.ts';

/** A flag that a `USHER_*` variable can also set. */
export function flag(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`USHER_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

export function matching(pattern: RegExp, cure: string): (value: string) => string {
  return (value) => {
    if (!pattern.test(value)) throw new InvalidArgumentError(cure);
    return value;
  };
}

export const printableName = matching(/^[!-~]{1,253}$/, 'Give 1 to 253 printable characters with no space.');

export function wholeNumber(least: number, most: number): (value: string) => number {
  return (value) => {
    if (!/^\s*\d+\s*$/.test(value) || Number(value) < least || Number(value) > most) {
      throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
    }
    return Number(value);
  };
}

export function positiveNumber(value: string): number {
  if (!(Number(value) > 0 && Number.isFinite(Number(value)))) throw new InvalidArgumentError('Give a number above 0.');
  return Number(value);
}

/** In milliseconds. */
export function duration(value: string): number {
  const milliseconds = parseDuration(value.trim());
  if (milliseconds === undefined) throw new InvalidArgumentError('Give a duration such as 30s, 5m or 1h30m.');
  return milliseconds;
}

/** With no host, loopback. */
export function address(value: string): Address {
  const [, bracketed, host, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(value.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new InvalidArgumentError('Give HOST:PORT, such as 127.0.0.1:8080.');
  return { host: bracketed ?? (host || '127.0.0.1'), port: Number(port) };
}

export function outputOption(...formats: string[]): Option {
  return new Option('-o, --output <format>', 'output format').choices(formats);
}

export function withKubeOptions(command: Command): Command {
  return command
    .addOption(
      flag('--kubeconfig <file>', 'kubeconfig (default: $KUBECONFIG, ~/.kube/config, or the pod’s service account)'),
    )
    .addOption(flag('--context <name>', 'kubeconfig context'));
}

export function withIdentityOptions(command: Command): Command {
  for (const { flags, description, pattern, cure, fallback } of PROVIDER_FLAGS)
    command.addOption(flag(flags, description).argParser(matching(pattern, cure)).default(fallback));
  return command
    .addOption(flag('--lifecycle <mode>', 'who evicts and requeues').choices(['self', 'kueue']).default('self'))
    .addOption(controllerNameOption());
}

export function controllerNameOption(): Option {
  return flag('--controller-name <name>', 'the controllerName of the AdmissionChecks to answer')
    .argParser(printableName)
    .default(DEFAULT_CONTROLLER_NAME);
}

function canDecode(text: string): boolean {
  try {
    decodeURIComponent(text);
    return true;
  } catch {
    return false;
  }
}

function natsUrls(value: string): URL[] {
  const parts = value
    .split(',')
    .map((part) => part.trim())
    .filter(Boolean);
  return parts.map((part, index) => {
    // Not commander's error, which would quote the value and any password in it.
    const refuse = (why: string): UserError => new UserError(`Address ${index + 1} of --nats ${why}.`);
    const encode = 'write such a character in URL encoding (% as %25), or use --nats-user and USHER_NATS_PASSWORD';
    const url = URL.parse(part.includes('://') ? part : `nats://${part}`);
    // With one of these characters in a password, a piece of it would be taken for the host, and shown.
    const cutAtComma = !part.includes('://') && parts[0]?.includes('://') && !parts[0].includes('@');
    if (part.includes('@') && (cutAtComma || /[/?#].*@/.test(part.replace('://', ''))))
      throw refuse(`has one of / ? # , in its user or password; ${encode}`);
    if (!url?.hostname || !['nats:', 'tls:'].includes(url.protocol))
      throw refuse('is not a NATS URL; write it as nats://HOST:PORT or tls://HOST:PORT');
    if (![url.username, url.password].every(canDecode)) throw refuse(`has a bare % in its user or password; ${encode}`);
    return url;
  });
}

/** Gives the fields of NatsSettings. `nats` is empty without `--nats`. */
export function withNatsOptions(command: Command): Command {
  return command
    .addOption(flag('--nats <urls>', 'NATS servers, separated by commas').argParser(natsUrls).default([], 'none'))
    .addOption(
      flag('--nats-prefix <prefix>', 'subject prefix, one for each installation')
        .argParser(
          matching(
            /^(?=.{1,64}$)[\w-]+(\.[\w-]+)*$/,
            'Give up to 64 letters, digits, "-" and "_", in parts joined by ".".',
          ),
        )
        .default('usher'),
    )
    .addOption(flag('--nats-creds <file>', 'NATS credentials file'))
    .addOption(flag('--nats-user <name>', 'NATS user'))
    .addOption(flag('--nats-password <password>', 'NATS password; prefer the variable'))
    .addOption(flag('--nats-ca <file>', 'CA certificate that signed the NATS servers’'))
    .addOption(flag('--nats-cert <file>', 'client certificate for NATS'))
    .addOption(flag('--nats-key <file>', 'its key'));
}
