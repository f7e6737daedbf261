/** Records a release's fixtures. See capture.ts. */
import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.ts';

const limits = { hookTimeout: 600_000, expect: { poll: { timeout: 60_000 } } };

export default defineConfig({
  test: { globalSetup: base.test?.globalSetup, ...limits, include: ['test/compatibility/capture.ts'] },
});
