/** A view made by a reader who may not read everything. What cannot be read is left out, and is never called missing. */
import { concernsUsher, factsOf, type Facts } from '../../../machines/rules/facts.ts';
import { providersOf } from '../../../machines/rules/steps.ts';
import type { CheckView } from '../../../machines/rules/view.ts';
import * as kinds from '../../kube/resources.ts';
import type { Provider } from '../../providers/provider.ts';
import type { Store, StoredView } from '../../store/store.ts';
import type { PodsReport } from './explanation.ts';
import { namesMissingQueue } from './unqueued.ts';
import { showsUsher, writtenVerdict } from './written.ts';

interface Unread {
  /** The checks that the machine's rules cannot judge, for want of these kinds. */
  readonly checks: ReadonlySet<string>;
  readonly kinds: readonly string[];
  /** Those of the checks that are known to be usher's. */
  readonly ours: ReadonlySet<string>;
}

export interface ReadView extends StoredView {
  readonly unread?: Unread;
  readonly pods?: PodsReport;
}

type Forbidden = ReadonlySet<kinds.Resource>;

/** Without these, a sound order would seem to differ from the pods that it is for. */
const POD_DEFAULTS = [kinds.LIMIT_RANGES, kinds.RUNTIME_CLASSES, kinds.PRIORITY_CLASSES];

/** Those that may hold an order for this check: by its steps, or else by its templates. With neither, any may. */
export function providersFor(store: Store, { catalog, templates }: StoredView, check: string): readonly Provider[] {
  if (catalog.otherChecks?.has(check)) return [];
  const names = [
    ...(catalog.checks.get(check)?.steps.flatMap(providersOf) ?? []),
    ...templates.flatMap(({ stamp }) => (stamp.check === check && stamp.terms?.providers) || []),
  ];
  return store.providers.filter(({ name }) => names.length === 0 || names.includes(name));
}

function settingsKinds({ catalog }: StoredView, check: string): kinds.Resource[] {
  const settings = catalog.checks.get(check);
  if (!settings) return [kinds.ADMISSION_CHECKS];
  if (settings.problem === undefined) return [];
  return settings.plan === undefined ? [kinds.CONFIGS] : [kinds.PLANS, kinds.CONFIGS];
}

export function partialView(store: Store, view: StoredView, forbidden: Forbidden): ReadView {
  const isForbidden = (resource: kinds.Resource): boolean => forbidden.has(resource);
  const feedsOf = ({ feeds }: Provider): kinds.Resource[] => feeds.map(({ resource }) => resource);
  const settings = new Map(view.catalog.checks);
  const [checks, ours, wanted] = [new Set<string>(), new Set<string>(), new Set<kinds.Resource>()];
  for (const check of view.workload.checks) {
    const { name } = check;
    const unreadSettings = settingsKinds(view, name).filter(isForbidden);
    if (!settings.has(name) && unreadSettings.length === 0) continue;
    const queues = settings.get(name)?.steps.some(({ flavor }) => flavor) ? [kinds.CLUSTER_QUEUES] : [];
    const needed = [kinds.FLAVORS, ...queues, kinds.TEMPLATES, ...providersFor(store, view, name).flatMap(feedsOf)];
    const lacking = [...unreadSettings, ...needed.filter(isForbidden)];
    if (lacking.length === 0) continue;
    checks.add(name);
    for (const resource of lacking) wanted.add(resource);
    if (settings.has(name) || showsUsher(view, check)) ours.add(name);
    if (unreadSettings.length > 0) settings.delete(name);
  }
  const doubtful = checks.size > 0 || POD_DEFAULTS.some(isForbidden);
  if (!doubtful) return view;
  return {
    ...view,
    catalog: { ...view.catalog, checks: settings },
    orders: view.orders
      .filter(({ provider }) => !feedsOf(store.provider(provider)).some(isForbidden))
      .map((order) => ({ ...order, mismatched: undefined })),
    templates: view.templates.map((template) => ({ ...template, edited: undefined })),
    unread: checks.size > 0 ? { checks, ours, kinds: [...wanted].map(({ plural }) => plural) } : undefined,
  };
}

/** Undefined when nothing that can be read says whose it is. */
export function isOurs({ catalog, unread }: ReadView, { name }: CheckView): boolean | undefined {
  return unread?.checks.has(name) ? unread.ours.has(name) || undefined : catalog.checks.has(name);
}

export function mayConcernUsher(view: ReadView): boolean {
  return concernsUsher(view) || view.unread !== undefined || namesMissingQueue(view.workload);
}

/** For a check that cannot be judged, the verdict is what has been written on it. */
export function factsFrom(view: ReadView, now: number): Facts {
  const { unread, catalog, workload } = view;
  if (!unread) return factsOf(view, now);
  const judged = new Map([...catalog.checks].filter(([name]) => !unread.checks.has(name)));
  const facts = factsOf({ ...view, catalog: { ...catalog, checks: judged } }, now);
  const usesQuota = facts.reserved && facts.active && !facts.evicted && !facts.finished;
  const written = workload.checks
    .filter(({ name, state }) => usesQuota && unread.checks.has(name) && (!facts.admitted || state !== 'Pending'))
    .map((check) => writtenVerdict(view, check));
  return { ...facts, view, verdicts: [...facts.verdicts, ...written] };
}
