/** The pure rules: text, names, quantities, backoff. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pauseAfter } from '../../machines/rules/backoff.ts';
import { cut, formatDuration } from '../../machines/rules/text.ts';
import { digest, quantityValue } from '../../src/kueue/canonical.ts';
import { readStamp } from '../../src/kueue/stamp.ts';
import { orderNames, templateNames } from '../../src/providers/names.ts';
import { parseDuration } from '../../src/util/duration.ts';

const seeded = { seed: 7, numRuns: 500 };
const SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

test('a cut keeps the longest well-formed start that fits', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), fc.nat(24), (text, bytes) => {
      const kept = cut(text, bytes);
      expect([text.startsWith(kept), kept.isWellFormed(), Buffer.byteLength(kept) <= bytes]).toEqual([
        true,
        true,
        true,
      ]);
      if (kept !== text) expect(Buffer.byteLength(kept + [...text.slice(kept.length)][0])).toBeGreaterThan(bytes);
    }),
    seeded,
  );
  expect(cut('a\ud800b')).toBe('a\ufffdb');
});

test('derived names are valid, and never shared between two (Workload, check, attempt) triples', () => {
  // Few letters, so that names run together; long ones, so that they are cut at a dot or a dash.
  const tail = fc.array(fc.constantFrom('-a', '-1', '.a', 'a'), { maxLength: 2 }).map((parts) => parts.join(''));
  const name = fc
    .tuple(fc.constantFrom(1, 1, 1, 120, 236, 237, 238, 249), tail)
    .map(([length, end]) => 'a'.repeat(length) + end);
  const triples = fc.uniqueArray(fc.tuple(name, name, fc.constantFrom(1, 2, 11)), {
    selector: String,
    maxLength: 40,
    size: 'max',
  });
  let varied = 0;
  fc.assert(
    fc.property(triples, (all) => {
      const [requests, templates] = [new Set<string>(), new Set<string>()];
      // As on the API server: the first name that is free. There must always be one.
      const claim = (candidates: readonly string[], taken: Set<string>) => {
        const free = candidates.find((candidate) => !taken.has(candidate));
        expect(free).toMatch(SUBDOMAIN);
        expect(free!.length).toBeLessThanOrEqual(253);
        if (free !== candidates[0]) varied += 1;
        taken.add(free!);
        return free!;
      };
      for (const [workload, check, attempt] of all) {
        const stamp = {
          workload,
          workloadUid: `uid-${workload}`,
          check,
          attempt,
          step: 1,
          evictions: 0,
          assignment: '',
          podSets: [],
        };
        expect(claim(orderNames(stamp), requests).endsWith(`-${attempt}`)).toBe(true);
        for (const step of [1, 2])
          for (const podSet of ['a', '1-a', 'a-step2']) claim(templateNames({ ...stamp, step }, podSet), templates);
      }
    }),
    { ...seeded, numRuns: 100 },
  );
  expect(varied).toBeGreaterThan(0);
});

test.for([
  ['1', '1000m', 1, '1.0', '1e0', '+1', '0.001k'],
  ['1Gi', '1024Mi', '1073741824'],
  ['0', '0m', '0Gi'],
  ['1.5Ki', '1536'],
  ['2E', '2e18', '2E18'],
])('%s has one value however it is spelled', (spellings) => {
  expect(new Set(spellings.map(quantityValue)).size).toBe(1);
});

test('values that differ stay apart', () => {
  const values = ['1', '1m', '1k', '1Ki', '10', '-1', '9007199254740992', '9007199254740993'];
  expect(new Set(values.map(quantityValue)).size).toBe(values.length);
  expect(digest({ labelSelector: {} })).not.toBe(digest({}));
  expect(digest({ b: 1, a: 2, resources: { limits: {} }, metadata: { creationTimestamp: null } })).toBe(
    digest({ a: 2, b: 1 }),
  );
});

test('a backoff doubles up to its maximum, and is always a whole number that the server accepts', () => {
  const delays = (backoffBaseSeconds: number) =>
    [1, 2, 6, 2_000].map((attempt) => pauseAfter(attempt, { first: backoffBaseSeconds, longest: 1800 }));
  expect([delays(60), delays(0), delays(-5)]).toEqual([
    [60, 120, 1800, 1800],
    [0, 0, 0, 0],
    [0, 0, 0, 0],
  ]);
});

test('durations', () => {
  expect(['1h30m', '1.5s', '250ms', '1d', '5', '1w', ''].map(parseDuration)).toEqual([
    5_400_000,
    1_500,
    250,
    86_400_000,
    undefined,
    undefined,
    undefined,
  ]);
  expect([0, 45_000, 200_000, 190_800_000].map(formatDuration)).toEqual(['0s', '45s', '3m20s', '2d5h']);
});

test('a stamp of format 1 opens, and only for its own controller and name', () => {
  const stored =
    '{"v":1,"controller":"c","name":"train-prov-1","workload":"train","workloadUid":"u","check":"prov","evictions":0,"assignment":"ab","attempt":1,"step":1,"podSets":["main"]}';
  const read = (name: string, controller: string, text = stored) =>
    readStamp({ name, annotations: { 'kueue-usher.dev/stamp': text } }, controller);
  expect(read('train-prov-1', 'c')).toEqual({
    workload: 'train',
    workloadUid: 'u',
    check: 'prov',
    evictions: 0,
    assignment: 'ab',
    attempt: 1,
    step: 1,
    podSets: ['main'],
  });
  expect([read('copy', 'c'), read('train-prov-1', 'other'), read('train-prov-1', 'c', '{')]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
