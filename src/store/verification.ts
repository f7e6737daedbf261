/** Checks that an order asks for what its Workload needs. Tenants can write in their namespaces, so stamps prove nothing. */
import QuickLRU from 'quick-lru';
import { isOfReservation } from '../../machines/rules/scope.ts';
import type { PodShape } from '../kueue/pod-source.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';
import {
  TemplateError,
  fitDigest,
  needsDigest,
  orderedPodSets,
  type OrderInputs,
  type OrderedPodSet,
} from '../pods/templates.ts';
import { podSetOfTemplate } from '../providers/names.ts';
import type { Provider, StoredOrder, Wanted } from '../providers/provider.ts';
import type { StampedTemplate } from '../providers/template-view.ts';

export interface Objects {
  readonly orders: readonly StoredOrder[];
  readonly templates: readonly StampedTemplate[];
}

const MOST_REMEMBERED = 10_000;

export class Verifier {
  #wanted = new WeakMap<PodShape, QuickLRU<string, Wanted | undefined>>();
  /** What the API server has been seen to make of a template that we sent. A webhook may change it. */
  readonly #stored = new QuickLRU<string, true>({ maxSize: MOST_REMEMBERED });

  constructor(private readonly providerNamed: (name: string) => Provider) {}

  /** After a change to a flavor. A change to the pods' defaults gives new shapes. */
  forget(): void {
    this.#wanted = new WeakMap();
  }

  noteStored(namespace: string, sent: string, stored: string): void {
    if (sent !== stored) this.#stored.set(`${namespace}/${sent}/${stored}`, true);
  }

  isAsSent(namespace: string, sent: string, stored: string | undefined): boolean {
    return sent === stored || this.#stored.has(`${namespace}/${sent}/${stored}`);
  }

  /** The same objects, with those that are wrong marked. With `countsUnknown`, any count will do. */
  verify(
    workload: StoredWorkload,
    objects: Objects,
    inputs: Omit<OrderInputs, 'stamp'>,
    countsUnknown: boolean,
  ): Objects {
    let { orders, templates } = objects;
    for (const order of objects.orders) {
      const { stamp } = order;
      const isPending = workload.checks.some(({ name, state }) => name === stamp.check && state === 'Pending');
      if (!isPending || !isOfReservation(order, workload)) continue;
      // With a flavor missing, nothing says that the order is wrong.
      const wanted = this.#wantedBy(workload.shape, { stamp, ...inputs });
      if (!wanted) continue;
      if (!this.providerNamed(order.provider).asksFor(order, { wanted, workload, countsUnknown })) {
        orders = orders.map((each) => (each === order ? { ...order, mismatched: true } : each));
        continue;
      }
      const isEdited = ({ name, fit, deleting, stamp: own }: StampedTemplate): boolean => {
        if (!order.templates.includes(name) || deleting) return false;
        const sent = wanted.podSets.get(podSetOfTemplate(stamp, name) ?? '')?.fit ?? '';
        return own.check !== stamp.check || !this.isAsSent(workload.namespace, sent, fit);
      };
      if (order.counts && templates.some(isEdited))
        templates = templates.map((each) => (isEdited(each) ? { ...each, edited: true } : each));
    }
    return { orders, templates };
  }

  /** What an order with this stamp asks for, or undefined if none can be built. The same list for equal inputs. */
  podSetsOf(shape: PodShape, inputs: OrderInputs): readonly OrderedPodSet[] | undefined {
    return this.#wantedBy(shape, inputs)?.ordered;
  }

  #wantedBy(shape: PodShape, inputs: OrderInputs): Wanted | undefined {
    const { stamp, growth } = inputs;
    const known = this.#wanted.get(shape) ?? new QuickLRU<string, Wanted | undefined>({ maxSize: 32 });
    const key = JSON.stringify([
      stamp.podSets,
      stamp.terms && [stamp.terms.shaping, stamp.terms.domains, stamp.terms.providers],
      growth?.running,
    ]);
    if (known.has(key)) return known.get(key);
    let wanted: Wanted | undefined;
    try {
      const podSets = orderedPodSets(shape.sources, inputs);
      const fits = podSets.map(({ name, count, template }) => [name, { fit: fitDigest(template), count }] as const);
      wanted = { ordered: podSets, podSets: new Map(fits), needs: needsDigest(podSets) };
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
    }
    this.#wanted.set(shape, known.set(key, wanted));
    return wanted;
  }
}
