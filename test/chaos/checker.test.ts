/** The history of a real, calm run passes. Each test then plants one fault in it. */
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { printResult } from '../../tools/chaos/chaos.ts';
import { check } from '../../tools/chaos/checker/checker.ts';
import { LAG_MS, type FaultSpan } from '../../tools/chaos/checker/cluster-state.ts';
import { conditionOf, evictionsOf, isLive, isTrue, originOf, turnsOf, workloadOf } from '../../tools/chaos/objects.ts';
import { reportOf } from '../../tools/chaos/report/report.ts';
import { waitsIn } from '../../tools/chaos/report/waits.ts';
import { runChaos, type Outcome } from '../../tools/chaos/run.ts';
import { BATCHES, SCRIPTS } from '../../tools/chaos/scripts.ts';
import { PACKAGE_ROOT, scoped } from '../../tools/sandbox/index.ts';

let calm: Outcome;

beforeAll(async () => {
  const options = { seed: 7, duration: 500 * BATCHES.flat().length, workers: 1, faults: [] };
  calm = await scoped((defer) => runChaos(options, defer, () => undefined));
});

const scriptName = (workload: string) => workload.replace(/-\d+$/, '');
const following = (script: string) => calm.submitted.find((each) => scriptName(each) === script)!;

/** A copy of the changes of the one Workload that follows `script`. */
function changesOf(script: string) {
  return structuredClone(calm.history.filter((change) => workloadOf(change) === following(script)));
}

function checkPlanted(script: string, plant: (changes) => unknown, faults: readonly FaultSpan[] = []) {
  const history = changesOf(script);
  const submitted = [workloadOf(history[0]!)!];
  plant(history);
  return check({ ...calm, history, submitted, faults, moves: undefined });
}

const isRequest = ({ kind }) => kind === 'ProvisioningRequest';
const isPod = ({ kind }) => kind === 'Pod';
const isPodDeletion = (change) => isPod(change) && (change.deleted || change.object.metadata.deletionTimestamp);
const isPlan = ({ kind, object }) => kind === 'ProvisioningPlan' && object.metadata.name === 'capped';
const isReady = ({ object }) => object.status?.admissionChecks?.[0]?.state === 'Ready';
const inStep = (step: number) => (change) => originOf(change.object).step === step;
const versions = (changes) => changes.flatMap(({ kind, object }) => (kind === 'Workload' ? object : []));
const requests = (changes) => changes.filter(isRequest).map(({ object }) => object);
const evicted = (changes) => versions(changes).filter((workload) => isTrue(workload, 'Evicted'));
const firstCheck = ({ status }) => status.admissionChecks[0];
const drop = (changes, which) => changes.splice(0, Infinity, ...changes.filter((change) => !which(change)));
const insertAfter = (changes, which, ...added) => changes.splice(changes.findIndex(which) + 1, 0, ...added);
const deleteAtOnce = (changes, which) => insertAfter(changes, which, { ...changes.find(which), deleted: true });
const twin = (change) => ({
  ...change,
  object: { ...change.object, metadata: { ...change.object.metadata, uid: 'twin' } },
});
const timestamp = (time: number) => new Date(time).toISOString();
const postpone = (changes) =>
  changes.forEach(({ object }) => (object.metadata.creationTimestamp = timestamp(Date.now())));
const violation = (rule: number, message: RegExp) =>
  expect.objectContaining({ rule, message: expect.stringMatching(message) });

/** Adds a version of the Workload with these `own` changes, just after its reservation, whose check has this message. */
function say(changes, message: string, own = changes) {
  const reserved = own.find(({ object }) => isLive(object) && object.status.admissionChecks);
  const said = structuredClone(reserved);
  firstCheck(said.object).message = message;
  insertAfter(changes, (change) => change === reserved, said);
}

const refusing = (kind: string, to?: number): FaultSpan => ({ name: 'webhook-refuse', from: 0, to, refuses: [kind] });

test('a calm run plays every script, and breaks no rule', ({ onTestFailed }) => {
  // A violation quotes one Workload, and its cause may be another.
  onTestFailed(() => writeFileSync(join(tmpdir(), 'usher-calm-run.json'), JSON.stringify(calm)));
  expect(new Set(calm.submitted.map(scriptName))).toEqual(new Set([...Object.keys(SCRIPTS), 'train']));
  expect([calm.violations, calm.crashes]).toEqual([[], []]);
});

