/** Where placeholders run, and as what. */
import type { ProviderFlag } from '../provider.ts';

export const PLACEHOLDERS = 'Placeholders';
/** Above what people run, and low enough that one order cannot flood the API server. */
export const MOST_PODS = 5_000;
/** The job's pods preempt this, and cluster-autoscaler still makes nodes for it. */
export const PLACEHOLDER_PRIORITY = -5;

export interface PlaceholderSettings {
  readonly placeholderNamespace: string;
  readonly placeholderImage: string;
  readonly placeholderPriorityClass: string;
}

export const DEFAULT_SETTINGS: PlaceholderSettings = {
  placeholderNamespace: 'usher-placeholders',
  placeholderImage: 'registry.k8s.io/pause:3.10',
  placeholderPriorityClass: 'usher-placeholder',
};

export const PLACEHOLDER_FLAGS: readonly ProviderFlag[] = [
  {
    flags: '--placeholder-namespace <name>',
    description: 'the one namespace in which usher creates pods',
    fallback: DEFAULT_SETTINGS.placeholderNamespace,
    pattern: /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/,
    cure: 'Give a namespace: lower-case letters, digits and "-".',
  },
  {
    flags: '--placeholder-image <image>',
    description: 'the idle image that a placeholder runs',
    fallback: DEFAULT_SETTINGS.placeholderImage,
    pattern: /^[!-~]{1,512}$/,
    cure: 'Give an image reference, with no space.',
  },
  {
    flags: '--placeholder-priority-class <name>',
    description: 'the PriorityClass of placeholders',
    fallback: DEFAULT_SETTINGS.placeholderPriorityClass,
    pattern: /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/,
    cure: 'Give the name of a PriorityClass.',
  },
];
