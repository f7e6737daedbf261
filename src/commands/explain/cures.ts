/** Advice on a cause that waiting will not mend, whichever state the Workload has reached since. */
import { CANNOT_ORDER } from '../../../machines/rules/steps.ts';
import { NOT_NEEDED } from '../../../machines/rules/text.ts';
import { isTrue } from '../../../machines/rules/view.ts';
import type { Advice } from './explanation.ts';
import type { Scene } from './scene.ts';

interface Cure {
  readonly reason?: string;
  /** For an end that leaves nothing but its message, once the attempt is over. */
  readonly words: RegExp;
  readonly text: string;
}

const CURES: readonly Cure[] = [
  {
    reason: CANNOT_ORDER,
    words: /ended with CannotOrder|a placeholder cannot stand for/,
    text: 'Change the job as the message says, or ask an administrator to change the plan’s step. Until then, that step ends the same way each time.',
  },
  {
    reason: 'BadNodes',
    words: /ended with BadNodes|\d nodes were of no use/,
    text: 'Ask an administrator to repair or remove the nodes that the message names. It says what went wrong on each.',
  },
  {
    words: /nodes were of no use.*preempt its placeholder/,
    text: 'If a DaemonSet took the room, the job’s pods do not fit beside it: request less, or use larger nodes.',
  },
];

/** A "not needed" that says more is a warning: the job's devices come through claims that no step orders. */
export function unorderedClaims({ facts }: Scene): string | undefined {
  return facts.verdicts.find(({ message }) => message.startsWith(NOT_NEEDED) && message !== NOT_NEEDED)?.message;
}

export function curesFor(scene: Scene): Advice[] {
  const { verdicts, view, finished, reserved, evicted } = scene.facts;
  if (finished) return [];
  const ended = [
    ...verdicts.flatMap(({ state, message }) => (state === 'Retry' || state === 'Rejected' ? message : [])),
    isTrue(view.workload, 'DeactivationTarget') ? view.workload.conditions.DeactivationTarget?.message : '',
    evicted || !reserved ? view.workload.conditions.Evicted?.message : '',
  ];
  // The record of an attempt outlasts it, and a later attempt may have ended for another reason.
  const recorded = Object.values(view.workload.progress?.steps ?? {})
    .flatMap((record) => record.ended ?? [])
    .filter(({ message }) => ended.some((text) => text?.includes(message)));
  const endings = [...recorded, ...verdicts.flatMap(({ failure, previous }) => [failure, previous])];
  const texts = [...ended, ...endings.map((ending) => ending?.message)];
  const applies = ({ reason, words }: Cure): boolean =>
    endings.some((ending) => ending && ending.reason === reason) || texts.some((text = '') => words.test(text));
  const claims = {
    text: 'If its pods find no free devices, ask an administrator to set allow.deviceClasses on the plan’s step.',
  };
  return [...CURES.filter(applies).map(({ text }) => ({ text })), ...(unorderedClaims(scene) ? [claims] : [])];
}
