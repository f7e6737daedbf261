/** Whether the tests have a stock Kueue to run beside. */
export { startKueue } from '../../tools/sandbox/index.ts';

export const KUEUE_BIN = process.env.KUEUE_BIN;
export const CRDS = process.env.USHER_TEST_CRDS;

/** Kueue needs its published CRDs. Put `KUEUE_NOTE` in the title of what is skipped. */
export const HAS_KUEUE = Boolean(KUEUE_BIN && CRDS);
export const KUEUE_NOTE = HAS_KUEUE ? '' : ' (skipped: set KUEUE_BIN and USHER_TEST_CRDS)';