test('its real Jobs start by preempting placeholders', () => {
  expect(calm).toMatchObject({ jobs: 6, hopelessJobs: 1 });
  expect(calm.handedOver).toBeGreaterThan(0);
});

test.for<[number, string, RegExp, (changes) => unknown]>([
  [9, 'no Job gets a pod', /0 of its \d pods have run/, (all) => drop(all, ({ kind }) => kind === 'JobPod')],
  [
    10,
    'the Jobs that ran first keep their nodes',
    /has started, with room for \d of its \d pods/,
    (all) => drop(all, ({ kind, object }) => kind === 'JobPod' && object.status.phase === 'Succeeded'),
  ],
])('rule %i is broken when %s', ([rule, , message, plant]) => {
  const history = [...calm.history];
  plant(history);
  expect(check({ ...calm, history }).violations).toContainEqual(violation(rule, message));
});

test('the checker takes nothing but types from the code that it checks', () => {
  const folder = join(PACKAGE_ROOT, 'tools/chaos');
  const rules = readdirSync(join(folder, 'checker')).map((name) => `checker/${name}`);
  const files = ['markets.ts', 'objects.ts', 'pools.ts', 'scripts.ts', ...rules];
  const imported = files.flatMap((file) => {
    const imports = readFileSync(join(folder, file), 'utf8').matchAll(/^import (?!type )[^;]*'(.*)';/gm);
    return [...imports].map(([, path]) => join(file, '..', path!));
  });
  expect(files).toEqual(expect.arrayContaining([...new Set(imported)]));
});

test.for<[number, string, string, RegExp, (changes) => unknown]>([
  [
    1,
    'a Workload is stuck',
    'admitted',
    /is waiting after 0 .* should be running/,
    (all) => all.splice(all.findIndex(isReady)),
  ],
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
    /nothing was ordered for step 1/,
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
  [4, 'a check has two requests at rest', 'admitted', /is left over/, (all) => all.push(twin(all.find(isRequest)))],
  [4, 'a finished job leaves an orphan', 'finished', /is left over/, (all) => drop(all, ({ deleted }) => deleted)],
  [
    1,
    'a deleted Workload stays',
    'deleted',
    /is waiting .* should be deleted/,
    (all) => drop(all, ({ deleted }) => deleted),
  ],
  [
    2,
    'Ready comes with half a gang',
    'gang',
    /with 1 of 2 placeholders on nodes/,
    (all) => {
      const { uid } = all.find(isPod).object.metadata;
      for (const { object } of all) if (object.metadata.uid === uid) delete object.spec.nodeName;
    },
  ],
  [
    2,
    'Ready counts a placeholder that has ended',
    'gang',
    /with 1 of 2 placeholders on nodes/,
    (all) => (all.slice(0, all.findIndex(isReady)).findLast(isPod).object.status.phase = 'Failed'),
  ],
  [
    2,
    'Ready counts placeholders that no kubelet has accepted',
    'gang',
    /with 0 of 2 placeholders on nodes/,
    (all) => all.filter(isPod).forEach(({ object }) => delete object.status.startTime),
  ],
  [2, 'readyWhen: Placed takes the autoscaler’s word', 'placed', /with 0 of 2 placeholders/, (all) => drop(all, isPod)],
  [
    2,
    'the job is sent to the pool that was given up',
    'gang-fallback',
    /to the pool on-demand/,
    (all) => (firstCheck(all.find(isReady).object).podSetUpdates[0].nodeSelector.pool = 'spot'),
  ],
  [
    3,
    'a worker’s wrong clock dates an eviction',
    'retried',
    /dated \d+ s from the API server's time/,
    (all) => (conditionOf(evicted(all)[0], 'Evicted')!.lastTransitionTime = timestamp(calm.startedAt - 30_000)),
  ],
  [
    4,
    'placeholders go before the job can take their places',
    'gang',
    /^Pod .* while it was wanted/,
    (all) => insertAfter(all, ({ object }) => isTrue(object, 'Admitted'), all.find(isPodDeletion)),
  ],
  [
    4,
    'a deleted Workload’s request stays',
    'deleted',
    /is left over/,
    (all) => drop(all, (change) => isRequest(change) && change.deleted),
  ],
  [
    4,
    'the template of a step that was given up stays',
    'gang-fallback',
    /is left over/,
    (all) => drop(all, ({ kind, deleted }) => kind === 'PodTemplate' && deleted),
  ],
  [
    5,
    'a waiting request is deleted',
    'admitted',
    /^ProvisioningRequest .* for no cause/,
    (all) => deleteAtOnce(all, isRequest),
  ],
  [
    5,
    'a waiting request’s template is deleted',
    'admitted',
    /^PodTemplate .* for no cause/,
    (all) => insertAfter(all, isRequest, { ...all.find(({ kind }) => kind === 'PodTemplate'), deleted: true }),
  ],
  [5, 'a waiting placeholder is deleted', 'gang', /^Pod .* for no cause/, (all) => deleteAtOnce(all, isPod)],
  [5, 'a request is given up before its deadline', 'plan-timeout', /for no cause|nor reached its deadline/, postpone],
  [5, 'a gang is given up before its deadline', 'gang-fallback', /for no cause|nor reached its deadline/, postpone],
  [
    5,
    'the next step begins beside an open order',
    'plan-fallback',
    /step 2 began, though step 1/,
    (all) => insertAfter(all, isRequest, { ...all.find(inStep(2)), at: all.find(isRequest).at }),
  ],
  [
    6,
    'a gang is doubled',
    'gang',
    /is placeholder 3 for 2 pods/,
    (all) => insertAfter(all, isPod, twin(all.find(isPod))),
  ],
  [
    6,
    'half a gang outlives its step',
    'gang-fallback',
    /of an earlier order remained/,
    (all) => drop(all, isPodDeletion),
  ],
  [
    6,
    'a gang outlives its reservation',
    'gang-preempted',
    /of an earlier order remained/,
    (all) => drop(all, isPodDeletion),
  ],
  [
    6,
    'a placeholder outlives the hand-over',
    'gang',
    /outlived its order/,
    (all) => drop(all, ({ deleted }) => deleted),
  ],
  [
    6,
    'a placeholder outlives its Workload',
    'gang-deleted',
    /outlived its order/,
    (all) => all.push(twin(all.find(isPod))),
  ],
  [
    6,
    'a sound node is avoided',
    'gang',
    /kept away from the node/,
    (all) => all.push({ ...all.findLast(isPod), kind: 'Marker' }),
  ],
])('rule %i is broken when %s', ([rule, , script, message, plant]) => {
  expect(checkPlanted(script, plant).violations).toContainEqual(violation(rule, message));
});

