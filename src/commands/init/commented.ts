/** YAML with a comment above each choice. */
import { Document, Pair, YAMLMap, isMap, isSeq, visit, type Node } from 'yaml';
import { plain } from '../../util/terminal.ts';

/** A value, and the sentences that go above it. */
export class Commented<T> {
  readonly comments: readonly string[];

  constructor(
    readonly value: T,
    ...comments: (string | false | undefined)[]
  ) {
    this.comments = comments.filter((comment) => typeof comment === 'string');
  }
}

/** Names come from the cluster, and a line break in one would end the comment. */
const textOf = ({ comments }: Commented<unknown>): string => comments.map((comment) => ` ${plain(comment)}`).join('\n');

function nodeOf(document: Document, value: unknown): Node {
  if (value instanceof Commented) return nodeOf(document, value.value);
  const withComment = (node: Node, source: unknown): Node =>
    Object.assign(node, source instanceof Commented && { commentBefore: textOf(source) });
  if (typeof value !== 'object' || value === null) return document.createNode(value);
  if (Array.isArray(value)) return document.createNode(value.map((item) => withComment(nodeOf(document, item), item)));
  const map = new YAMLMap();
  for (const [key, item] of Object.entries(value))
    if (item !== undefined) map.add(new Pair(withComment(document.createNode(key), item), nodeOf(document, item)));
  return map;
}

export function yamlOf(objects: readonly Commented<object>[]): string {
  const texts = objects.map((object) => {
    // kubectl reads YAML 1.1, where a bare `on` or `no` is no text.
    const document = new Document(undefined, { version: '1.1' });
    document.contents = Object.assign(nodeOf(document, object), { commentBefore: textOf(object) });
    visit(document, (_, node) => {
      if (isSeq(node) && !node.items.some(isMap)) node.flow = true;
    });
    return document.toString({ lineWidth: 0, flowCollectionPadding: false, directives: false });
  });
  return texts.join('---\n').trimEnd();
}
