const NAME = /^[\w.:/-]{1,253}$/;

/** For a label whose values come from users or autoscalers: the first `most` are kept, and the rest are `other`. */
export function boundedLabel(most: number): (value: string) => string {
  const seen = new Set<string>();
  return (value) => {
    if (seen.size < most && NAME.test(value)) seen.add(value);
    return seen.has(value) ? value : 'other';
  };
}

export interface Labels {
  readonly className: (value: string) => string;
  readonly reason: (value: string) => string;
  readonly plan: (value: string) => string;
}

export function boundedLabels(): Labels {
  return { className: boundedLabel(16), reason: boundedLabel(32), plan: boundedLabel(32) };
}