describe.for([
  ['request', 'finished', isRequest],
  ['placeholder', 'gang', isPod],
] as const)('a %s that is made after its order was closed, and is swept,', ([, script, isPart]) => {
  function madeAfter(ms: number, fault?: FaultSpan['name']) {
    const plant = (all) => {
      const closed = all.find(({ object }) => isTrue(object, 'Admitted'));
      const late = { ...twin(all.find(isPart)), at: closed.at + ms };
      all.push(late, { ...late, deleted: true });
    };
    return checkPlanted(script, plant, fault && [{ name: fault, from: calm.startedAt }]);
  }

  test('is counted, and tolerated for a few seconds or while a worker is paused', () => {
    for (const result of [madeAfter(LAG_MS), madeAfter(60_000, 'pause')]) {
      expect(result).toMatchObject({ violations: [], tolerated: { 'late-object': 1 } });
      expect(result.lateRequests + result.latePlaceholders).toBe(1);
    }
  });

  test('breaks rule 6 after that, and a fault that delays no write is no excuse', () => {
    for (const { violations } of [madeAfter(LAG_MS + 1), madeAfter(60_000, 'nats-all')])
      expect(violations).toEqual([violation(6, /had long been closed/)]);
  });
});

describe('a step that ends with nothing ordered', () => {
  const REFUSED = 'Error creating ProvisioningRequest "first": refused';

  function passOver({ faults = [refusing('ProvisioningRequest')], message = REFUSED, afterMs = 10_000 }) {
    const plant = (all) => {
      drop(all, (change) => change.kind !== 'Workload' && inStep(1)(change));
      say(all, message);
      const saidAt = all.find(({ object }) => object.status?.admissionChecks?.[0]?.message === message).at;
      for (const change of all.slice(all.findIndex(inStep(2)))) change.at = saidAt + afterMs;
    };
    return checkPlanted('plan-fallback', plant, faults);
  }

  test('is tolerated at its deadline, when a fault made the server refuse its order', () => {
    expect(passOver({})).toMatchObject({ violations: [], tolerated: { 'refused-order': 1 } });
  });

  test.for<[string, Parameters<typeof passOver>[0]]>([
    ['there was no fault', { faults: [] }],
    ['the fault refuses nothing', { faults: [{ name: 'kill', from: 0 }] }],
    ['the fault refuses a kind that the step does not make', { faults: [refusing('Pod')] }],
    ['the fault had long ended', { faults: [refusing('ProvisioningRequest', 1)] }],
    ['usher never tried', { message: 'waiting' }],
    ['its deadline has not come', { afterMs: 500 }],
  ])('breaks rule 3 when %s', ([, options]) => {
    expect(passOver(options).violations).toEqual([violation(3, /nothing was ordered for step 1/)]);
  });
});

