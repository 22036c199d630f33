// Review: the open image, the reviewer's draft for it, and saving, skipping and undoing.

import { BoxEditor } from "./boxes.js";
import { $, button, chances, counted, el, facts, fill, notice, on } from "./dom.js";
import { Outbox, verdictInWords } from "./outbox.js";
import { Queue } from "./queue.js";
import { complain, refresh, state } from "./server.js";
import { shortcut, Viewer } from "./viewer.js";

const tab = $("#review-tab");
const viewer = new Viewer($(".viewer", tab));
const editor = new BoxEditor(viewer, (boxes) => edit({ boxes }), (any) => ($("#delete-box").disabled = !any));
// Each by an image's path.
const drafts = new Map(); // Edits that were not saved yet. Skipping keeps them.
const known = new Map(); // Corrections that this tab has shown, and so may replace.
const own = new Map(); // The revision that this tab saved last.
const history = []; // What to undo: {path, draft} and, for a save, the `verdict` before it.
let [queue, outbox, image] = [];
let wanted = null; // The path that is being opened. No key acts until it is there.

const verdictOf = (item) => (outbox.find(item.path) ?? known.get(item.path) ?? item.correction).verdict;
const given = ({ label, boxes }) => ({ label, boxes, left_out: false });
const draft = () => drafts.get(image.path) ?? verdictOf(image) ?? given(image);
const isReady = () => image && image.path === wanted;

