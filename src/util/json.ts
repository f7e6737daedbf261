import type { z } from 'zod';

/** Undefined for text that is absent, is no JSON, or does not fit the schema. */
export function readJson<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