describe('turns', () => {
  function checkTurns(plant: (changes) => unknown, faults = calm.faults) {
    const history = structuredClone([...calm.history]);
    plant(history);
    return check({ ...calm, history, faults }).violations;
  }

  /** In the order in which they first had a turn. */
  const granted = (all): string[] => [...new Set<string>(all.filter(isPlan).flatMap(({ object }) => turnsOf(object)))];
  const ofWorkload = (name?: string) => (change) => workloadOf(change) === name;
  const reservationOf = (all, name?: string) =>
    all.find((change) => ofWorkload(name)(change) && change.kind === 'Workload' && isLive(change.object));
  const grantTo = (all, name?: string) =>
    all.find((change) => isPlan(change) && turnsOf(change.object).includes(name!));
  const editTurns = (all, edit) =>
    all.filter(isPlan).forEach(({ object: { status } }) => status?.turns && (status.turns = edit(status.turns)));

  /** Puts one more Workload in line, from the start. It is reserved before the others, or else just after the first. */
  function addRival(all, { priority = 0, ageMs = 0, isLast = false }) {
    const rival = structuredClone(reservationOf(all, granted(all)[0]));
    Object.assign(rival.object.metadata, { name: 'rival', resourceVersion: isLast ? '999999' : '1' });
    for (const { spec } of versions(all)) spec.priority = 0;
    rival.object.spec.priority = priority;
    conditionOf(rival.object, 'QuotaReserved')!.lastTransitionTime = timestamp(rival.at - 5_000);
    all.unshift({ ...rival, at: (isLast ? all.at(-1).at : rival.at) - ageMs });
  }

  test.for<[number, string, RegExp, (changes) => unknown]>([
    [7, 'an order is made without a turn', /was made without a turn/, (all) => drop(all, isPlan)],
    [
      7,
      'a third order is opened',
      /while .* and .* had open orders/,
      (all) => {
        const orders = granted(all).map((name) => all.find((change) => isRequest(change) && ofWorkload(name)(change)));
        all.splice(
          0,
          Infinity,
          ...granted(all).map((name) => reservationOf(all, name)),
          grantTo(all, granted(all)[0]),
          ...orders,
        );
      },
    ],
    [
      7,
      'a third turn is granted',
      /given turn [34] of 2/,
      (all) => editTurns(all, (turns) => [{ workload: 'default/a' }, { workload: 'default/b' }, ...turns]),
    ],
    [
      7,
      'a turn is taken from an open order',
      /lost its turn while its order was open/,
      (all) => {
        const [name] = granted(all);
        const emptied = structuredClone(grantTo(all, name));
        emptied.object.status.turns = [];
        insertAfter(all, (change) => isRequest(change) && ofWorkload(name)(change), emptied);
      },
    ],
    ...['Overdue', 'Refused'].map((revokedFor): [number, string, RegExp, (changes) => unknown] => [
      7,
      `a fresh turn is revoked as ${revokedFor}`,
      /taken away as \w+, for no cause/,
      (all) => (grantTo(all, granted(all)[0]).object.status.turns[0].revokedFor = revokedFor),
    ]),
    [7, 'a turn is never given back', /still has a turn/, (all) => all.push(grantTo(all, granted(all)[0]))],
    [
      8,
      'a higher priority is passed over',
      /before rival, which has a higher/,
      (all) => addRival(all, { priority: 1 }),
    ],
    [8, 'an older reservation is passed over', /before rival, which has an older/, (all) => addRival(all, {})],
    [
      8,
      'a later, more urgent job is passed over for long',
      /before rival/,
      (all) => addRival(all, { priority: 1, isLast: true, ageMs: 600_000 }),
    ],
    [
      8,
      'a job with no quota is given a turn',
      /without a reservation/,
      (all) => all.unshift(grantTo(all, granted(all)[0])),
    ],
  ])('rule %i is broken when %s', ([rule, , message, plant]) => {
    expect(checkTurns(plant)).toContainEqual(violation(rule, message));
  });

  test('a job that the granting worker may not have seen can be passed over', () => {
    const pause = { name: 'pause', lane: 'workers', detail: '', from: 0 } as const;
    // The rival levels the others' priorities, which may put them out of order among themselves.
    const aboutRival = (ageMs: number, faults?) =>
      checkTurns((all) => addRival(all, { priority: 1, isLast: true, ageMs }), faults).filter(({ message }) =>
        message.includes('rival'),
      );
    expect(aboutRival(LAG_MS - 1)).toEqual([]);
    expect(aboutRival(600_000, [pause])).toEqual([]);
    expect(aboutRival(600_000)).not.toEqual([]);
  });

  test('no fault excuses passing over a job that was reserved earlier', () => {
    const pause = { name: 'pause', lane: 'workers', detail: '', from: 0 } as const;
    expect(checkTurns((all) => addRival(all, { priority: 1 }), [pause])).toContainEqual(violation(8, /before rival/));
  });
});

