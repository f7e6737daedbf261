/** Preloaded with `node --import wrong-clock.js?aheadMs=N`, it sets a process's wall clock wrong. Timers keep their pace. */
const aheadMs = Number(new URL(import.meta.url).searchParams.get('aheadMs'));
const RealDate = Date;
const now = (): number => RealDate.now() + aheadMs;

globalThis.Date = new Proxy(RealDate, {
  apply: () => new RealDate(now()).toString(),
  construct: (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args : [now()], newTarget) as Date,
  get: (target, key) => (key === 'now' ? now : (Reflect.get(target, key) as unknown)),
});
Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + aheadMs });
