import { join } from 'node:path';

const isSource = import.meta.filename.endsWith('.ts');

/** The directory of package.json, whether this runs from src/ or from dist/src/. */
export const PACKAGE_ROOT = join(import.meta.dirname, isSource ? '../..' : '../../..');
export const USHER_BIN = join(PACKAGE_ROOT, 'dist/src/cli/usher.js');
