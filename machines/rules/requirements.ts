/** What a selector asks of one label. */

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

/** `value` is undefined where the label is absent. */
export function allows({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
  if (operator === 'In') return values.includes(value);
  if (operator === 'NotIn') return !values.includes(value);
  if (operator === 'Gt') return /^[+-]?\d+$/.test(value) && Number(value) > Number(values[0]);
  if (operator === 'Lt') return /^[+-]?\d+$/.test(value) && Number(value) < Number(values[0]);
  return operator === 'Exists';
}
