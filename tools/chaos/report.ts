/** One HTML file, with no script and nothing to load. */
import { RULES, type Violation } from './checker.ts';
import { Markup, markup } from './markup.ts';
import { hasPassed, type Outcome } from './run.ts';
import { commandOf, countsOf, headingOf, verdictOf } from './summary.ts';
import { faultChart, ownerChart, waitChart } from './timeline.ts';

const STYLE = new Markup(`
body { max-width: 1100px; margin: 2rem auto; padding: 0 1rem; font: 14px/1.5 Inter, system-ui, sans-serif; color: #1b2330 }
h1 { font-size: 1.5rem } h2 { font-size: 1.05rem; margin: 1.8rem 0 0 } h3 { font-size: 1rem } p { margin: .3rem 0 }
pre { overflow-x: auto; padding: .8rem; background: #f5f6f9; font-size: 12px }
svg path { stroke: #e0e4eb } svg text { fill: #5b6675; font-size: 11px }
rect, circle { fill: currentColor } circle { opacity: .65 }
.good, .joined { color: #13784a } .bad, .stale, .servers { color: #c22f3b } .blind, .ready { color: #d98400 }
.workers, .request { color: #2f5fe0 } .paused { color: #8a4fd3 } .syncing, .joining, .leaving { color: #8792a3 }
`);

function key(...entries: [kind: string, text: string][]): Markup[] {
  return entries.map(([kind, text]) => markup` <span class="${kind}">■</span>&nbsp;${text}`);
}

function ruleItem([rule, text]: [string, string], violations: readonly Violation[]): Markup {
  const count = violations.filter((violation) => String(violation.rule) === rule).length;
  return markup`<li>${text} <b class="${count > 0 ? 'bad' : 'good'}">${count > 0 ? `Broken by ${count}.` : 'Held.'}</b></li>`;
}

function waitFigures({ waits }: Outcome): string {
  const sorted = waits.map(({ from, to }) => to - from).sort((a, b) => a - b);
  const at = (part: number): string => `${((sorted[Math.floor(part * (sorted.length - 1))] ?? 0) / 1000).toFixed(2)} s`;
  return `Median ${at(0.5)}, 99th percentile ${at(0.99)}, longest ${at(1)}.`;
}

export function reportOf(outcome: Outcome): string {
  const { options, violations, crashes } = outcome;
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>usher chaos, seed ${options.seed}</title>
<style>${STYLE}</style>
<h1 class="${hasPassed(outcome) ? 'good' : 'bad'}">${verdictOf(outcome)}</h1>
<p><code>${commandOf(options)}</code>, started at ${new Date(outcome.startedAt).toISOString()}</p>
${countsOf(outcome).map((line) => markup`<p>${line}</p>`)}
<ol>${Object.entries(RULES).map((entry) => ruleItem(entry, violations))}</ol>
<h2>Faults</h2>
<p>Each bar lasts until the fault was mended. Point at a mark for its details.</p>
${faultChart(outcome)}
<h2>Shard owners</h2>
<p>A bar’s height is the number of shards that the worker took for its own, by its log.
${key(['joined', 'joined'], ['blind', 'without NATS'], ['stale', 'without the API server'], ['paused', 'paused'], ['syncing', 'starting or leaving'])}</p>
${ownerChart(outcome)}
<h2>Waiting times</h2>
<p>How long a Workload waited on usher, drawn where the wait began. ${waitFigures(outcome)}
${key(['request', 'quota to request'], ['ready', 'capacity to Ready'])}</p>
${waitChart(outcome)}
${violations.map((violation) => markup`<h3 class="bad">${headingOf(violation)}</h3><pre>${violation.history.join('\n')}</pre>`)}
${crashes.map((crash) => markup`<h3 class="bad">A worker crashed.</h3><pre>${crash}</pre>`)}
</html>
`.text;
}