export function startReview() {
  outbox = new Outbox(settled);
  queue = new Queue({ onLoad: showList, onPick: open, summary });
  fill($("#labels div"), state.classes.map((label, n) => el("label", {},
    el("input", { type: "radio", name: "label", value: label, listeners: { change: () => relabel(label) } }),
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
  const actions = [
    ["#save", ["Enter"], () => save(false)],
    ["#leave-out", ["x"], () => save(true)],
    ["#skip", ["s"], advance],
    ["#undo", ["u"], undo],
    ["#add-box", ["b"], () => editor.add()],
    ["#delete-box", ["Delete", "Backspace"], () => editor.remove()],
  ];
  for (const [control, , act] of actions) on($(control), "click", () => isReady() && act());
  on(window, "keydown", (event) => {
    const key = shortcut(event);
    if (tab.hidden || !key || !(isReady() || key === "u")) return;
    const label = /^[1-9]$/.test(key) && state.classes[key - 1];
    const act = label ? () => relabel(label) : actions.find(([, keys]) => keys.includes(key))?.[2];
    if (act && !event.repeat) act(); // A key that is held must not confirm image after image.
    if (act || editor.takeKey(key, event.shiftKey) || viewer.takeKey(key)) event.preventDefault();
  });
  on(window, "beforeunload", (event) => (drafts.size || outbox.size) && event.preventDefault());
}

/** For Retrain, which must not start without them. */
export const unsaved = () => ({ drafts: drafts.size, waiting: outbox.size });

function summary(item) {
  const verdict = verdictOf(item);
  if (drafts.has(item.path)) return "Edited, not saved";
  if (outbox.find(item.path)) return "Not saved yet";
  if (verdict) return `✓ ${verdictInWords(verdict)}`;
  return [item.label, ...item.reasons].filter(Boolean).join(" · ");
}

function showList() {
  const isEditing = image?.path.startsWith(queue.which) && drafts.has(image.path);
  const isListed = queue.items.some((item) => item.path === image?.path);
  open(isEditing || isListed ? image.path : queue.items[0]?.path);
}

async function open(path) {
  wanted = path;
  const found = path && await queue.fetch(path).catch((error) => {
    wanted = image?.path;
    throw error;
  });
  if (wanted !== path) return;
  image = found;
  $("#review-empty").hidden = Boolean(image);
  viewer.root.hidden = $("#case").hidden = !image;
  if (!image) {
    queue.draw(null);
    return showEmpty();
  }
  const isNewer = image.correction.revision > (known.get(path)?.revision ?? -1);
  if (isNewer && !drafts.has(path) && !outbox.find(path)) known.set(path, image.correction);
  viewer.show(image);
  $("#case-name").textContent = image.name;
  fill($("#opinion"),
    image.probabilities && [el("h3", {}, "The model says"), chances(Object.entries(image.probabilities))],
    Object.keys(image.metadata).length && el("details", {}, el("summary", {}, "Columns"), facts(image.metadata)));
  draw({ isNewImage: true });
  $("#queue [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  if (!document.activeElement.closest("form, #source, #reviewer")) viewer.port.focus({ preventScroll: true });
}

function draw(options) {
  queue.draw(image?.path);
  $("#undo").disabled = !history.length;
  if (!image) return;
  const [{ label, boxes }, verdict, saved] = [draft(), verdictOf(image), known.get(image.path)];
  for (const radio of $("#labels").elements) radio.checked = radio.value === label;
  if (options) editor.show(boxes, options);
  const hasMask = image.mask && !boxes.length && (label === image.label || !state.negative.includes(label));
  $(".mask", viewer.root).hidden = !hasMask;
  $("#box-hint").textContent = hasMask ? "The outline is its mask. A box would take its place."
    : `${counted(boxes.length, "box")}. Drag on the image to draw one.`;
  const by = !outbox.find(image.path) && `, by ${saved.reviewer} on ${new Date(saved.time).toLocaleString()}`;
  fill($("#why"),
    image.error && notice("error", image.error),
    verdict && notice("", el("b", {}, "Reviewed: "), verdictInWords(verdict), by, "."),
    image.why.map(([reason, sentence]) => notice("", el("b", {}, `${reason}. `), sentence)),
    !image.why.length && el("small", {}, "Nothing about this image stands out."));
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

function edit(changes) {
  history.push({ path: image.path, draft: drafts.get(image.path) });
  drafts.set(image.path, { ...draft(), ...changes, left_out: false });
  $("#saving").textContent = "Edited, not saved.";
  draw({});
}

function relabel(label) {
  // An image with no finding has no lesion to mark.
  if (label !== draft().label) edit(state.negative.includes(label) ? { label, boxes: [] } : { label });
}

function post(verdict, seen) {
  const { path, name } = image;
  outbox.post({ path, name, verdict, reviewer: $("#reviewer").value, seen });
  $("#saving").textContent = "Saving…";
}

async function save(isLeftOut) {
  const verdict = { ...draft(), left_out: isLeftOut };
  if (!verdict.label && !isLeftOut) return complain("Choose a label first, or leave the image out.");
  if (!$("#reviewer").value.trim()) {
    $("#reviewer").focus();
    return complain("Type your name as the reviewer first. It is saved with each correction.");
  }
  complain("");
  const { path } = image;
  const seen = known.get(path).revision;
  history.push({ path, draft: drafts.get(path), verdict: verdictOf(image), seen });
  post(verdict, seen);
  drafts.delete(path);
  draw();
  await advance();
}

async function advance() {
  const from = image.path;
  wanted = null;
  await open((await queue.after(from).finally(() => (wanted = from)))?.path);
}

async function undo() {
  const step = history.at(-1);
  if (!step) return;
  if (image?.path !== step.path) await open(step.path);
  if (image?.path !== step.path || history.at(-1) !== step) return;
  history.pop();
  $("#saving").textContent = "Undone.";
  // Against this tab's own save, so that a later one from elsewhere is asked about.
  if ("verdict" in step) post(step.verdict, own.get(step.path) ?? step.seen);
  if (step.draft) drafts.set(step.path, step.draft);
  else drafts.delete(step.path);
  draw({});
}

function settled(letter, correction) {
  if (correction) known.set(letter.path, correction);
  const isMine = correction?.edit === letter.edit;
  if (isMine) own.set(letter.path, correction.revision);
  const done = letter.verdict ? "Saved" : "Taken back";
  if (!outbox.size) $("#saving").textContent = `${isMine ? done : "Not changed"}: ${letter.name}`;
  draw(image?.path === letter.path && !isMine ? {} : undefined);
  refresh();
}
