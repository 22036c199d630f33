// Review: the open image or exam, the reviewer's draft for it, and saving, skipping and undoing.

import { BoxEditor } from "./boxes.js";
import { $, button, chances, counted, el, facts, fill, notice, on } from "./dom.js";
import { Drafts } from "./drafts.js";
import { chosen, has, isUnknown } from "./findings.js";
import { Outbox, verdictInWords } from "./outbox.js";
import { Outliner } from "./outliner.js";
import { Queue } from "./queue.js";
import { complain, refresh, state } from "./server.js";
import { Stack } from "./stack.js";
import { decoded, shortcut, Viewer } from "./viewer.js";

const tab = $("#review-tab");
const viewer = new Viewer($(".viewer", tab));
const outliner = new Outliner(viewer, () => draw());
const editor = new BoxEditor(viewer, {
  onChange: (boxes) => mark({ boxes }),
  onSelect: () => drawButtons(),
  onTap: (event) => canOutline() && outliner.click(shownPath(), event),
});
const stack = new Stack(viewer, {
  onLeave: () => {
    accept();
    outliner.clear();
  },
  onShow: (isShown) => {
    Object.assign(image, { isShown, mask: null, error: null });
    draw({ isNewImage: true });
  },
  onDetails: ({ mask, error }) => {
    Object.assign(image, { mask, error });
    draw();
  },
});
// Each by an image's digest, since a correction holds for all copies of a file.
const known = new Map(); // Corrections that this tab has shown, and so may replace.
const own = new Map(); // The revision that this tab saved last.
const history = []; // What to undo: {path, place, draft} and, for a save, the `verdict` before it.
let [queue, outbox, drafts, image] = [];
let wanted = null; // The path that is being opened. Nothing acts until its picture is on the screen.

const verdictOf = (item) => (outbox.find(item.digest) ?? known.get(item.digest) ?? item.correction).verdict;
const given = ({ label, boxes }) => ({ label, boxes, outlines: [], left_out: false });
const draft = () => drafts.get(image.path) ?? verdictOf(image) ?? given(image);
const isReady = () => image && image.path === wanted;
const isNegative = (label) => state.negative.includes(label);
/** An image with no finding has no lesion. Its draft keeps the marks, for a change of mind. */
const marksOf = ({ label, boxes, outlines, images }) => (isNegative(label) ? { boxes: [], outlines: [] } : { boxes, outlines, images });
const shownPath = () => (image.exam ? `${image.path}/${stack.place}` : image.path);
/** The marks that take the place of those that one of an exam's images came with, if there are any. */
const editedAt = (place) => draft().images?.find((each) => each.place === place);

function shownMarks() {
  if (!image.exam || isNegative(draft().label)) return marksOf(draft());
  return editedAt(stack.place) ?? { boxes: image.exam.images[stack.place].boxes, outlines: [] };
}

/** Whether the mask that the shown image came with still counts. */
function keepsMask() {
  const { label, boxes, outlines } = { ...draft(), ...shownMarks() };
  const isUnchanged = image.exam ? !editedAt(stack.place) : !outlines.length && JSON.stringify(boxes) === JSON.stringify(image.boxes);
  return Boolean(image.mask) && isUnchanged && (label === image.label || !isNegative(label));
}

export function startReview() {
  drafts = new Drafts();
  outbox = new Outbox(settled);
  queue = new Queue({ onLoad: showList, onPick: (path) => open(path, { isPicked: true }), summary });
  fill($("#labels div"), state.classes.map((label, n) => el("label", {},
    el("input", { type: state.findings.length ? "checkbox" : "radio", name: "label", value: label, listeners: { change: () => relabel(label) } }),
    label, n < 9 && el("kbd", {}, `${n + 1}`))));
  const reviewer = $("#reviewer");
  reviewer.value = localStorage.reviewer ?? "";
  on(reviewer, "input", () => {
    localStorage.reviewer = reviewer.value;
    complain("");
  });
  on(reviewer, "keydown", ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) viewer.port.focus();
  });
  listen([
    ["#save", ["Enter"], () => save(false)],
    ["#leave-out", ["x"], () => save(true)],
    ["#skip", ["s"], advance],
    ["#undo", ["u"], undo],
    ["#add-box", ["b"], () => editor.add()],
    ["#delete-mark", ["Delete", "Backspace"], removeMark],
    ["#accept", ["a"], accept],
    [null, ["o"], () => canOutline() && outliner.add(shownPath(), viewer.inSight.middle)],
    [null, ["Escape"], () => dropProposal(image.exam && { isNewImage: true })],
  ]);
  on(window, "beforeunload", (event) => outbox.size && event.preventDefault());
  queue.start();
}

