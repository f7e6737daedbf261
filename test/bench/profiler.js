/** Preloaded into a worker by `--profile`, since Node 20 refuses --cpu-prof in NODE_OPTIONS. */
import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector';
import process from 'node:process';

const session = new Session();
session.connect();
session.post('Profiler.enable');
session.post('Profiler.start');
process.on('exit', () =>
  session.post('Profiler.stop', (_, { profile }) => writeFileSync(process.env.BENCH_PROFILE, JSON.stringify(profile))),
);
