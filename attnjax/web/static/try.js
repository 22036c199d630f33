// Try: files go to the server one by one, and each result is listed and shown.

import { $, button, counted, el, fill, on, option, showProgress } from "./dom.js";
import { outlined } from "./marks.js";
import { described, headline } from "./result.js";
import { ask, complain, onState, request, state } from "./server.js";
import { Stack } from "./stack.js";
import { decoded, shortcut, Viewer } from "./viewer.js";

const tab = $("#try-tab");
const viewer = new Viewer($(".viewer", tab));
const stack = new Stack(viewer, { onShow: () => fill($(".drawn", tab)), onDetails: showView });
const waiting = [];
const drops = new Set(); // Those of which the server may still hold DICOM files.
let trials = [];
let [chosen, frame] = [null, 0];
let running = null; // Aborts the file that is on its way, or being scored.

export function startTry() {
  $("#clinical").hidden = !state.inputs.length;
  fill($("#clinical .fields"), state.inputs.map(field));
  for (const control of ["#choose", "#try-empty"]) on($(control), "click", () => $("#files").click());
  on($("#files"), "change", ({ target }) => {
    add([...target.files]);
    target.value = "";
  });
  on($("#clear"), "click", async () => {
    cancel();
    await ask("trials", "DELETE");
    await load();
  });
  acceptDrops();
  on(window, "keydown", (event) => {
    const key = !tab.hidden && chosen && shortcut(event);
    if (key && ((!event.shiftKey && stack.takeKey(key)) || viewer.takeKey(key))) event.preventDefault();
  });
  on(window, "pagehide", () => drops.forEach(abandon));
  let model = null;
  onState(() => {
    if (model !== state.model) load(); // A change of model clears the server's results.
    model = state.model;
  });
}

function field({ name, kind, values }) {
  const choices = kind === "yes or no" ? ["yes", "no"] : values;
  const multiple = kind === "categories"; // A patient can have several.
  const control = kind === "numbers"
    ? el("input", { name, inputMode: "decimal", autocomplete: "off" })
    : el("select", { name, multiple, size: multiple ? Math.min(choices.length + 1, 4) : 0 },
      option("", "Not known"), choices.map((value) => option(value)));
  return el("label", { className: multiple ? "wide" : "" }, name, control);
}

function cells() {
  const value = (control) => [...control.selectedOptions ?? [control]]
    .map((each) => each.value.trim()).filter(Boolean).join(";");
  return [...$("#clinical").elements].map((control) => [`input/${control.name}`, value(control)]);
}

function acceptDrops() {
  const mark = (isOver) => document.body.classList.toggle("dragging", isOver);
  on(window, "dragleave", () => mark(false));
  on(window, "dragover", (event) => {
    event.preventDefault();
    mark(event.dataTransfer.types.includes("Files"));
  });
  on(window, "drop", (event) => {
    event.preventDefault();
    mark(false);
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const files = items.filter((item) => !item.webkitGetAsEntry()?.isDirectory);
    if (items.length) location.hash = "#try";
    add(files.map((item) => item.getAsFile()));
    if (files.length < items.length) {
      complain("A folder cannot be dropped. Drop its files, or open it in Review.");
    }
  });
}

async function load() {
  trials = await ask("trials");
  choose(mostSevere(trials));
}

/** Files are listed by their worst result, so that a patient's most severe finding comes first. */
const bySeverity = (a, b) => (b.severity ?? -1) - (a.severity ?? -1);
const mostSevere = (some) => some.toSorted(bySeverity)[0];

/** `replaced` is an earlier result, which stays until the new one is there. */
async function add(files, replaced = null) {
  complain("");
  // Of several files, the server holds back the DICOM files until it has all, to find their series.
  const drop = files.length > 1 && { id: crypto.randomUUID(), files };
  const inputs = cells();
  waiting.push(...files.map((file) => ({ file, drop, inputs, replaced })));
  if (drop) waiting.push({ drop, inputs, replaced });
  if (running) return;
  const batch = [];
  while (waiting.length) {
    const task = waiting.shift();
    running = new AbortController();
    const trial = await score(task, running.signal).catch((error) => error.name !== "AbortError" &&
      { name: task.file?.name ?? "DICOM files", error: error.message, notes: [], views: [] });
    if (!task.file && trial?.id && !running.signal.aborted) waiting.unshift(task); // It may hold more.
    else if (!task.file || running.signal.aborted) drops.forEach(abandon);
    if (!trial) continue;
    const isFollowing = !batch.length || chosen === mostSevere(batch); // The user has picked no other.
    const own = task.file ? [task.file] : trial.parts?.map((part) => task.drop.files[part]);
    for (const list of [trials, batch]) list.push(Object.assign(trial, { files: own }));
    if (trials.includes(task.replaced) && trial.views.length) await forget(task.replaced);
    if (isFollowing && chosen !== mostSevere(batch)) choose(mostSevere(batch));
    else drawList();
  }
  running = null;
  showProgress($("#uploading"), null);
}

