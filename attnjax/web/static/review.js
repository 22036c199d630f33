// Review: which image is open, and what each key and button does to it.

import { BoxEditor } from "./boxes.js";
import { drawCase, lastStepInWords, shownMarks, shownVerdict, summary } from "./case.js";
import { $, button, counted, el, fill, fillOnChange, on } from "./dom.js";
import { chosen } from "./findings.js";
import { recall, remember } from "./memory.js";
import { isSigned, startOutbox, verdictOf } from "./outbox.js";
import { covers, isSecondTap, propose, setProposal } from "./outliner.js";
import { Queue } from "./queue.js";
import { startRecovery } from "./recovery.js";
import { complain, onState, state } from "./server.js";
import { Stack } from "./stack.js";
import { afterConflict, lastStep, record, takeBack, write } from "./steps.js";
import { isNegative, marksOf, subjectOf } from "./verdicts.js";
import { decoded, shortcut, Viewer } from "./viewer.js";
import { changed, onWork, put, work } from "./work.js";

const tab = $("#review-tab");
const viewer = new Viewer($(".viewer", tab), { startsPlain: true });
const editor = new BoxEditor(viewer, {
  onChange: (boxes) => mark({ boxes }),
  onSelect: () => draw(),
  onTap: (event) => isSecondTap(event) || outlineAt(viewer.pixelAt(event), event.shiftKey),
});
const stack = new Stack(viewer, {
  onShow: (isShown) => {
    Object.assign(image, { isShown, mask: null, predicted: null, error: null });
    editor.letGo();
  },
  onDetails: ({ mask, predicted, error }) => {
    Object.assign(image, { mask, predicted, error });
    draw();
  },
});
const queue = new Queue({ onLoad: showList, onPick: (path) => open(path, { isPicked: true }), summary });
let image = null;
let opening = null; // While an image is on its way. Nothing acts until it is on the screen.

const isReady = () => image && !opening;
/** Grades such as 0 to 4 have their own digits, or the key 3 would choose grade 2. */
const labelKeys = () => (state.classes.every((name) => /^\d$/.test(name)) ? state.classes : [..."123456789"]);
const marks = () => shownMarks(image, stack.place);

export async function startReview() {
  fill($("#labels div"), state.classes.map((label, n) => el("label", {},
    el("input", { type: state.findings.length ? "checkbox" : "radio", name: "label", value: label, listeners: { change: () => relabel(label) } }),
    label, labelKeys()[n] && el("kbd", {}, labelKeys()[n]))));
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
    ["#skip", ["s"], skip],
    ["#undo", ["u"], undo],
    ["#original", [], backToTheOriginal],
    ["#add-box", ["b"], () => editor.add()],
    ["#delete-mark", ["Delete", "Backspace"], removeMark],
    ["#accept", ["a"], accept],
    ["#dismiss", ["Escape"], () => (marks().proposal ? dismiss() : editor.letGo())],
    [null, ["o"], () => outlineAt(viewer.inSight.middle)],
  ]);
  on($("#drafts"), "click", () => {
    const drafts = Object.values(work.drafts);
    open(drafts[(drafts.findIndex(({ digest }) => digest === image?.digest) + 1) % drafts.length].path);
  });
  queue.start(recall("review").which);
  startOutbox(afterConflict);
  onWork(draw);
  onState(draw);
  await startRecovery(restore);
}

function listen(actions) {
  const isAllowed = (act) => isReady() || act === undo;
  for (const [control, , act] of actions) if (control) on($(control), "click", () => isAllowed(act) && act());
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
    if (tab.hidden || !key) return;
    const label = state.classes[labelKeys().indexOf(key)];
    const act = label ? () => relabel(label) : actions.find(([, keys]) => keys.includes(key))?.[2];
    if (!isAllowed(act)) return;
    if (act && !event.repeat) act(); // A key that is held must not confirm image after image.
    const isTaken = act || editor.takeKey(key, event.shiftKey) || (!event.shiftKey && stack.takeKey(key)) || viewer.takeKey(key);
    if (isTaken) event.preventDefault();
  });
}

/** The open image stays if it is listed or has edits, after a reload too. News never takes it away. */
async function showList(isRenewed) {
  if (isRenewed && opening?.hasImage) return;
  const { path } = recall("review");
  const isEdited = Object.values(work.drafts).some((draft) => draft.path === path);
  const isHere = path?.startsWith(queue.which) && state.collections[queue.which];
  const stays = (isRenewed && image) || (isHere && (isEdited || queue.items.some((item) => item.path === path)));
  const first = () => open(queue.items[0]?.path);
  await (stays ? open(path, { place: image?.path === path ? stack.place : undefined }).catch(first) : first());
}

/** `wanted` is a path, or the promise of one. Says whether no other image was asked for meanwhile. */
async function open(wanted, { isPicked = false, place } = {}) {
  const turn = opening = { hasImage: Boolean(wanted) };
  tab.classList.add("waiting");
  try {
    const path = await wanted;
    const found = path && await queue.fetch(path);
    const layers = found && await decoded(found);
    if (opening !== turn) return false;
    image = found && { ...found, isShown: Boolean(layers.picture) };
    remember("review", { which: queue.which, path });
    $("#review-empty").hidden = Boolean(image);
    viewer.root.hidden = $("#case").hidden = !image;
    stack.open(path, image?.exam);
    if (image) viewer.show(image.size, layers);
    editor.letGo();
    if (!isPicked) queue.reveal();
    viewer.reveal();
    if (image && !document.activeElement.closest("form, #source, #reviewer")) viewer.port.focus({ preventScroll: true });
    if (image?.exam && place !== undefined) await stack.go(place);
    return opening === turn;
  } finally {
    if (opening === turn) opening = null;
    tab.classList.toggle("waiting", Boolean(opening));
    draw();
  }
}

