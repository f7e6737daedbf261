/** Writes test/fixtures/9df1134 again. See capture.ts. */
import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.ts';

export default defineConfig({ test: { ...base.test, include: ['test/compatibility/capture.ts'] } });