test.for(['PodTemplate', 'Pod'])('a deadline runs from the refusal of a %s that came before the order', (kind) => {
  // The other Workloads stay in the history, since this gang may have given way to one of them.
  const history = structuredClone(calm.history);
  const own = history.filter((change) => workloadOf(change) === following('gang-fallback'));
  say(history, `Error creating ${kind} "first": refused`, own);
  postpone(own.filter((change) => change.kind !== 'Workload' && inStep(1)(change)));
  expect(check({ ...calm, history }).violations).toContainEqual(violation(5, /step 2 began/));
  expect(check({ ...calm, history, faults: [refusing(kind)] }).violations).toEqual([]);
});

test('the write that reserves quota may bring back the backoff that has ended, and no other', () => {
  const reservesWith = (laterMs: number) => (all) => {
    const reserved = versions(all).find((workload) => isLive(workload) && evictionsOf(workload) === 1);
    const { requeueAt } = evicted(all)[0].status.requeueState;
    reserved.status.requeueState = { requeueAt: laterMs ? timestamp(Date.parse(requeueAt) + laterMs) : requeueAt };
  };
  expect(checkPlanted('retried', reservesWith(0))).toMatchObject({ violations: [], tolerated: { 'old-backoff': 1 } });
  expect(checkPlanted('retried', reservesWith(1_000)).violations).toEqual([violation(3, /backoff with no retry/)]);
});

describe('the report’s waits', () => {
  const figuresOf = (outcome: Outcome) => /id="wait-figures">(.*)</.exec(reportOf(outcome))![1];

  /** One admission, with its quota at 1 s, its request at 2 s, its capacity at 10 s and its Ready at 40 s. */
  function slowAdmission() {
    const history = changesOf('admitted');
    const moments = [({ object }) => isLive(object), isRequest, ({ object }) => isTrue(object, 'Provisioned'), isReady];
    const times = [0, 1_000, 2_000, 10_000, 40_000];
    return history.map((change, index) => {
      const passed = moments.filter((moment) => history.findIndex(moment) <= index).length;
      return { ...change, at: times[passed]! };
    });
  }

  test('a wait across a restart of the API server counts in full, also in that fault’s row', () => {
    const restart = { name: 'api-restart', lane: 'servers', detail: '<killed>', from: 11_000, to: 35_000 } as const;
    const outcome = { ...calm, history: slowAdmission(), faults: [restart], startedAt: 0, endedAt: 100_000 };
    expect(figuresOf(outcome)).toMatch(
      /^Median 1.00 s, .* longest 30.00 s \(admitted-\d+, from 10.0 s\). 0 of 2 waits/,
    );
    const cells = [...reportOf(outcome).matchAll(/<td.*>(.*)<\/td>/g)].map(([, text]) => text!.trim());
    expect(cells).toEqual(['11.0 s', '24.0 s', 'api-restart', '&#60;killed&#62;', '30.00 s']);
  });

  test('of faults that overlap, the costliest is named, and the others are not given its wait', () => {
    const faults = [
      { name: 'kill', lane: 'workers', detail: '', from: 9_000, to: 12_000 },
      { name: 'api-restart', lane: 'servers', detail: '', from: 11_000, to: 39_000 },
      { name: 'pause', lane: 'workers', detail: '', from: 20_000, to: 90_000 },
    ] as const;
    const report = reportOf({ ...calm, history: slowAdmission(), faults, startedAt: 0, endedAt: 100_000 });
    expect(report).toContain('The costliest was api-restart, from 11.0 s, with a wait of 30.00 s.');
    expect([...report.matchAll(/>(.*)<\/td>\n<\/tr>/g)].map(([, cost]) => cost)).toEqual(['none', '30.00 s', 'none']);
  });

  test('a wait that never ended counts until the end of the run', () => {
    const history = slowAdmission().filter(({ at }) => at < 2_000);
    const outcome = { ...calm, history, startedAt: 0, endedAt: 100_000 };
    expect(figuresOf(outcome)).toMatch(
      /longest 99.00 s \(admitted-\d+, from 1.0 s\). 1 of 1 waits were never answered/,
    );
    expect(reportOf(outcome)).toMatch(/<circle class="unanswered".*99000 ms, never answered/);
  });

  test('a gang waits on usher for its placeholders, and again once they are bound', () => {
    const waits = waitsIn(changesOf('gang'), calm.endedAt);
    expect(waits.map(({ kind }) => kind)).toEqual(['quota to request', 'capacity to Ready']);
  });
});

