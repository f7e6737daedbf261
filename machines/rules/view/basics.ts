/** The small types that every other view is made of. */
export type CheckState = 'Pending' | 'Ready' | 'Retry' | 'Rejected';
export type Strings = Readonly<Record<string, string>>;
/** By resource name, in base units: cores, bytes, devices. */
export type Amounts = Readonly<Record<string, number>>;

export interface Condition {
  readonly status: boolean;
  readonly reason: string;
  readonly message: string;
  readonly since: number;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
  readonly tolerationSeconds?: number;
}

export interface PodSetUpdate {
  readonly name: string;
  readonly annotations: Strings;
  readonly labels?: Strings;
  readonly nodeSelector?: Strings;
  readonly tolerations?: readonly Toleration[];
}
