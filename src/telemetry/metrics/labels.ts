const NAME = /^[\w.:/=,-]{1,253}$/;

/** For a label whose values come from users or autoscalers: the first `most` are kept, and the rest are `other`. */
export function boundedLabel(most: number): (value: string) => string {
  const seen = new Set<string>();
  return (value) => {
    if (seen.size < most && NAME.test(value)) seen.add(value);
    return seen.has(value) ? value : 'other';
  };
}

export type Labels = Readonly<
  Record<
    'className' | 'reason' | 'plan' | 'step' | 'pool' | 'domain' | 'queue' | 'namespace' | 'resource',
    (value: string) => string
  >
>;

export function boundedLabels(): Labels {
  return {
    className: boundedLabel(16),
    reason: boundedLabel(32),
    plan: boundedLabel(32),
    step: boundedLabel(64),
    pool: boundedLabel(64),
    domain: boundedLabel(64),
    queue: boundedLabel(128),
    namespace: boundedLabel(128),
    resource: boundedLabel(16),
  };
}
