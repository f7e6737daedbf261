import { z } from 'zod';
import { UserError, codeOf, messageOf } from '../util/errors.ts';
import { readJson } from '../util/json.ts';
import { qualifiedName, type Resource } from './resources.ts';

/** The API server's own answer, as opposed to a failure to reach it. */
export class ApiError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly retryAfterMs?: number,
    /** The reasons in the answer's details, such as `NamespaceTerminating`. */
    readonly causes: string[] = [],
  ) {
    super(message);
  }
}

const statusSchema = z.object({
  message: z.string(),
  details: z
    .object({ causes: z.array(z.object({ reason: z.string().optional() })) })
    .optional()
    .catch(undefined),
});
const LONGEST_RETRY_AFTER_MS = 300_000;

/** `text` is a Status from the API server, or anything at all from a proxy before it. */
export function apiErrorOf(code: number, text: string, retryAfter: unknown): ApiError {
  const status = readJson(statusSchema, text);
  const wait = Number(retryAfter) > 0 ? Math.min(Number(retryAfter) * 1000, LONGEST_RETRY_AFTER_MS) : undefined;
  const causes = status?.details?.causes.flatMap(({ reason }) => reason ?? []);
  return new ApiError(code, status?.message ?? `HTTP ${code}`, wait, causes);
}

export function isCertificateError(error: unknown): boolean {
  return /CERT|SIGNATURE/.test(codeOf(error));
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

export function notServed(resource: Resource): UserError {
  const cure = resource.cure ?? 'check the server address';
  return new UserError(`The cluster does not serve ${qualifiedName(resource)} in ${resource.apiVersion}; ${cure}.`);
}

/** The sentence for a failed list or watch that waiting will not mend, if this is one. */
export function asUserError(error: unknown, resource: Resource): UserError | undefined {
  if (error instanceof UserError) return error;
  const name = qualifiedName(resource);
  if (hasCode(error, 404)) return notServed(resource);
  if (hasCode(error, 403)) {
    return new UserError(
      `Permission to read ${name} was refused (${error.message}); grant it as in deploy/base/rbac.yaml.`,
    );
  }
  if (hasCode(error, 401)) {
    return new UserError('The API server refused the credentials; log in again, or choose others with --context.');
  }
  if (isCertificateError(error)) {
    return new UserError(
      `The API server's certificate is not trusted (${messageOf(error)}); correct certificate-authority in the kubeconfig.`,
    );
  }
  return undefined;
}
