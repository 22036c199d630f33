// Several findings as one label, such as "Mass|Nodule?". The question mark says that it is unknown.

import { state } from "./server.js";

const parts = (label) => (label && !state.negative.includes(label) ? label.split("|") : []);

export const has = (label, name) => label === name || (state.findings.length > 0 && parts(label).includes(name));
export const isUnknown = (label, name) => parts(label).includes(`${name}?`);

/** The label after a click on a class. A finding is ticked or unticked, and the others stay. */
export function chosen(label, name) {
  if (!state.findings.includes(name)) return name;
  const there = state.findings.filter((each) => has(label, each) !== (each === name));
  const unknown = state.findings.filter((each) => isUnknown(label, each) && each !== name);
  return [...there, ...unknown.map((each) => `${each}?`)].join("|") || state.negative[0];
}
