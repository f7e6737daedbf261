/** Building the page. Strings only ever become text nodes and attribute values, never markup. */
export type Child = Node | string | false | undefined;
type Attributes = Readonly<Record<string, string | false | undefined>>;

const present = (child: Child): child is Node | string => Boolean(child);

export function fill<T extends Element>(element: T, attributes: Attributes, ...children: Child[]): T {
  for (const [name, value] of Object.entries(attributes))
    if (typeof value === 'string') element.setAttribute(name, value);
  element.append(...children.filter(present));
  return element;
}

/** `h('p.muted', {}, 'text')`. */
export function h(selector: string, attributes: Attributes, ...children: Child[]): HTMLElement {
  const [tag = 'div', ...classes] = selector.split('.');
  return fill(document.createElement(tag), { class: classes.join(' ') || false, ...attributes }, ...children);
}

export function byId(id: string): HTMLElement {
  const element = document.getElementById(id);
  if (!element) throw new Error(`expected an element #${id}`);
  return element;
}

function morph(old: ChildNode, fresh: ChildNode): ChildNode {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    morphChildren(old, fresh);
  } else old.nodeValue = fresh.nodeValue;
  return old;
}

const keyOf = (node: ChildNode): string | undefined => (node instanceof HTMLElement ? node.dataset.key : undefined);

/** A child with a `data-key` stays the same element wherever it moves. The others are paired in order. */
function morphChildren(old: Element, fresh: Element): void {
  const before = [...old.childNodes];
  const keyed = new Map(before.map((node) => [keyOf(node), node]));
  const unkeyed = before.filter((node) => keyOf(node) === undefined);
  const after = [...fresh.childNodes].map((node) => {
    const match = keyOf(node) === undefined ? unkeyed.shift() : keyed.get(keyOf(node));
    return match?.nodeName === node.nodeName ? morph(match, node) : node;
  });
  const kept = new Set(after);
  for (const node of before) if (!kept.has(node)) node.remove();
  // Moving an element takes the focus from it, so the others move around the one that has it.
  let next = old.firstChild;
  for (const node of after) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** Changes only what differs, so that focus, selection and scrolling outlive a refresh. */
export function render(id: string, ...children: Child[]): void {
  morphChildren(byId(id), h('div', {}, ...children));
}