function listen(actions) {
  for (const [control, , act] of actions) if (control) on($(control), "click", () => isReady() && act());
  on(tab, "click", (event) => {
    // By the second click of a double click, another image or another row may lie under the pointer.
    if (event.detail > 1 && !event.target.closest(".tools, input, select")) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, { capture: true });
  on(tab, "click", (event) => { // So that Enter saves, and does not press that button again.
    if (event.detail && document.activeElement.matches("button, summary")) viewer.port.focus({ preventScroll: true });
  });
  on(window, "keydown", (event) => {
    const key = shortcut(event);
    if (tab.hidden || !key || !(isReady() || key === "u")) return;
    const label = /^[1-9]$/.test(key) && state.classes[key - 1];
    const act = label ? () => relabel(label) : actions.find(([, keys]) => keys.includes(key))?.[2];
    if (act && !event.repeat) act(); // A key that is held must not confirm image after image.
    const isTaken = act || editor.takeKey(key, event.shiftKey) || (!event.shiftKey && stack.takeKey(key)) || viewer.takeKey(key);
    if (isTaken) event.preventDefault();
  });
}

/** For Retrain, which must not start without them. */
export const unsaved = () => ({ drafts: drafts.size, waiting: outbox.size });

function summary(item) {
  const verdict = verdictOf(item);
  if (drafts.get(item.path)) return "Edited, not saved";
  if (outbox.find(item.digest)) return "Not saved yet";
  if (verdict) return `✓ ${verdictInWords(verdict, item.images > 1)}`;
  return [item.label, item.images > 1 && counted(item.images, "image"), ...item.reasons].filter(Boolean).join(" · ");
}

function showList() {
  const isEditing = image?.path.startsWith(queue.which) && drafts.get(image.path);
  const isListed = queue.items.some((item) => item.path === image?.path);
  open(isEditing || isListed ? image.path : queue.items[0]?.path);
}

async function open(path, { isPicked = false } = {}) {
  const waitFor = (other) => tab.classList.toggle("waiting", (wanted = other) !== image?.path);
  waitFor(path);
  const found = path && await queue.fetch(path).catch((error) => {
    if (wanted === path) waitFor(image?.path);
    throw error;
  });
  const layers = found && await decoded(found);
  if (wanted !== path) return;
  image = found && { ...found, isShown: Boolean(layers.picture) };
  waitFor(path);
  $("#review-empty").hidden = Boolean(image);
  viewer.root.hidden = $("#case").hidden = !image;
  stack.open(path, image?.exam);
  if (!image) {
    queue.draw(null);
    return showEmpty();
  }
  const isNewer = image.correction.revision > (known.get(image.digest)?.revision ?? -1);
  if (isNewer) known.set(image.digest, image.correction);
  viewer.show(image.size, layers);
  outliner.clear();
  fill($("#case-name"), el("bdi", { title: image.name }, image.name));
  fill($("#opinion"),
    image.probabilities && [el("h3", {}, "The model says"), chances(Object.entries(image.probabilities))],
    Object.keys(image.metadata).length && el("details", {}, el("summary", {}, "Columns"), facts(image.metadata)));
  draw({ isNewImage: true });
  if (!isPicked) $("#queue [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  if (!document.activeElement.closest("form, #source, #reviewer")) viewer.port.focus({ preventScroll: true });
}

function draw(options) {
  queue.draw(image?.path);
  drawButtons();
  if (!image) return;
  const [{ label }, { boxes, outlines }] = [draft(), shownMarks()];
  const [verdict, saved, isWaiting] = [verdictOf(image), known.get(image.digest), outbox.find(image.digest)];
  for (const input of $("#labels").elements) {
    input.checked = has(label, input.value);
    input.indeterminate = isUnknown(label, input.value);
  }
  if (options) editor.show(boxes, options);
  outliner.show(outlines);
  if (image.exam) stack.mark(markedImages());
  const hasMask = keepsMask();
  $(".mask", viewer.root).hidden = !hasMask;
  $("#box-hint").textContent = hint(label, boxes, outlines, hasMask);
  const isEdited = drafts.get(image.path) || outliner.proposal.length;
  $("#saving").textContent = isEdited ? "Edited, not saved." : isWaiting ? "Not saved yet."
    : verdict ? "Saved." : "Not reviewed yet.";
  const by = !isWaiting && `, by ${saved.reviewer} on ${new Date(saved.time).toLocaleString()}`;
  fill($("#why"),
    !image.isShown && notice("error", image.error ?? "The picture could not be loaded. Open the image again."),
    verdict && notice("", el("b", {}, "Reviewed: "), verdictInWords(verdict, image.exam), by, "."),
    image.why.map(([reason, sentence]) => notice("", el("b", {}, `${reason}. `), sentence)),
    !image.why.length && el("small", {}, `Nothing about this ${image.exam ? "exam" : "image"} stands out.`));
}

function markedImages() {
  const { label, images = [] } = draft();
  const edited = new Map(images.map(({ place, boxes, outlines }) => [place, boxes.length + outlines.length > 0]));
  return image.exam.images.map((each, place) => !isNegative(label) && (edited.get(place) ?? each.is_marked));
}

function drawButtons() {
  $("#undo").disabled = !history.length;
  $("#accept").disabled = !outliner.proposal.length;
  $("#delete-mark").disabled = !image || !(editor.hasSelection || shownMarks().outlines.length || (image.exam && keepsMask()));
}

function hint(label, boxes, outlines, hasMask) {
  if (isNegative(label)) return "To mark a lesion, choose a finding first.";
  if (outliner.proposal.length) return "Click outside the outline to add to it, or inside to take from it.";
  const marks = [counted(boxes.length, "box"), outlines.length && counted(outlines.length, "outline"), hasMask && "its mask"];
  return `${marks.filter(Boolean).join(", ")}. ${state.can_outline ? "Click a lesion to outline it, or drag" : "Drag to draw"} a box.`;
}

function showEmpty() {
  const [images, job] = [state.collections[queue.which], state.jobs[queue.which]];
  const say = (title, text, ...actions) => fill($("#review-empty"), el("h2", {}, title), el("p", {}, text),
    el("div", { className: "row" }, actions, history.length && button("Undo the last step", undo)));
  if (!images && queue.which === "new") {
    say("Open a folder of new images", "Type its path on the computer that runs attnjax. It needs no labels.");
  } else if (!images) {
    say("The run's images cannot be reviewed", `${state.lacking}${state.has_records ? " Type the path of their folder." : ""}`);
  } else if (job?.state === "running" && !queue.items.length) {
    say("Reading the images", "The first will appear in a moment.");
  } else if (!images.images) {
    say("No image was found", "Check the folder's path, and open it again.");
  } else if (!queue.items.length && queue.isFiltered) {
    say("No image matches", "Change the filter, or clear it.", button("Clear the filter", () => {
      $("#filters").reset();
      queue.load();
    }));
  } else {
    say("You have reached the end of the list", "Retrain to see what your corrections change.",
      el("a", { className: "button", href: "#retrain" }, "Go to Retrain"),
      button("Show what is left", () => queue.load()));
  }
}

const seenOf = () => drafts.get(image.path)?.seen ?? known.get(image.digest).revision;

function edit(changes) {
  if (isReady()) {
    history.push({ path: image.path, place: stack.place, draft: drafts.get(image.path) });
    drafts.set(image.path, { ...draft(), ...changes, left_out: false, seen: seenOf() });
  }
  draw({}); // Which also takes back an edit that came while the next image was on its way.
}

function mark(changes) {
  if (isNegative(draft().label)) return draw({});
  if (!image.exam) return edit(changes);
  const others = draft().images?.filter(({ place }) => place !== stack.place) ?? [];
  const images = [...others, { ...shownMarks(), ...changes, place: stack.place }];
  edit({ images: images.sort((a, b) => a.place - b.place) });
}

const canOutline = () => isReady() && image.isShown && state.can_outline && !isNegative(draft().label);

function relabel(name) {
  const before = draft();
  const label = chosen(before.label, name);
  if (label === before.label) return draw();
  if (isNegative(label)) outliner.clear();
  // It was saved as having no finding, and so without the boxes that it came with.
  const isBare = isNegative(before.label) && !drafts.get(image.path);
  edit(isBare ? { label, boxes: image.boxes } : { label });
}

function accept() {
  if (!outliner.proposal.length) return;
  const { boxes, outlines } = shownMarks();
  const changes = { boxes: boxes.filter((box) => !outliner.covers(box)), outlines: [...outlines, ...outliner.proposal] };
  outliner.clear();
  mark(changes);
}

function dropProposal(options) {
  outliner.clear();
  draw(options);
}

function removeMark() {
  const hadProposal = outliner.proposal.length;
  dropProposal();
  const { outlines } = shownMarks();
  if (editor.hasSelection) editor.remove();
  else if (outlines.length) mark({ outlines: outlines.slice(0, -1) });
  else if (image.exam && keepsMask() && !hadProposal) mark({});
}

function post(verdict, seen) {
  const { path, digest, name, size, exam } = image;
  const sizes = exam?.images.map((each) => each.size);
  outbox.post({ path, digest, name, size, sizes, verdict, reviewer: $("#reviewer").value, seen });
}

async function save(isLeftOut) {
  if (!isLeftOut && (!image.isShown || outliner.isWaiting)) return; // Only what was seen is saved.
  if (!draft().label && !isLeftOut) return complain("Choose a label first, or leave the image out.");
  if (!$("#reviewer").value.trim()) {
    $("#reviewer").focus();
    return complain("Type your name as the reviewer first. It is saved with each correction.");
  }
  complain("");
  accept();
  const [{ path }, seen] = [image, seenOf()];
  history.push({ path, place: stack.place, draft: drafts.get(path), verdict: verdictOf(image), seen });
  post({ label: draft().label, ...marksOf(draft()), left_out: isLeftOut }, seen);
  drafts.set(path, null);
  draw();
  await advance();
}

async function advance() {
  accept(); // A skipped image keeps its edits, and an outline is one.
  const from = image.path;
  wanted = null;
  await open((await queue.after(from).finally(() => (wanted = from)))?.path);
}

async function undo() {
  if (isReady() && outliner.proposal.length) return dropProposal();
  const step = history.at(-1);
  if (!step) return;
  if (!isReady() || image.path !== step.path) await open(step.path);
  if (image?.path !== step.path || history.at(-1) !== step) return;
  history.pop();
  // Against this tab's own save, so that a later one from elsewhere is asked about.
  if ("verdict" in step) post(step.verdict, own.get(image.digest) ?? step.seen);
  drafts.set(step.path, step.draft);
  draw({});
  if (image.exam) await stack.go(step.place); // So that what is taken back can be seen.
}

function settled(letter, correction) {
  if (correction) known.set(letter.digest, correction);
  const isMine = correction?.edit === letter.edit;
  if (isMine) own.set(letter.digest, correction.revision);
  const edited = drafts.get(letter.path);
  if (isMine && edited) drafts.set(letter.path, { ...edited, seen: correction.revision });
  draw(image?.digest === letter.digest && !isMine ? {} : undefined);
  refresh();
}
