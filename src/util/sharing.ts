/** Views of many Workloads repeat the same names, messages and shapes. These keep one copy of each. */
import QuickLRU from 'quick-lru';

const MOST_SHAPES = 1_024;

/** V8 keeps one copy of each property name, and collects it like any other string. */
export function sharedText<Text extends string>(text: Text): Text {
  return Object.keys({ __proto__: null, [text]: true })[0] as Text;
}

const words = new QuickLRU<string, string>({ maxSize: MOST_SHAPES });

/** The same, and several times faster, for text that takes few values, such as a reason or a namespace. */
export function sharedWord(text: string): string {
  const known = words.get(text);
  if (known !== undefined) return known;
  words.set(text, text);
  return text;
}

/** Gives one result for equal JSON inputs. */
export function shared<Input, Result>(make: (input: Input) => Result): (input: Input) => Result {
  const results = new QuickLRU<string, Result>({ maxSize: MOST_SHAPES });
  return (input) => {
    const text = JSON.stringify(input);
    const known = results.get(text);
    if (known !== undefined) return known;
    const result = make(input);
    results.set(text, result);
    return result;
  };
}

/** For small JSON values that nobody changes. */
export const sharedShape = shared((value: unknown) => value) as <Shape>(value: Shape) => Shape;
