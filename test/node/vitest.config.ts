/** `npm run test:node`. An emulated CPU is slow, so the limits are long. */
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/node/*.test.ts'],
    reporters: ['verbose'],
    testTimeout: 900_000,
    hookTimeout: 3_600_000,
    expect: { poll: { timeout: 240_000, interval: 250 } },
  },
});
