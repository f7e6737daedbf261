/** The history of a real, calm run passes. Each test then plants one fault in it. */
import { beforeAll, expect, test } from 'vitest';
import { timestamp } from '../../machines/rules/text.ts';
import { conclude } from '../../tools/chaos/chaos.ts';
import { check } from '../../tools/chaos/checker.ts';
import { workloadOf } from '../../tools/chaos/history.ts';
import { evictionsOf, isLive } from '../../tools/chaos/objects.ts';
import { reportOf } from '../../tools/chaos/report.ts';
import { runChaos, type Outcome } from '../../tools/chaos/run.ts';
import { SCRIPTS } from '../../tools/chaos/scripts.ts';
import { conditionOf, holds } from '../../src/kueue/objects.ts';
import { scoped } from '../../tools/sandbox/index.ts';

let calm: Outcome;

beforeAll(async () => {
  const options = { seed: 7, duration: 500 * Object.keys(SCRIPTS).length, workers: 1, faults: [] };
  calm = await scoped((defer) => runChaos(options, defer, () => undefined));
});

/** `plant` edits the changes of the one Workload that follows `script`. */
function judged(script: string, plant: (changes) => unknown) {
  const name = calm.submitted.find((each) => each.replace(/-\d+$/, '') === script)!;
  const changes = structuredClone(calm.history.filter((change) => workloadOf(change) === name));
  plant(changes);
  return check(changes, [name]);
}

const isRequest = ({ kind }) => kind === 'ProvisioningRequest';
const versions = (changes) => changes.flatMap(({ kind, object }) => (kind === 'Workload' ? object : []));
const requests = (changes) => changes.filter(isRequest).map(({ object }) => object);
const evicted = (changes) => versions(changes).filter((workload) => holds(workload, 'Evicted'));
const firstCheck = ({ status }) => status.admissionChecks[0];
const drop = (changes, which) => changes.splice(0, Infinity, ...changes.filter((change) => !which(change)));
const twin = (change, metadata = {}) => {
  return { ...change, object: { ...change.object, metadata: { ...change.object.metadata, uid: 'twin', ...metadata } } };
};

test('a calm run plays every script, and breaks no rule', () => {
  expect(calm.submitted.map((name) => name.replace(/-\d+$/, '')).sort()).toEqual(Object.keys(SCRIPTS).sort());
  expect([calm.violations, calm.crashes]).toEqual([[], []]);
});

test.for<[number, string, string, RegExp, (changes) => unknown]>([
  [1, 'a Workload is stuck', 'admitted', /is waiting after 0 .* should be running/, (all) => all.pop()],
  [1, 'a Workload is lost', 'admitted', /does not exist/, (all) => all.splice(0)],
  [
    1,
    'a rejection leaves its retryCount',
    'rejected',
    /half deactivated/,
    (all) => (firstCheck(versions(all).at(-1)).retryCount = 2),
  ],
  [
    2,
    'Ready comes with no capacity',
    'admitted',
    /without a provisioned request/,
    (all) => requests(all).forEach((request) => delete request.status),
  ],
  [
    2,
    'Ready rests on the request from before a preemption',
    'raced-capacity',
    /without a provisioned request of this reservation/,
    (all) =>
      drop(
        all,
        (change) =>
          isRequest(change) && (change.deleted || change.object.metadata.uid !== requests(all)[0].metadata.uid),
      ),
  ],
  [
    2,
    'Ready outlives its eviction',
    'paused',
    /without a reservation/,
    (all) => (firstCheck(evicted(all)[0]).state = 'Ready'),
  ],
  [
    3,
    'a reset is undone',
    'retried',
    /Retry after the eviction's reset/,
    (all) => (firstCheck(evicted(all)[1]).state = 'Retry'),
  ],
  [
    3,
    'a retry counts twice',
    'retried',
    /went from 0 to 2, and should be 1/,
    (all) => (firstCheck(evicted(all)[0]).retryCount = 2),
  ],
  [
    3,
    'a retry is not counted',
    'retried',
    /went from 0 to 0, and should be 1/,
    (all) => delete firstCheck(evicted(all)[0]).retryCount,
  ],
  [
    3,
    'a backoff is left out',
    'retried',
    /backoff is 0 s, and should be 2 s/,
    (all) => delete evicted(all)[0].status.requeueState,
  ],
  [
    3,
    'a backoff is cut short',
    'retried',
    /quota again after 0 s of a backoff of 2 s/,
    (all) => {
      const again = versions(all).find((workload) => isLive(workload) && evictionsOf(workload) === 1);
      conditionOf(again, 'QuotaReserved')!.lastTransitionTime = conditionOf(
        evicted(all)[0],
        'Evicted',
      )!.lastTransitionTime;
    },
  ],
  [
    3,
    'a backoff starts again',
    'retried',
    /backoff with no retry/,
    (all) => (evicted(all)[1].status.requeueState = { requeueAt: timestamp(Date.now() + 60_000) }),
  ],
  [
    3,
    'an attempt is paid for twice',
    'admitted',
    /is request 2 of this reservation/,
    (all) => all.push(twin(all.find(isRequest))),
  ],
  [
    3,
    'a plan skips its first step',
    'plan-fallback',
    /is request 1 of this reservation, and is for step 2/,
    (all) => drop(all, ({ object }) => object.metadata.uid === requests(all)[0].metadata.uid),
  ],
  [
    4,
    'a running job’s request is deleted',
    'admitted',
    /^ProvisioningRequest .* while it was wanted/,
    (all) => all.push({ ...all.findLast(isRequest), deleted: true }),
  ],
  [
    4,
    'its template is deleted',
    'admitted',
    /^PodTemplate .* while it was wanted/,
    (all) => all.push({ ...all.find(({ kind }) => kind === 'PodTemplate'), deleted: true }),
  ],
  [
    4,
    'a step is given up before its deadline',
    'plan-timeout',
    /while it was wanted/,
    (all) => requests(all).forEach(({ metadata }) => (metadata.creationTimestamp = timestamp(Date.now()))),
  ],
  [4, 'a check has two requests at rest', 'admitted', /is left over/, (all) => all.push(twin(all.find(isRequest)))],
  [4, 'a finished job leaves an orphan', 'finished', /is left over/, (all) => drop(all, ({ deleted }) => deleted)],
])('rule %i is broken when %s', ([rule, , script, message, plant]) => {
  expect(judged(script, plant).violations).toContainEqual(
    expect.objectContaining({ rule, message: expect.stringMatching(message) }),
  );
});

test('a violation fails the command, with the seed and the offending history, as text', () => {
  const judgement = judged('retried', (all) => (firstCheck(evicted(all)[1]).state = '<b>\x1b[31m'));
  const outcome = { ...calm, ...judgement };
  const lines: string[] = [];
  expect([conclude(calm, () => undefined), conclude(outcome, (line) => lines.push(line))]).toEqual([0, 1]);
  expect(lines.join('\n')).toMatch(
    /^Rule 3, Workload retried-\d+: .*\n( .*\n)+> +\d+ +Workload retried-\d+: .*one: <b>, /m,
  );
  expect(lines.at(-1)).toContain('usher chaos --seed 7 --duration 9s --workers 1 --faults none');
  expect(reportOf(outcome)).toContain('one: &#60;b&#62;');
  expect(conclude({ ...calm, crashes: ['worker-1 did not end cleanly'] }, () => undefined)).toBe(1);
});
