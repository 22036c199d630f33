// Proposes a lesion's outline from clicks. One outside the proposal adds to it, and one inside takes from it.

import { $, el, place } from "./dom.js";
import { outlined } from "./marks.js";
import { ask } from "./server.js";
import { changed, put, work } from "./work.js";

const DOUBLE_CLICK = 400; // Milliseconds.
let lastTap = null;

export const proposalAt = ({ digest }, at) => work.proposals[digest]?.[at];

/** The steps to undo hold the earlier ones, so none is changed in place. */
export function setProposal({ digest }, at, proposal) {
  const all = { ...work.proposals[digest] };
  put(all, at, proposal);
  put(work.proposals, digest, Object.keys(all).length && all);
}

export const drawn = ({ clicks, outlines }, size) => [
  outlined(outlines, size, "proposal"),
  clicks.map(([x, y, adds]) => place(el("i", { className: adds ? "adds" : "takes" }), [x, y, x, y], size)),
];

/** Whether a box holds a click that added to the proposal. */
export const covers = ({ clicks }, [left, top, right, bottom]) =>
  clicks.some(([x, y, adds]) => adds && left <= x && x <= right && top <= y && y <= bottom);

export function isSecondTap(event) {
  const last = lastTap;
  lastTap = event;
  const distance = last && Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY);
  return last && event.timeStamp - last.timeStamp < DOUBLE_CLICK && distance < 5;
}

/** The answer goes to the image that was clicked on, whichever is shown by then. */
export async function propose(image, at, [x, y], takes) {
  const before = proposalAt(image, at);
  const shapes = $("#review-tab .proposal")?.children ?? [];
  const isInside = [...shapes].some((shape) => shape.isPointInFill(new DOMPoint(x, y)));
  const clicks = [...before?.clicks ?? [], [x, y, !before || !(takes || isInside)]];
  const waiting = { clicks, outlines: before?.outlines ?? [] };
  setProposal(image, at, waiting);
  changed();
  try {
    Object.assign(waiting, await ask(`${image.path}/${at}/outline`, "POST", { clicks }));
  } catch (error) {
    if (proposalAt(image, at) === waiting) setProposal(image, at, before);
    throw error;
  } finally {
    changed();
  }
}
