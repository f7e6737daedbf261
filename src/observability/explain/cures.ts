/** Advice on a cause that waiting will not mend, whichever state the Workload has reached since. */
import { CANNOT_ORDER } from '../../../machines/rules/steps.ts';
import { NOT_NEEDED } from '../../../machines/rules/text.ts';
import { isTrue } from '../../../machines/rules/view.ts';
import type { Advice } from './explanation.ts';
import type { Scene } from './words.ts';

interface Cure {
  readonly reason: string;
  /** For an end that leaves nothing but its message, once the attempt is over. */
  readonly words?: RegExp;
  readonly advice: Advice;
}

const CURES: readonly Cure[] = [
  {
    reason: CANNOT_ORDER,
    advice: {
      text: 'Change the job’s field that the message names, or ask an administrator to change the plan’s step as it says. Until then, that step ends the same way each time.',
    },
  },
  {
    reason: 'BadNodes',
    words: /kubelet/,
    advice: {
      text: 'Ask an administrator to repair or remove the nodes that the message names: their kubelets refused its pods. Nothing in the job needs to change.',
    },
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
  const applies = ({ reason, words }: Cure): boolean =>
    endings.some((ending) => ending?.reason === reason) || ended.some((text = '') => words?.test(text));
  const claims = {
    text: 'If its pods find no free devices, ask an administrator to set allow.deviceClasses on the plan’s step.',
  };
  return [...CURES.filter(applies).map(({ advice }) => advice), ...(unorderedClaims(scene) ? [claims] : [])];
}
