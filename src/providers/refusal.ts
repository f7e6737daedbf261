/** The ways in which creating an order stops short. */
import { refusalMessage } from '../../machines/rules/text.ts';
import { ApiError, hasCode } from '../kube/errors.ts';

/** Its message goes on the check. It can quote a pod's environment, so it is never logged. */
export class RefusalError extends Error {
  constructor(
    readonly kind: string,
    name: string,
    reason: string,
    readonly answer?: ApiError,
  ) {
    super(refusalMessage(kind, name, reason));
  }

  /** Whether nothing can be created in that namespace again. Placeholders are in another than their Workload. */
  closes(namespace: string): boolean {
    return (
      this.answer?.causes.includes('NamespaceTerminating') === true && this.answer.message.includes(` ${namespace} `)
    );
  }
}

/** The step cannot order this job, however long it waits. Its message names the field and the cure. */
export class CannotOrder extends Error {
  constructor(
    message: string,
    /** Another domain of the step could serve. */
    readonly inDomain = false,
  ) {
    super(message);
  }
}

/** Something of ours is in the way that the view has yet to show. */
export class ViewBehind extends Error {}

/** Answers about the object, as opposed to the server's health. 500 and 504 also come from a webhook that is down. */
const REFUSALS = [400, 403, 404, 413, 422, 500, 504];

/** The object that a creation made, or undefined when its name is taken. */
export async function unlessTaken<T>(kind: string, name: string, creation: Promise<T>): Promise<T | undefined> {
  try {
    return await refusable(kind, name, creation);
  } catch (error) {
    if (hasCode(error, 409)) return undefined;
    throw error;
  }
}

export function refusable<T>(kind: string, name: string, call: Promise<T>): Promise<T> {
  return call.catch((error: unknown) => {
    if (hasCode(error, ...REFUSALS)) throw new RefusalError(kind, name, error.message, error);
    // A webhook that hangs for longer than usher waits.
    if ((error as NodeJS.ErrnoException).code === 'UND_ERR_HEADERS_TIMEOUT')
      throw new RefusalError(kind, name, 'the API server did not answer in time; an admission webhook may be hanging');
    throw error;
  });
}
