// A verdict is all that is said of an image or exam: {label, boxes, outlines, images, left_out}.

import { counted } from "./dom.js";
import { state } from "./server.js";

export const isNegative = (label) => state.negative.includes(label);
export const labelInWords = (label) => (state.findings.length ? label.replaceAll("|", ", ") : label);

/** What an image came with. */
export const given = ({ label, boxes }) => ({ label, boxes, outlines: [], left_out: false });

/** An image with no finding has no lesion. Its draft keeps the marks, for a change of mind. */
export const marksOf = ({ label, boxes, outlines, images }) =>
  (isNegative(label) ? { boxes: [], outlines: [] } : { boxes, outlines, images });

/** What a draft or a letter must know of its image. */
export const subjectOf = ({ path, digest, name, size, exam }) =>
  ({ path, digest, name, size, sizes: exam?.images.map((each) => each.size) });

/** The server puts findings in order, and fills in or leaves out what is empty. */
export function isSame(first, second) {
  const marks = ({ place, boxes, outlines = [] }) => [place, boxes, outlines];
  const text = (verdict) => JSON.stringify(verdict
    ? [verdict.label.split("|").sort(), verdict.left_out, marks(verdict), (verdict.images ?? []).map(marks)] : null);
  return text(first) === text(second);
}

export function verdictInWords(verdict, isExam) {
  if (!verdict || verdict.left_out) return verdict ? "left out" : "as it came";
  const label = labelInWords(verdict.label);
  if (verdict.images?.length) return `${label}, marks changed on ${counted(verdict.images.length, "image")}`;
  if (isExam) return label;
  const outlines = verdict.outlines?.length;
  const boxes = (verdict.boxes.length || !outlines) && counted(verdict.boxes.length, "box");
  return [label, boxes, outlines && counted(outlines, "outline")].filter(Boolean).join(", ");
}
