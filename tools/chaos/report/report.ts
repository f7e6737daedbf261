/** One HTML file, with no script and nothing to load. */
import { RULES, type Violation } from '../checker/checker.ts';
import { hasPassed, type Outcome } from '../run.ts';
import { commandOf, countsOf, headingOf, resultOf } from '../summary.ts';
import { faultChart, ownerChart, waitChart } from './charts.ts';
import { markup, type Markup } from './markup.ts';
import { STYLE } from './style.ts';
import { waitsIn, type Wait } from './waits.ts';

const seconds = (ms: number, digits = 2): string => `${(ms / 1000).toFixed(digits)} s`;
const lengthOf = ({ from, to }: Wait): number => to - from;

function key(...entries: [look: string, symbol: string, text: string][]): Markup {
  const items = entries.map(([look, symbol, text]) => markup`<li><span class="${look}">${symbol}</span> ${text}</li>`);
  return markup`<ul class="key" aria-label="Key">${items}</ul>`;
}

function ruleList(violations: readonly Violation[]): Markup[] {
  return RULES.map(({ number, text }) => {
    const count = violations.filter(({ rule }) => rule === number).length;
    const result = count > 0 ? markup`<b class="bad">Broken by ${count}.</b>` : markup`<b class="good">Held.</b>`;
    return markup`<li>${text} ${result}</li>`;
  });
}

function waitFigures(waits: readonly Wait[], startedAt: number): string {
  const sorted = waits.toSorted((a, b) => lengthOf(a) - lengthOf(b));
  const longest = sorted.at(-1);
  if (!longest) return 'No Workload waited.';
  const percentile = (part: number): string =>
    seconds(lengthOf(sorted[Math.ceil(part * sorted.length) - 1] ?? longest));
  const which = `${longest.workload}, from ${seconds(longest.from - startedAt, 1)}`;
  const unanswered = waits.filter((wait) => wait.unanswered).length;
  return (
    `Median ${percentile(0.5)}, 99th percentile ${percentile(0.99)}, longest ${percentile(1)} (${which}). ` +
    `${unanswered} of ${waits.length} waits were never answered; each counts until its reservation or the run ended.`
  );
}

/** Of the faults that a wait overlaps, the one whose span is most like the wait's own. */
function likeliestCause(wait: Wait, { faults, endedAt }: Outcome): Outcome['faults'][number] | undefined {
  const likeness = ({ from, to = endedAt }: Outcome['faults'][number]): number =>
    (Math.min(to, wait.to) - Math.max(from, wait.from)) / (Math.max(to, wait.to) - Math.min(from, wait.from));
  return faults.filter((fault) => likeness(fault) > 0).sort((a, b) => likeness(b) - likeness(a))[0];
}

function faultTable(outcome: Outcome, waits: readonly Wait[]): Markup {
  const { faults, startedAt, endedAt } = outcome;
  if (faults.length === 0) return markup`<p>No fault was injected.</p>`;
  const blamed = waits.map((wait) => ({ length: lengthOf(wait), fault: likeliestCause(wait, outcome) }));
  const [worst] = blamed.filter(({ fault }) => fault).sort((a, b) => b.length - a.length);
  const verdict = worst?.fault
    ? `The costliest was ${worst.fault.name}, from ${seconds(worst.fault.from - startedAt, 1)}, with a wait of ${seconds(worst.length)}.`
    : 'No Workload waited during a fault.';
  const rows = faults.map((fault) => {
    const { name, lane, detail, from, to = endedAt } = fault;
    const during = blamed.flatMap((each) => (each.fault === fault ? each.length : []));
    return markup`<tr>
<td class="number">${seconds(from - startedAt, 1)}</td>
<td class="number">${seconds(to - from, 1)}</td>
<td class="name"><span class="${lane}">■</span> ${name}</td>
<td class="detail">${detail}</td>
<td class="number">${during.length > 0 ? seconds(Math.max(...during)) : 'none'}</td>
</tr>`;
  });
  return markup`<p id="costliest">${verdict} That is a guess: where faults overlap, a wait is put down to the one whose span is most like its own.</p>
<div class="scrolls" tabindex="0"><table aria-label="Every fault">
<thead><tr><th class="number">Start</th><th class="number">Length</th><th>Fault</th><th>What it hit</th><th class="number">Longest wait put down to it</th></tr></thead>
<tbody>${rows}</tbody>
</table></div>`;
}

export function reportOf(outcome: Outcome): string {
  const { options, violations, crashes, startedAt } = outcome;
  const waits = waitsIn(outcome.history, outcome.endedAt);
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>usher chaos, seed ${options.seed}</title>
<style>${STYLE}</style>
<h1 class="${hasPassed(outcome) ? 'good' : 'bad'}">${resultOf(outcome)}</h1>
<p><code>${commandOf(options)}</code>, started at ${new Date(startedAt).toISOString()}</p>
${countsOf(outcome).map((line) => markup`<p>${line}</p>`)}
<ol>${ruleList(violations)}</ol>
<h2>Faults</h2>
<p>Each bar lasts until the fault was repaired. Faults of different colours can overlap. A table below has their details.</p>
${key(['workers', '■', 'of workers'], ['servers', '■', 'of NATS or the API server'], ['configuration', '■', 'of configs, plans, permissions or webhooks'])}
${faultChart(outcome)}
<h2>Shard owners</h2>
<p>A bar’s height is the number of shards that the worker took for its own, by its log.</p>
${key(['joined', '■', 'joined'], ['blind', '■', 'without NATS'], ['stale', '■', 'without the API server'], ['paused', '■', 'paused'], ['syncing', '■', 'starting or leaving'])}
${ownerChart(outcome)}
<h2>Waiting times</h2>
<p>How long a Workload waited on usher, drawn where the wait began. Time in line for a turn is left out.</p>
<p id="wait-figures">${waitFigures(waits, startedAt)}</p>
${key(['request', '●', 'from quota to a request or placeholder'], ['ready', '●', 'from capacity to Ready'], ['unanswered', '○', 'never answered'])}
${waitChart(outcome, waits)}
<h2>Every fault</h2>
${faultTable(outcome, waits)}
${violations.map((violation) => markup`<h3 class="bad">${headingOf(violation)}</h3><pre>${violation.history.join('\n')}</pre>`)}
${crashes.map((crash) => markup`<h3 class="bad">A worker crashed.</h3><pre>${crash}</pre>`)}
</html>
`.text;
}
