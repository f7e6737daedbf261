/** Whether a job's pods could ever run on nodes that have certain labels. */
import { entryOf } from './progress.ts';
import { allows } from './requirements.ts';
import { selectorText } from './text.ts';
import type { PodSetView, Strings, View } from './view.ts';

/** The selectors that a pod set's pods will have, each with its origin. */
export function selectorsOn(
  view: View,
  { name, needs, flavors = [] }: PodSetView,
): { of: string; selector?: Strings }[] {
  return [
    { of: `pod set "${name}"`, selector: needs?.nodeSelector },
    ...flavors.map((flavor) => ({
      of: `ResourceFlavor "${flavor}"`,
      selector: view.catalog.flavors.get(flavor)?.nodeLabels,
    })),
  ];
}

/** Undefined if they could. Otherwise it says why not, in words that follow the name of what gave the labels. */
export function contradictionOf(view: View, podSets: readonly PodSetView[], labels: Strings): string | undefined {
  for (const podSet of podSets) {
    for (const { of, selector } of selectorsOn(view, podSet)) {
      for (const [label, value] of Object.entries(labels)) {
        const other = entryOf(selector, label) ?? value;
        if (other !== value) return `${label}=${value} contradicts ${label}=${other} of ${of}`;
      }
    }
    const canMatch = podSet.needs?.nodeTerms?.some((term) =>
      term.every((each) => !Object.hasOwn(labels, each.key) || allows(each, labels[each.key])),
    );
    if (canMatch === false && Object.keys(labels).length > 0)
      return `${selectorText(labels)} contradicts the node affinity of pod set "${podSet.name}"`;
  }
  return undefined;
}
