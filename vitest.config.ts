import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** These files judge writes and examples by the schema. Elsewhere the published CRDs would only cost time. */
const SCHEMA_TESTS = 'test/integration/{provisioning,lifecycle,deploy}.test.ts';
const MACHINE_TESTS = 'test/machines/*.test.ts';
const BESIDE_CHECKOUT = resolve(import.meta.dirname, '../shared/crds');
const published = existsSync(BESIDE_CHECKOUT) && { USHER_TEST_CRDS: process.env.USHER_TEST_CRDS ?? BESIDE_CHECKOUT };

/** Vitest starts the biggest files first. These are small and slow, and would run alone at the end. */
class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const isSlow = ({ moduleId }: TestSpecification) => +/\/(package|command|deploy-helm)\.test\.ts$/.test(moduleId);
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}

const limits = {
  maxConcurrency: 8,
  testTimeout: 120_000,
  hookTimeout: 600_000,
  expect: { poll: { timeout: 60_000, interval: 50 } },
};
/** These mock no module, so they need not import the sandbox again for each file. */
const withServers = { ...limits, isolate: false };

export default defineConfig({
  test: {
    globalSetup: ['test/support/programs.ts', 'test/support/bundle.ts', 'test/support/cluster-pool.ts'],
    // Any more, and the load makes servers and workers miss their timeouts.
    maxWorkers: availableParallelism(),
    sequence: process.argv.includes('--sequence.shuffle') ? {} : { sequencer: SlowFirst },
    projects: [
      { test: { ...limits, name: 'machines', include: [MACHINE_TESTS] } },
      { test: { ...withServers, name: 'schema', include: [SCHEMA_TESTS], env: published || {} } },
      {
        test: {
          ...withServers,
          name: 'usher',
          include: ['test/**/*.test.ts'],
          exclude: [SCHEMA_TESTS, MACHINE_TESTS, 'test/node/**'],
        },
      },
    ],
  },
});
