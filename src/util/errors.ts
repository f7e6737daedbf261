/** A fault that the user can mend. Its message is one sentence that names the cause and the cure. */
export class UserError extends Error {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

/** The code that Node gives an error of the system or of TLS, such as `ENOENT`. Empty if there is none. */
export function codeOf(error: unknown): string {
  if (!(error instanceof Error)) return '';
  return 'code' in error && typeof error.code === 'string' ? error.code : codeOf(error.cause);
}
