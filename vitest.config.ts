import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // Each file starts an API server, which wants a core to itself.
    maxWorkers: '100%',
    maxConcurrency: 8,
    testTimeout: 120_000,
    hookTimeout: 600_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
});
