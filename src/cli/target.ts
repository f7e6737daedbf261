/** How `explain`, `list` and `inspect` name a cluster, a namespace and a Workload. */
import { Argument, Option, type Command } from 'commander';
import { matching, withIdentityOptions, withKubeOptions } from './options.ts';

export function withReadOptions(command: Command): Command {
  const namespace = new Option('-n, --namespace <name>', 'namespace (default: the context’s)').argParser(
    matching(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, 'Give a namespace: lower-case letters, digits and "-".'),
  );
  return withIdentityOptions(withKubeOptions(command.addOption(namespace)));
}

export function targetArgument(): Argument {
  return new Argument('<name>', 'a Workload, or its owner, such as job/train').argParser(
    matching(/^([A-Za-z][\w.-]*\/)?[a-z0-9][a-z0-9.-]{0,252}$/, 'Give NAME or KIND/NAME, and the namespace with -n.'),
  );
}
