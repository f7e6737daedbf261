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
  /** `on` or `off`. */
  readonly placeholderSafeToEvictAnnotation: string;
  readonly placeholderRefusalSeconds: string;
}

export const DEFAULT_SETTINGS: PlaceholderSettings = {
  placeholderNamespace: 'usher-placeholders',
  placeholderImage: 'registry.k8s.io/pause:3.10',
  placeholderPriorityClass: 'usher-placeholder',
  placeholderSafeToEvictAnnotation: 'on',
  // Longer than a round of either autoscaler, which may serve in the next what it refused in this one.
  placeholderRefusalSeconds: '15',
};

/** `plain` never preempts. `preempting` takes nodes from balloon pods, and `ahead` also from other gangs. */
export function priorityClassesOf(settings: PlaceholderSettings): Record<'plain' | 'preempting' | 'ahead', string> {
  const plain = settings.placeholderPriorityClass;
  return { plain, preempting: `${plain}-preempting`, ahead: `${plain}-ahead` };
}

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
  {
    flags: '--placeholder-safe-to-evict-annotation <on|off>',
    description: 'whether placeholders tell cluster-autoscaler to keep their nodes; GKE Autopilot forbids that on spot',
    fallback: DEFAULT_SETTINGS.placeholderSafeToEvictAnnotation,
    pattern: /^(on|off)$/,
    cure: 'Give on or off.',
  },
  {
    flags: '--placeholder-refusal-seconds <n>',
    description:
      'how long an autoscaler’s refusal must stand before it counts; make it longer than a round of the autoscaler',
    fallback: DEFAULT_SETTINGS.placeholderRefusalSeconds,
    pattern: /^\d{1,4}$/,
    cure: 'Give a whole number of seconds, up to 9999.',
  },
];
