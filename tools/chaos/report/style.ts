import { Markup } from './markup.ts';

export const STYLE = new Markup(`
:root {
  color-scheme: light dark;
  --muted: light-dark(#5b6675, #98a3b4);
  --line: light-dark(#e0e4eb, #2a3241);
  background: light-dark(#fff, #0f131a);
  color: light-dark(#1b2330, #e4e9f1);
}
body { max-width: 1100px; margin: 2rem auto; padding: 0 1rem; font: 14px/1.5 Inter, system-ui, sans-serif }
h1 { font-size: 1.5rem }
h2 { font-size: 1.05rem; margin: 1.8rem 0 0 }
h3 { font-size: 1rem }
h3, p { overflow-wrap: anywhere }
p { margin: .3rem 0 }
ol { padding-left: 1.5rem }
pre { overflow-x: auto; padding: .8rem; background: light-dark(#f5f6f9, #171c26); font-size: 12px }

.key { display: flex; flex-wrap: wrap; gap: 0 1.2rem; margin: .4rem 0; padding: 0; list-style: none }
.scrolls { overflow-x: auto }
svg { display: block; min-width: 900px }
svg path { stroke: var(--line) }
svg text { fill: var(--muted); font-size: 12px }
rect, circle { fill: currentColor }
circle { opacity: .7 }
circle.unanswered { fill: none; stroke: currentColor; stroke-width: 1.5; opacity: 1 }

table { width: 100%; border-collapse: collapse }
th, td { padding: .25rem .8rem .25rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top }
th { color: var(--muted); font-weight: 500 }
.number { text-align: right; font-variant-numeric: tabular-nums }
th, td.number, td.name { white-space: nowrap }
td.detail { min-width: 14rem }

.good, .joined { color: light-dark(#13784a, #55cf94) }
.bad, .stale, .servers, .unanswered { color: light-dark(#c22f3b, #ff8a92) }
.blind, .ready, .configuration { color: light-dark(#d98400, #f0b458) }
.workers, .request { color: light-dark(#2f5fe0, #7fa3ff) }
.paused { color: light-dark(#8a4fd3, #bd93f5) }
.syncing, .joining, .leaving { color: #8792a3 }
`);
