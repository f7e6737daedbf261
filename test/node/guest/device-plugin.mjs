/** A device plugin with eight GPUs. The file /gpus/state says how it behaves: healthy, one-unhealthy, failing or down. */
import { Buffer } from 'node:buffer';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:http2';
import { createConnection } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const DIRECTORY = '/var/lib/kubelet/device-plugins';
const HEADERS = { 'content-type': 'application/grpc' };
const state = () => readFileSync('/gpus/state', 'utf8').trim();

/** A field of a protocol buffer. Each here is a text or a message of under 128 bytes. */
function field(number, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from([(number << 3) | 2, body.length]), body]);
}

function frame(...fields) {
  const bytes = Buffer.concat([Buffer.alloc(5), ...fields]);
  bytes.writeUInt32BE(bytes.length - 5, 1);
  return bytes;
}

function devices() {
  const healthOf = (index) => (index === 0 && state() === 'one-unhealthy' ? 'Unhealthy' : 'Healthy');
  return frame(...Array.from({ length: 8 }, (_, n) => field(1, field(1, `gpu${n}`), field(2, healthOf(n)))));
}

async function answer(stream, { ':path': path }) {
  stream.on('error', () => undefined);
  const fails = path.endsWith('/Allocate') && state() === 'failing';
  stream.respond({ ':status': 200, ...HEADERS }, { waitForTrailers: true });
  stream.on('wantTrailers', () =>
    stream.sendTrailers(fails ? { 'grpc-status': 14, 'grpc-message': 'the driver is gone' } : { 'grpc-status': 0 }),
  );
  if (path.endsWith('/ListAndWatch')) {
    for (let told; !stream.destroyed; await sleep(500)) if (told !== (told = state())) stream.write(devices());
  } else if (path.endsWith('/Allocate')) {
    const ids = String(await once(stream, 'data')).match(/gpu\d/g);
    stream.end(fails ? undefined : frame(field(1, field(1, field(1, 'GPUS'), field(2, ids.join())))));
  } else stream.end(frame());
}

function register() {
  const kubelet = connect('http://kubelet', { createConnection: () => createConnection(`${DIRECTORY}/kubelet.sock`) });
  const call = kubelet.request({ ':method': 'POST', ':path': '/v1beta1.Registration/Register', ...HEADERS });
  call.end(frame(field(1, 'v1beta1'), field(2, 'gpus.sock'), field(3, 'nvidia.com/gpu')));
  call.resume().on('close', () => kubelet.close());
}

for (;;) {
  while (state() === 'down') await sleep(500);
  rmSync(`${DIRECTORY}/gpus.sock`, { force: true });
  const sessions = [];
  const server = createServer().on('stream', answer);
  server.on('session', (session) => sessions.push(session)).listen(`${DIRECTORY}/gpus.sock`, register);
  while (state() !== 'down') await sleep(500);
  server.close();
  for (const session of sessions) session.destroy();
}
