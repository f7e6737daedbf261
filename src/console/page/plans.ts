/** The plans: each one's steps, the orders open on them, its line, and what is cooling down. */
import { ageOf, relative } from '../../commands/explain/phrases.ts';
import type { PlanCard, Plans, Several, StepCard } from '../api.ts';
import { h, render, type Child } from './dom.ts';
import { counted } from './parts.ts';
import { link } from './route.ts';

function jobs({ count, first }: Several, now: number): Child {
  const items = first.map(({ key, since, note }) =>
    h(
      'li',
      { 'data-key': key },
      h('a', { ...link({ workload: key, view: undefined }) }, key),
      h('span.muted', {}, ` for ${ageOf(since, now)}`, note && ` · ${note}`),
    ),
  );
  const rest = count - first.length;
  return h('ol.jobs', {}, ...items, rest > 0 && h('li.muted.rest', {}, `and ${rest.toLocaleString('en')} more`));
}

function coolDown(
  { until, reason, domain, pods, beingTried }: StepCard['coolDowns'][number],
  now: number,
): HTMLElement {
  const cause = beingTried ? 'while one job tries it again' : `after ${reason}`;
  const text = `${domain ? `${domain} is cooling` : 'Cooling'} down ${cause}. Similar jobs of ${counted(pods, 'pod')} or more ${domain ? 'avoid' : 'skip'} it; that ends ${relative(until, now)}.`;
  return h('p.dot.warn.cooling', { title: until }, text);
}

function step(card: StepCard, number: number, now: number): HTMLElement {
  const { name, providers, pool, domains, timeout, warning, open, coolDowns } = card;
  const about = [providers.join(', then '), pool, domains, timeout ? `times out after ${timeout}` : 'no timeout'];
  return h(
    'li.step',
    {},
    h(
      'h3',
      {},
      `${number}. ${name}`,
      h(`span.badge.${open.count > 0 ? 'busy' : 'idle'}`, {}, counted(open.count, 'open order')),
    ),
    h('p.muted', {}, about.filter(Boolean).join(' · ')),
    h('div', {}, warning && h('p.dot.bad', {}, warning), ...coolDowns.map((each) => coolDown(each, now))),
    jobs(open, now),
  );
}

function plan({ name, problem, maxInFlight, steps, line }: PlanCard, now: number): HTMLElement {
  const limit = maxInFlight === undefined ? 'no limit on open orders' : `at most ${counted(maxInFlight, 'open order')}`;
  return h(
    'section.card.plan',
    { 'data-key': name },
    h('h1', {}, name, h('span.muted', {}, ` · ${limit}`)),
    h('div', {}, problem && h('p.dot.bad', {}, `It cannot be used: ${problem}`)),
    h('ol.plan-steps', {}, ...steps.map((each, index) => step(each, index + 1, now))),
    (maxInFlight !== undefined || line.count > 0) &&
      h('div.line', {}, h('h2', {}, `${counted(line.count, 'job')} in line`), jobs(line, now)),
  );
}

export function showPlans({ plans, now }: Plans): void {
  render(
    'plans',
    ...plans.map((each) => plan(each, now)),
    plans.length === 0 && h('p.empty', {}, 'There is no ProvisioningPlan.'),
  );
}
