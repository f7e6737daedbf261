/** Which objects are this worker's to act on. A key is `namespace/name`, or the name of a cluster-scoped object. */
export interface Assignment {
  /** The workers that this one knows of, itself included. */
  readonly members: readonly string[];
  owns(key: string): boolean;
  ownerOf(key: string): string | undefined;
  /** 0 for the owner, 1 for the next in line. */
  rankOf(key: string): number;
}
