/** Whether each plan can reach the flavors of the queues that list it. */
import { ruleAgainst } from '../../../machines/rules/flavors.ts';
import type { Catalog, Step } from '../../../machines/rules/view.ts';
import { flavorGroupsOf } from '../../kueue/catalog.ts';
import type { ClusterQueue } from '../../kueue/objects.ts';
import { orOk, warning, type Finding, type Snapshot } from './findings.ts';
import { checksOf } from './queues.ts';

/** A step with a `nodeSelector` that a flavor contradicts is skipped on that flavor, and never leads to the other. */
function unnamedFlavors(subject: string, steps: readonly Step[], groups: string[][], { flavors }: Catalog): Finding[] {
  const contradicts = ({ shaping }: Step, flavor: string): boolean =>
    Object.entries(flavors.get(flavor)?.nodeLabels ?? {}).some(
      ([key, value]) => (shaping?.nodeSelector?.[key] ?? value) !== value,
    );
  return steps.flatMap((step, index) => {
    const isSplit = (group: string[]): boolean => new Set(group.map((flavor) => contradicts(step, flavor))).size > 1;
    const own = step.flavor === undefined && groups.find(isSplit)?.find((flavor) => !contradicts(step, flavor));
    if (!own) return [];
    const message = `${subject}, whose step ${index + 1} fits only some of its flavors and names none, so a job on another never gets there.`;
    return warning('flavors', message, `Set flavor: ${own} on the step.`);
  });
}

function namedFlavors(
  subject: string,
  check: string,
  named: string[],
  queue: ClusterQueue,
  catalog: Catalog,
): Finding[] {
  const groups = flavorGroupsOf(queue);
  const inQueue = named.filter((flavor) => groups.flat().includes(flavor));
  const absent = named.filter((flavor) => !inQueue.includes(flavor));
  const rivals = groups.filter((group) => group.some((flavor) => named.includes(flavor))).flat();
  const alike = inQueue.flatMap((target) =>
    (groups.find((group) => group.includes(target)) ?? [])
      .filter((other) => other !== target && !ruleAgainst(other, target, groups, catalog))
      .map((other) => [other, target]),
  );
  return [
    ...absent.map((flavor) =>
      warning(
        'flavors',
        `${subject}, but has no flavor ${flavor}, so its jobs skip the steps that name it.`,
        'Give the queue quota on that flavor, or correct the step, unless this is meant.',
      ),
    ),
    ...alike.map(([other, target]) =>
      warning(
        'flavors',
        `${subject}, but no node label tells flavor ${other} from ${target}, so a job cannot be moved from the first to the second.`,
        `Give ${other} a nodeLabel that ${target} lacks, and that leaves each other resource group a flavor.`,
      ),
    ),
    ...rivals
      .filter((flavor) => !checksOf(queue, flavor).includes(check))
      .map((flavor) =>
        warning(
          'flavors',
          `${subject}, but its onFlavors leaves out ${flavor}, so a job on that flavor starts with no order.`,
          'Add the flavor to onFlavors, or remove onFlavors.',
        ),
      ),
  ];
}

export function examineFlavors({ store: { catalog }, queues }: Snapshot): Finding[] {
  const faults = queues.flatMap((queue) =>
    checksOf(queue).flatMap((check) => {
      const { steps = [] } = catalog.checks.get(check) ?? {};
      const subject = `ClusterQueue ${queue.metadata.name} lists AdmissionCheck ${check}`;
      const named = [...new Set(steps.flatMap(({ flavor }) => flavor ?? []))];
      const checked = flavorGroupsOf(queue).map((group) =>
        group.filter((flavor) => checksOf(queue, flavor).includes(check)),
      );
      return [
        ...namedFlavors(subject, check, named, queue, catalog),
        ...unnamedFlavors(subject, steps, checked, catalog),
      ];
    }),
  );
  return catalog.queues
    ? orOk('flavors', faults, 'Each flavor that a step names can be reached, and is checked.')
    : faults;
}
