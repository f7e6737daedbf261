/** The two ways to make one HTTP exchange: for a whole answer, or for a stream. */
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import type { Dispatcher } from 'undici';

export type Request = Dispatcher.DispatchOptions & { readonly signal?: AbortSignal };
export type Stream = Dispatcher.ResponseData['body'];
type Headers = Dispatcher.ResponseData['headers'];

/** `body` for a success, and `refusal`, the text of the answer, for anything else. */
export type Answer<T> = { readonly body: T } | { readonly refusal: string };

/** `onHeaders` is called as soon as they come, however long the body takes. */
export type Transport<T> = (
  dispatcher: Dispatcher,
  request: Request,
  onHeaders: (code: number, headers: Headers) => void,
) => Promise<Answer<T>>;

const decompress = promisify(gunzip);

/** By the first bytes, since a proxy may drop the header that says so. */
function isGzip(bytes: Buffer): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

/** It uses `dispatch`, since `request` builds a stream for each answer, which costs more than the answer's JSON. */
export const whole: Transport<string> = (dispatcher, { signal, ...request }, onHeaders) =>
  new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let succeeded = false;
    let exchange: Dispatcher.DispatchController | undefined;
    const abort = (): void => {
      exchange?.abort(signal?.reason);
      reject(signal?.reason);
    };
    const finish = (bytes: Buffer): void =>
      resolve(succeeded ? { body: bytes.toString() } : { refusal: bytes.toString() });
    signal?.throwIfAborted();
    signal?.addEventListener('abort', abort);
    dispatcher.dispatch(request, {
      onRequestStart: (controller) => {
        exchange = controller;
        if (signal?.aborted) abort();
      },
      onResponseStart: (_, code, headers) => {
        succeeded = code < 300;
        onHeaders(code, headers);
      },
      onResponseData: (_, chunk) => void chunks.push(chunk),
      onResponseEnd: () => {
        signal?.removeEventListener('abort', abort);
        const bytes = Buffer.concat(chunks.splice(0));
        if (isGzip(bytes))
          decompress(bytes, { chunkSize: 2 ** 20 })
            .then(finish)
            .catch(reject);
        else finish(bytes);
      },
      onResponseError: (_, error) => {
        signal?.removeEventListener('abort', abort);
        reject(error);
      },
    });
  });

export const streamed: Transport<Stream> = async (dispatcher, request, onHeaders) => {
  const { statusCode, headers, body } = await dispatcher.request(request);
  onHeaders(statusCode, headers);
  return statusCode < 300 ? { body } : { refusal: await body.text() };
};