function abandon(drop) {
  drops.delete(drop);
  fetch(`/api/trials/drops/${drop.id}`, { method: "DELETE", keepalive: true }).catch(() => {});
}

/** Sends a file or, with none, asks for the next of what the server held back. Null if nothing is scored. */
async function score({ file, drop, inputs }, signal) {
  if (file?.size > state.max_bytes) {
    throw new Error(`It is over the limit of ${state.max_bytes / 2 ** 20} MB. Use attnjax predict.`);
  }
  const tell = (name, job) => {
    const left = waiting.filter((task) => task.file).length;
    const more = left ? ` (${counted(left, "more file")})` : "";
    showProgress($("#uploading"), { ...job, stage: `${name}${more}. ${job.stage}` }, cancel);
  };
  tell(file?.name ?? "DICOM files", { state: "running", stage: "Reading" });
  const query = new URLSearchParams(inputs);
  if (file) query.set("name", file.name);
  if (drop) drops.add(drop);
  const route = !drop ? "trials" : `trials/drops/${drop.id}${file ? `/${drop.files.indexOf(file)}` : ""}`;
  // Not aborted on its way: the server would score it, under an id that the page never learned.
  let trial = await (await request(`/api/${route}?${query}`, { method: "POST", body: file })).json();
  if (!trial.id) return null;
  while (trial.job.state === "running" && !signal.aborted) {
    tell(trial.name, trial.job);
    trial = await ask(`trials/${trial.id}`);
  }
  if (trial.job.state !== "running") return trial; // A result that is finished is kept.
  await ask(`trials/${trial.id}`, "DELETE");
  throw signal.reason;
}

function cancel() {
  waiting.length = 0;
  running?.abort();
}

async function forget(trial) {
  if (trial.id) await ask(`trials/${trial.id}`, "DELETE");
  trials = trials.filter((other) => other !== trial);
}

function drawList() {
  fill($("#trials"), trials.toSorted(bySeverity).map((trial) => {
    const item = button([trial.name, el("small", {}, headline(trial)), trial.group && el("small", {}, `Patient ${trial.group}`)], () => choose(trial));
    return el("li", {}, Object.assign(item, { ariaCurrent: trial === chosen }));
  }));
  $("#trial-actions").hidden = !trials.length;
  $("#exams-csv").hidden = !trials.some((trial) => trial.exam_row);
}

async function choose(trial, number = trial?.views[0]?.number) {
  [chosen, frame] = [trial, number];
  drawList();
  stack.open(null, null);
  const path = `trials/${trial?.id}`;
  const view = number !== undefined && await ask(`${path}/${number}`);
  const layers = view ? await decoded({ picture: `/api/${path}/${number}/picture`, ...view }) : {};
  if (chosen !== trial || frame !== number) return;
  $("#try-empty").hidden = Boolean(trial);
  viewer.root.hidden = $("#result").hidden = !trial;
  viewer.show(view?.size ?? [1, 1], layers);
  stack.open(path, trial?.exam, number);
  showView(view || null);
}

function showView(view) {
  const trial = chosen;
  fill($(".drawn", tab), view && outlined(view.outlines, view.size));
  if (!trial) return;
  fill($("#result"), described(trial, view, (number) => (trial.exam ? stack.go(number) : choose(trial, number))),
    el("div", { className: "row" },
      trial.files && state.inputs.length && button("Score with the fields as they are now", () => add(trial.files, trial)),
      button("Remove", (event) => event.detail < 2 && forget(trial).then(() => choose(mostSevere(trials))))));
}
