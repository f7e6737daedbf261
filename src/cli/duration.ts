import { InvalidArgumentError } from 'commander';
import { parseDuration } from '../util/duration.ts';

/** A flag's value, in milliseconds. */
export function duration(value: string): number {
  const milliseconds = parseDuration(value.trim());
  if (milliseconds === undefined) throw new InvalidArgumentError('Give a duration such as 30s, 5m or 1h30m.');
  return milliseconds;
}
