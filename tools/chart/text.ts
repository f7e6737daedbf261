/** A machine in text formats. */
import type { AnyStateMachine } from 'xstate';
import type { Box, Graph } from './graph.ts';

const idOf = (path: string): string => path.replaceAll('.', '_');

function declare({ id, name, children }: Box): string[] {
  const head = `state "${name}" as ${idOf(id)}`;
  if (children.length === 0) return [head];
  const start = children.filter(({ initial }) => initial).map((child) => `[*] --> ${idOf(child.id)}`);
  return [`${head} {`, ...[...children.flatMap(declare), ...start].map((line) => `  ${line}`), '}'];
}

export function toMermaid({ regions, arrows }: Graph): string {
  const lines = [
    ...regions.flatMap(declare),
    ...arrows.map(({ from, to, label }) => `${idOf(from)} --> ${idOf(to)}: ${label}`),
  ];
  return ['stateDiagram-v2', ...lines.map((line) => `  ${line}`)].join('\n');
}

/** XState's own config format. Code cannot be JSON, so an inline action keeps only its type. */
export function toConfig(machine: AnyStateMachine): unknown {
  const withoutCode = (_: string, value: unknown): unknown =>
    typeof value === 'function' && 'type' in value ? { type: value.type } : value;
  return JSON.parse(JSON.stringify(machine.config, withoutCode));
}
