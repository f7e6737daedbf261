/** What a step should order, whether an order is that, and the write that places it. */
import { entryOf } from './progress.ts';
import type { Position, Scope } from './scope.ts';
import { namesAt, providersOf } from './steps.ts';
import { domainsText, selectorText } from './text.ts';
import type { ConfigView, OrderView, PodSetView, Stamp, Step, Terms, View } from './view.ts';
import type { CreateWrite } from './writes.ts';

const MULTIKUEUE = 'kueue.x-k8s.io/multikueue';

/** How many of a pod set's pods have no machines yet. */
export function countToOrder({ growth }: Pick<View, 'growth'>, { name, count }: PodSetView): number {
  return count - (entryOf(growth?.running, name) ?? 0);
}

/** With `byContainers`, as version 0.1 chose them, which is how its orders are judged. */
export function neededPodSets(
  view: Pick<View, 'workload' | 'growth'>,
  { managedResources: managed, managesClaims }: ConfigView,
  byContainers = false,
): PodSetView[] {
  return view.workload.podSets.filter((podSet) => {
    const { resources } = byContainers ? podSet : (podSet.needs ?? podSet);
    const count = byContainers ? podSet.count : countToOrder(view, podSet);
    const isManaged = managed.length === 0 || resources.some((name) => managed.includes(name));
    return count > 0 && (isManaged || (managesClaims === true && podSet.needs?.claimsDevices === true));
  });
}

function termsOf({ workload }: View, step: Step): Terms {
  const { className, parameters } = step.config;
  return {
    providers: providersOf(step),
    className,
    parameters: { ...parameters, ...workload.parameters },
    shaping: step.shaping,
  };
}

function textOf({ providers, className, parameters, shaping = {} }: Terms): string {
  const { nodeSelector, tolerations = [], sameDomain, add, omit, allow, podSets } = shaping;
  return JSON.stringify([
    providers,
    className,
    Object.entries(parameters).sort(),
    selectorText(nodeSelector),
    tolerations.map(({ key, operator, value, effect }) => [key, operator, value, effect]),
    [omit?.resources, omit?.volumes, omit?.deviceClasses, podSets],
    [sameDomain?.key, sameDomain?.per ?? 'Job', Object.entries(add?.resources ?? {}).sort()],
    [allow?.deviceClasses, allow?.schedulers],
  ]);
}

/** Compares with what was sent, since a webhook may have changed what was stored. */
export function asksForStep({ terms, stamp }: Pick<OrderView, 'terms' | 'stamp'>, view: View, step: Step): boolean {
  const podSets = neededPodSets(view, step.config, stamp.terms === undefined);
  return (
    textOf(terms) === textOf(termsOf(view, step)) &&
    podSets.length === stamp.podSets.length &&
    podSets.every(({ name }) => stamp.podSets.includes(name))
  );
}

/** Kueue guards against this itself, but only for its own controller's name. */
export function multiKueueObstacle({ catalog }: Pick<View, 'catalog'>, checks: readonly string[]): string | undefined {
  const name = checks.find((check) => catalog.otherChecks?.get(check) === MULTIKUEUE);
  return (
    name &&
    `the queue also has the MultiKueue check "${name}", so the job will run on another cluster and nothing is ordered here`
  );
}

/** Why no order can be built from this view, if none can. */
export function obstacleTo(podSets: readonly PodSetView[], view: View): string | undefined {
  for (const { name, flavors } of podSets) {
    if (!flavors) return `the Workload's admission has no assignment for pod set "${name}"`;
    const missing = flavors.find((flavor) => !view.catalog.flavors.has(flavor));
    if (missing) return `ResourceFlavor "${missing}", assigned to pod set "${name}", does not exist`;
  }
  return undefined;
}

export function stampFor(
  { view, check, settings }: Scope,
  step: Step,
  { step: number, previous }: Position,
  domains?: Terms['domains'],
): Stamp {
  const { name, uid, evictions, assignment } = view.workload;
  const podSets = neededPodSets(view, step.config);
  const { nodeSelector, retryStrategy } = step.config;
  return {
    workload: name,
    workloadUid: uid,
    check: check.name,
    evictions,
    assignment,
    attempt: check.retryCount + 1,
    step: number,
    podSets: podSets.map((podSet) => podSet.name),
    previous,
    terms: {
      ...termsOf(view, step),
      domains,
      ...namesAt(settings, number),
      detailLabels: Object.keys(nodeSelector).length > 0 ? nodeSelector : undefined,
      retryStrategy: number === settings.steps.length ? retryStrategy : undefined,
      flavors: step.coolDown && Object.fromEntries(podSets.map((podSet) => [podSet.name, podSet.flavors ?? []])),
    },
  };
}

type Particulars = Partial<
  Pick<CreateWrite, 'templatesOnly' | 'provider' | 'mends' | 'isBlameless' | 'annotations' | 'trial'>
>;

/** `work` tells apart the writes that mend one order. */
export function createWrite(view: View, step: Step, stamp: Stamp, particulars: Particulars, work = ''): CreateWrite {
  const { check, evictions, assignment, attempt } = stamp;
  const { templatesOnly = false, provider = providersOf(step)[0] } = particulars;
  const podSets = view.workload.podSets.filter(({ name }) => stamp.podSets.includes(name));
  const flavors = new Set(podSets.flatMap((podSet) => podSet.flavors ?? []));
  return {
    kind: 'create',
    key: [
      templatesOnly ? 'templates' : provider,
      check,
      evictions,
      assignment,
      attempt,
      stamp.step,
      work || domainsText(stamp.terms?.domains),
    ].join('/'),
    stamp,
    config: step.config,
    parameters: termsOf(view, step).parameters,
    flavors: [...flavors].flatMap((name) => view.catalog.flavors.get(name) ?? []),
    ...particulars,
    templatesOnly,
    provider,
  };
}
