/** Views of many Workloads repeat the same names, messages and shapes. These keep one copy of each. */

const MOST_SHAPES = 1_024;
const shapes = new Map<string, unknown>();

/** V8 keeps one copy of each property name, and collects it like any other string. */
export function sharedText<Text extends string>(text: Text): Text {
  return Object.keys({ __proto__: null, [text]: true })[0] as Text;
}

/** For small JSON values that nobody changes. The table starts again when it is full, which only shares less. */
export function sharedShape<Shape>(value: Shape): Shape {
  const text = JSON.stringify(value);
  if (!shapes.has(text)) {
    if (shapes.size >= MOST_SHAPES) shapes.clear();
    shapes.set(text, value);
  }
  return shapes.get(text) as Shape;
}