function draw() {
  const drafts = Object.keys(work.drafts).length;
  $("#drafts").hidden = drafts === (image && work.drafts[image.digest] ? 1 : 0);
  $("#drafts").textContent = `${counted(drafts, "draft")} to save`;
  $("#undo").disabled = !lastStep();
  $("#last-step").textContent = lastStepInWords();
  queue.draw(image?.path);
  if (image) drawCase(image, { editor, stack, viewer });
  else drawEmpty();
}

function drawEmpty() {
  const images = state.collections[queue.which];
  const job = state.jobs[queue.which];
  const last = lastStepInWords();
  const say = (title, text, ...actions) => fillOnChange($("#review-empty"), [title, text, last, Boolean(lastStep())], () => [
    el("h2", {}, title), el("p", {}, text),
    el("div", { className: "row" }, actions, lastStep() && button("Undo the last step", undo)), el("small", {}, last)]);
  if (!images && queue.which === "new") {
    say("Open a folder of new images", "Type its path on the computer that runs attnjax. It needs no labels.");
  } else if (!images) {
    say("The run's images cannot be reviewed", `${state.lacking}${state.has_records ? " Type the path of their folder." : ""}`);
  } else if (queue.isLoading || opening || (job?.state === "running" && !queue.items.length)) {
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

/** One step that can be undone. `change` alters the open image's work. */
function step(change) {
  if (!isReady()) return draw(); // Which takes back what a control shows of it.
  record(subjectOf(image), stack.place);
  change();
  changed();
}

function setDraft(changes) {
  const draft = work.drafts[image.digest];
  const verdict = { ...shownVerdict(image), ...changes, left_out: false };
  work.drafts[image.digest] = { ...subjectOf(image), verdict, over: draft ? draft.over : verdictOf(image) };
}

function setMarks(changes) {
  if (!image.exam) return setDraft(changes);
  const { boxes, outlines } = marks();
  const others = shownVerdict(image).images?.filter(({ place }) => place !== stack.place) ?? [];
  const images = [...others, { boxes, outlines, ...changes, place: stack.place }];
  setDraft({ images: images.sort((a, b) => a.place - b.place) });
}

const canMark = () => isReady() && image.isShown && !isNegative(shownVerdict(image).label);
const mark = (changes) => (canMark() ? step(() => setMarks(changes)) : draw());
const dismiss = () => step(() => setProposal(image, stack.place, null));

function relabel(name) {
  const before = shownVerdict(image).label;
  const label = chosen(before, name);
  if (label === before) return draw();
  // It was saved as having no finding, and so without the boxes that it came with.
  const isBare = isNegative(before) && !work.drafts[image.digest];
  step(() => {
    setDraft(isBare ? { label, boxes: image.boxes } : { label });
    if (isNegative(label)) put(work.proposals, image.digest, null);
  });
}

async function outlineAt(pixel, takes = false) {
  const isWithin = pixel.every((at, axis) => at >= 0 && at <= viewer.size[axis]);
  if (!(canMark() && state.can_outline && isWithin)) return;
  record(subjectOf(image), stack.place);
  await propose(image, stack.place, pixel, takes);
}

function accept() {
  const { boxes, outlines, proposal } = marks();
  if (!proposal?.outlines?.length) return;
  step(() => {
    setMarks({ boxes: boxes.filter((box) => !covers(proposal, box)), outlines: [...outlines, ...proposal.outlines] });
    setProposal(image, stack.place, null);
  });
}

function removeMark() {
  const { outlines, mask, proposal } = marks();
  if (editor.hasSelection) editor.remove();
  else if (proposal) dismiss();
  else if (outlines.length) mark({ outlines: outlines.slice(0, -1) });
  else if (image.exam && mask.length) mark({});
}

async function save(isLeftOut) {
  const verdict = shownVerdict(image);
  if (!isLeftOut && !image.isShown) return; // Only what was seen is saved.
  if (!isLeftOut && !verdict.label) return complain("Choose a label first, or leave the image out.");
  if (!isSigned()) return;
  const saved = { label: verdict.label, ...marksOf(verdict), left_out: isLeftOut };
  write(subjectOf(image), stack.place, saved, isLeftOut ? "Left out" : "Saved");
  await open(queue.after(image.path));
}

async function skip() {
  record(subjectOf(image), stack.place, { verb: "Skipped" });
  await open(queue.after(image.path));
}

function backToTheOriginal() {
  if (!verdictOf(image)) step(() => put(work.drafts, image.digest, null));
  else if (isSigned()) write(subjectOf(image), stack.place, null, "Took back the corrections of");
  else return;
  put(work.proposals, image.digest, null);
  changed();
}

/** The step's image is opened first, so that what is taken back can be seen. */
async function undo() {
  const last = lastStep();
  if (!last || (last.edit && !isSigned())) return;
  const { subject: { path }, place } = last;
  const isThere = isReady() && image.path === path && (place ?? stack.place) === stack.place;
  if ((isThere || await open(path, { place })) && lastStep() === last) takeBack();
}

async function restore(drafts) {
  for (const { verdict, over, ...subject } of drafts) {
    record(subject);
    work.drafts[subject.digest] = { ...subject, verdict, over };
  }
  changed();
  location.hash = "#review";
  await open(drafts[0].path, { place: drafts[0].verdict.images?.[0]?.place });
}
