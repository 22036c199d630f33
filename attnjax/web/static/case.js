// Draws the open image or exam. It holds nothing: Save writes the very verdict that is drawn here.

import { $, chances, counted, el, facts, fill, fillOnChange, notice } from "./dom.js";
import { has, isUnknown } from "./findings.js";
import { outlined } from "./marks.js";
import { letterOf, verdictOf } from "./outbox.js";
import { drawn, proposalAt } from "./outliner.js";
import { savedOf, state } from "./server.js";
import { lastStep } from "./steps.js";
import { given, isNegative, isSame, labelInWords, marksOf, verdictInWords } from "./verdicts.js";
import { work } from "./work.js";

const LONGEST_NAME = 24;

export const shownVerdict = (image) => work.drafts[image.digest]?.verdict ?? verdictOf(image) ?? given(image);

/** The marks that take the place of those that one of an exam's images came with, if there are any. */
const editedAt = (verdict, place) => verdict.images?.find((each) => each.place === place);

/** The `boxes`, `outlines`, `mask` and `proposal` on the image at `place`. */
export function shownMarks(image, place) {
  const verdict = shownVerdict(image);
  const isClear = isNegative(verdict.label);
  const edited = editedAt(verdict, place);
  const { boxes, outlines } = !image.exam || isClear ? marksOf(verdict)
    : edited ?? { boxes: image.exam.images[place].boxes, outlines: [] };
  const isUnchanged = image.exam ? !edited : !outlines.length && JSON.stringify(boxes) === JSON.stringify(image.boxes);
  const keepsMask = isUnchanged && (verdict.label === image.label || !isClear);
  return { boxes, outlines, mask: (keepsMask && image.mask) || [], proposal: !isClear && proposalAt(image, place) };
}

/** The line under an image's name in the queue. */
export function summary(item) {
  const verdict = verdictOf(item);
  const proposed = work.proposals[item.digest] && "Outline not accepted";
  const said = work.drafts[item.digest] ? ["Edited, not saved"] : letterOf(item) ? ["Not saved yet"]
    : verdict ? [`✓ ${verdictInWords(verdict, item.images > 1)}`]
      : [labelInWords(item.label), item.images > 1 && counted(item.images, "image"), ...item.reasons];
  return [...said, proposed].filter(Boolean).join(" · ");
}

export function drawCase(image, { editor, stack, viewer }) {
  const verdict = shownVerdict(image);
  const marks = shownMarks(image, stack.place);
  const { boxes, outlines, mask, proposal } = marks;
  const predicted = (!image.is_unfamiliar && image.predicted) || [];
  for (const input of $("#labels").elements) {
    input.checked = has(verdict.label, input.value);
    input.indeterminate = isUnknown(verdict.label, input.value);
  }
  editor.show(boxes);
  fillOnChange($(".drawn", viewer.root), [viewer.size, predicted, marks], () => [
    outlined(predicted, viewer.size, "predicted"), outlined(mask, viewer.size, "mask"),
    outlined(outlines, viewer.size, "accepted"), proposal && drawn(proposal, viewer.size),
  ]);
  $("#predicted-key").hidden = !predicted.length;
  if (image.exam) stack.mark(markedImages(image, verdict));
  $("#accept").disabled = !proposal?.outlines?.length;
  $("#proposing").hidden = !proposal;
  $("#marking").hidden = Boolean(proposal);
  $("#delete-mark").disabled = !(editor.hasSelection || outlines.length || (image.exam && mask.length));
  $("#original").disabled = !(work.drafts[image.digest] || verdictOf(image) || work.proposals[image.digest]);
  $("#save span").textContent = work.proposals[image.digest] ? "Save without the proposal" : "Save and next";
  $("#save kbd").hidden = Boolean(work.proposals[image.digest]);
  $("#box-hint").textContent = hint(image, verdict.label, marks);
  $("#saving").textContent = status(image);
  fill($("#case-name"), el("bdi", { title: image.name }, image.name));
  fill($("#why"), notices(image));
  fillOnChange($("#opinion"), [image.path, image.probabilities], () => opinion(image));
}

/** The last step, if it left or wrote an image. That is no longer the open one, so it is named. */
export function lastStepInWords() {
  const { verb, subject, edit } = lastStep() ?? {};
  if (!verb) return "";
  // It has two lines, and names differ at their end.
  const name = subject.name.length > LONGEST_NAME ? `…${subject.name.slice(1 - LONGEST_NAME)}` : subject.name;
  if (edit && letterOf(subject)) return `Not saved yet: ${name}`;
  if (edit && savedOf(subject).edit !== edit) return "";
  return `${verb} ${name}${work.proposals[subject.digest] && edit ? ", without its proposed outline" : ""}`;
}

function status(image) {
  if (work.drafts[image.digest]) return "Edited, not saved.";
  if (letterOf(image)) return "Not saved yet.";
  return verdictOf(image) ? "Saved as shown." : "Not reviewed yet.";
}

function notices(image) {
  const saved = savedOf(image);
  const draft = work.drafts[image.digest];
  const isOvertaken = draft && !isSame(draft.over, verdictOf(image));
  const title = isOvertaken ? "Corrected elsewhere, since you began: " : draft ? "Last saved: " : "Reviewed: ";
  const by = `, by ${saved.reviewer} on ${new Date(saved.time).toLocaleString()}.`;
  return [
    !image.isShown && notice("error", image.error ?? "The picture could not be loaded. Open the image again."),
    (saved.verdict || isOvertaken) && !letterOf(image) &&
      notice(isOvertaken ? "warning" : "", el("b", {}, title), verdictInWords(saved.verdict, image.exam), by),
    image.why.map(([reason, sentence]) => notice("", el("b", {}, `${reason}. `), sentence)),
    !image.why.length && el("small", {}, `Nothing about this ${image.exam ? "exam" : "image"} stands out.`),
  ];
}

function opinion({ probabilities, is_unfamiliar: isUnfamiliar, metadata }) {
  return [
    (probabilities || isUnfamiliar) && el("h3", {}, "The model says"),
    probabilities && chances(Object.entries(probabilities)),
    isUnfamiliar && el("small", {}, "Nothing that counts, since this is unlike what it learned from."),
    Object.keys(metadata).length && el("details", {}, el("summary", {}, "Columns"), facts(metadata)),
  ];
}

function markedImages(image, verdict) {
  return image.exam.images.map((each, place) => {
    const edited = editedAt(verdict, place);
    return !isNegative(verdict.label) && (edited ? edited.boxes.length + edited.outlines.length > 0 : each.is_marked);
  });
}

function hint(image, label, { boxes, outlines, mask, proposal }) {
  if (isNegative(label)) return "To mark a lesion, choose a finding first.";
  if (proposal) return "It counts once you accept it. Click outside it to add, or inside to take away.";
  const waiting = Object.keys(work.proposals[image.digest] ?? {}).map((place) => Number(place) + 1);
  const marks = [counted(boxes.length, "box"), outlines.length && counted(outlines.length, "outline"), mask.length && "its mask"];
  const advice = waiting.length ? `An outline waits to be accepted on image ${waiting.join(", ")}.`
    : `${state.can_outline ? "Click a lesion to outline it, or drag" : "Drag to draw"} a box.`;
  return `${marks.filter(Boolean).join(", ")}. ${advice}`;
}
