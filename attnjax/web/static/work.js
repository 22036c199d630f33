// The tab's unsaved work, by each image's digest, since a correction holds for all copies of a file.
//
// Drafts and letters have the image's {path, digest, name, sizes}, a `verdict`, and as `over` the
// verdict that was shown when they were begun. That is all that they may replace without asking.

import { recall, remember } from "./memory.js";
import { claimSpare, writeSpare } from "./spares.js";

export const work = {
  /** Edits for which Save was not pressed yet. */
  drafts: {},
  /** Saves that the server does not have yet, in their order. */
  letters: [],
  /** Outlines that wait to be accepted, as {clicks, outlines} by the image's place in its exam. */
  proposals: {},
};
const listeners = [];
let spare = null;

export const onWork = (listener) => listeners.push(listener);

export async function startWork() {
  const { spare: earlier, ...kept } = recall("work");
  Object.assign(work, kept);
  spare = await claimSpare(earlier);
  changed();
}

/** Call it after each change to `work`. */
export function changed() {
  listeners.forEach((listener) => listener());
  remember("work", { ...work, spare });
  writeSpare(spare, { drafts: Object.values(work.drafts), letters: work.letters });
}

/** With no value, it takes the entry out. */
export function put(entries, key, value) {
  if (value) entries[key] = value;
  else delete entries[key];
}
