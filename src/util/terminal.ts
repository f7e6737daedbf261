/** Text for a terminal. Names and messages come from users and autoscalers, and must stay text. */
import { stripVTControlCharacters, styleText } from 'node:util';

/** One line, with no escape sequence, control character or change of writing direction. */
export function plain(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/[\t\n\r\u2028\u2029]+/g, ' ')
    .replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, '');
}

/** Coloured only on a terminal, and never with NO_COLOR. */
export function paint(style: Parameters<typeof styleText>[0], text: string): string {
  const wanted = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return wanted ? styleText(style, text) : text;
}

/** Columns as kubectl sets them. Cells may be painted, so callers make them `plain` first. */
export function table(rows: readonly (readonly string[])[]): string {
  const width = (cell: string): number => stripVTControlCharacters(cell).length;
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, width(cell))));
  const pad = (cell: string, column: number): string => cell + ' '.repeat((widths[column] ?? 0) - width(cell));
  return rows.map((row) => row.map(pad).join('   ').trimEnd()).join('\n');
}

/** Indented JSON. JSON.stringify leaves DEL and the C1 controls bare, and terminals act on those. */
export function json(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(
    /[\u007f-\u009f]/g,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
}

const NAMED = 5;

/** A fault can touch 100,000 Workloads, and must still fit on a line. */
export function some(names: readonly string[]): string {
  const more = names.length - NAMED;
  return names.slice(0, NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