test('a violation fails the command, with the seed and the offending history, as text', () => {
  const result = checkPlanted('retried', (all) => (firstCheck(evicted(all)[1]).state = '<b>\x1b[31m'));
  const outcome = { ...calm, ...result };
  const lines: string[] = [];
  expect([printResult(calm, () => undefined), printResult(outcome, (line) => lines.push(line))]).toEqual([0, 1]);
  expect(lines.join('\n')).toMatch(
    /^Rule 3, Workload retried-\d+: .*\n( .*\n)+> +\d+ +Workload retried-\d+: .*one: <b>, /m,
  );
  expect(lines.at(-1)).toContain('usher chaos --seed 7 --duration 15s --workers 1 --faults none');
  expect(reportOf(outcome)).toContain('one: &#60;b&#62;');
  expect(printResult({ ...calm, crashes: ['worker-1 did not end cleanly'] }, () => undefined)).toBe(1);
});

describe('a Job that crosses flavors', () => {
  const admitted = (changes, flavor: string) =>
    changes.filter(
      ({ kind, object }) =>
        kind === 'Workload' && isTrue(object, 'Admitted') && JSON.stringify(object.status.admission).includes(flavor),
    );
  const restamp = ({ metadata: { annotations } }, change: object) =>
    (annotations['kueue-usher.dev/stamp'] = JSON.stringify({
      ...JSON.parse(annotations['kueue-usher.dev/stamp']),
      ...change,
    }));
  const placeholderAt = (changes, step: number) =>
    changes.find((change) => isPod(change) && inStep(step)(change)).object;

  test.for<[number, RegExp, (changes) => unknown]>([
    [11, /with quota on reserved/, (changes) => restamp(placeholderAt(changes, 2), { evictions: 0 })],
    [11, /is for attempt 2/, (changes) => restamp(placeholderAt(changes, 2), { attempt: 2 })],
    [
      11,
      /the affinity that steers/,
      (changes) => (changes.find(({ kind }) => kind === 'JobPod').object.spec.affinity = { key: 'market' }),
    ],
    [
      11,
      /turned Ready on spot with 0 of 2/,
      (changes) => drop(changes, (change) => isPod(change) && inStep(2)(change)),
    ],
    [
      11,
      /0 of its pods run on on-demand/,
      (changes) => changes.splice(changes.indexOf(admitted(changes, 'on-demand')[0])),
    ],
    [
      11,
      /left from an earlier reservation/,
      (changes) => drop(changes, ({ kind, deleted }) => kind === 'PodTemplate' && deleted),
    ],
    [12, /before its time to recover/, (changes) => (admitted(changes, 'spot')[0].at += 60_000)],
    [
      12,
      /had lost no node/,
      (changes) => {
        const running = admitted(changes, 'on-demand').at(-1);
        const stopped = structuredClone(running);
        stopped.object.status.conditions.find(({ type }) => type === 'Admitted').status = 'False';
        changes.push(stopped, running);
      },
    ],
  ])('breaks rule %d if %s', ([rule, message, plant]) => {
    const changes = structuredClone(calm.moves!.changes.filter((change) => workloadOf(change) === 'mover-1'));
    plant(changes);
    const { violations } = check({ ...calm, history: [], submitted: [], moves: { movers: ['mover-1'], changes } });
    expect(violations).toEqual([violation(rule, message)]);
  });
});
