import { join } from 'node:path';

const isSource = import.meta.filename.endsWith('.ts');

/** The directory of package.json, whether this runs from tools/ or from dist/tools/. */
export const PACKAGE_ROOT = join(import.meta.dirname, isSource ? '../..' : '../../..');
export const SHIPPED_BIN = join(PACKAGE_ROOT, 'dist/src/cli/usher.js');
/** USHER_TEST_BIN points the tests at another release's program. */
export const USHER_BIN = process.env.USHER_TEST_BIN ?? SHIPPED_BIN;
