/** One Workload: its explanation and its timeline. */
import type { Advice, CheckReport, PlanReport } from '../../commands/explain/explanation.ts';
import { ageOf, checkFacts, describeWait, relative } from '../../commands/explain/phrases.ts';
import type { Detail } from '../api.ts';
import { h, render, type Child } from './dom.ts';
import { badge, toneOf } from './parts.ts';
import { encode } from './server.ts';
import { timeline, type History } from './timeline.ts';

const CHECK_TONES = { Pending: 'busy', Ready: 'good', Retry: 'warn', Rejected: 'bad' } as const;

function facts(pairs: readonly (readonly [string, ...Child[]])[]): HTMLElement {
  return h('dl', {}, ...pairs.flatMap(([label, ...value]) => [h('dt', {}, label), h('dd', {}, ...value)]));
}

function steps({ steps: all, step }: PlanReport): HTMLElement {
  const items = all.map(({ config, name, timeout }, index) =>
    h(
      index + 1 < step ? 'li.past' : 'li',
      { 'aria-current': index + 1 === step && 'step' },
      name ?? config,
      timeout && ` · ${timeout}`,
    ),
  );
  return h('ol.steps', { 'aria-label': 'Steps of the plan' }, ...items);
}

function check(report: CheckReport, now: number): HTMLElement {
  const { name, state, ours, plan } = report;
  return h(
    'section.card',
    {},
    h(
      'h3',
      {},
      `Check ${name}`,
      h(`span.badge.${CHECK_TONES[state]}`, {}, state),
      ours === false && h('span.muted', {}, 'another controller’s'),
      plan && steps(plan),
    ),
    facts(checkFacts(report, now)),
  );
}

function advice({ text, command }: Advice): HTMLElement {
  return h('div.advice', {}, text, command && h('code', {}, command));
}

export function showDetail({ explanation, worker, shard, now }: Detail, history: History, demo: boolean): void {
  const { namespace, name, owners, queue, state, since, why, next, checks, lastEviction } = explanation;
  const workload = `${namespace}/${name}`;
  const host = worker ? `shard ${shard} on ${worker}` : 'no worker owns its shard';
  const inspect = {
    href: `inspect?${encode({ workload })}`,
    target: '_blank',
    title: 'Shows the events of this Workload’s actor as they happen',
  };
  render(
    'detail',
    h(
      'div.title',
      {},
      h('h1', {}, name),
      demo &&
        h('button', { 'data-action': 'fail', disabled: state !== 'provisioning.waiting' && '' }, 'Fail the request'),
      h('a.button', inspect, 'Inspect ↗'),
    ),
    h('p.muted.about', {}, [namespace, ...owners, queue && `queue ${queue}`, host].filter(Boolean).join(' · ')),
    h(
      `section.card.story.${toneOf(state)}`,
      {},
      facts([
        ['State', badge(state), since && ` for ${ageOf(since, now)}`],
        ['Total wait', describeWait(explanation)],
        ['Why', why],
        ['Next', next.at && h('b', { title: next.at }, `${relative(next.at, now).replace(/^i/, 'I')}. `), next.what],
        ...(lastEviction && !why.includes(lastEviction) ? [['Last eviction', lastEviction] as const] : []),
      ]),
    ),
    h('div', {}, ...checks.map((each) => check(each, now))),
    h(
      'section',
      {},
      explanation.advice.length > 0 && h('h2', {}, 'What you can do'),
      ...explanation.advice.map(advice),
    ),
    h('section', {}, h('h2', {}, 'Timeline'), timeline(history)),
  );
}

export function showNoDetail(heading: string, text: string): void {
  render('detail', h('div.empty.nothing', {}, h('h1', {}, heading), h('p', {}, text)));
}
