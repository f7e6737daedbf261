/** A fault that the user can mend. Its message is one sentence that names the cause and the cure. */
export class UserError extends Error {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}
