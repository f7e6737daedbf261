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

function morph(old: ChildNode, fresh: ChildNode): void {
  if (old.isEqualNode(fresh)) return;
  if (old instanceof Text && fresh instanceof Text) return void (old.data = fresh.data);
  if (!(old instanceof Element && fresh instanceof Element) || old.tagName !== fresh.tagName)
    return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  morphChildren(old, fresh);
}

function morphChildren(old: Element, fresh: Element): void {
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((node, index) => (before[index] ? morph(before[index], node) : old.append(node)));
  for (const node of before.slice(after.length)) node.remove();
}

/** Changes only what differs, so that focus, selection and scrolling outlive a refresh. */
export function render(id: string, ...children: Child[]): void {
  morphChildren(byId(id), h('div', {}, ...children));
}
