// Keeping a new model's settings in the page's address. `first` has each control's first value, by its name.

import { address, remember } from "./page.js";

let isRestored = false;

export function keep(first, values) {
  const changed = Object.keys(first).map((name, at) => [name, values[at]]).filter(([name, value]) => value !== first[name]);
  if (isRestored) remember({ settings: changed.length && JSON.stringify(Object.fromEntries(changed)) });
}

export function restore(first) {
  const kept = isRestored ? {} : JSON.parse(address().settings ?? "{}");
  isRestored = true;
  return Object.keys(first).map((name) => kept[name] ?? { __type__: "update" });
}
