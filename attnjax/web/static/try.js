// Try: files go to the server one by one, and each result is listed and shown.

import { $, button, counted, el, fill, on, option, showProgress } from "./dom.js";
import { described, headline } from "./result.js";
import { ask, complain, onState, request, state } from "./server.js";
import { shortcut, Viewer } from "./viewer.js";

const tab = $("#try-tab");
const viewer = new Viewer($(".viewer", tab));
const waiting = [];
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
    if (!tab.hidden && chosen && viewer.takeKey(shortcut(event))) event.preventDefault();
  });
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
  choose(trials.at(-1));
}

async function add(files) {
  complain("");
  waiting.push(...files.map((file, n) => ({ file, inputs: cells(), isShown: n === 0 })));
  if (running) return;
  while (waiting.length) {
    const { file, inputs, isShown } = waiting.shift();
    running = new AbortController();
    const trial = await score(file, inputs, running.signal).catch((error) => error.name !== "AbortError" &&
      { name: file.name, error: error.message, notes: [], views: [] });
    if (!trial) continue;
    trials.push(Object.assign(trial, { file }));
    if (isShown || !chosen) choose(trial);
    else drawList();
  }
  running = null;
  showProgress($("#uploading"), null);
}

async function score(file, inputs, signal) {
  if (file.size > state.max_bytes) {
    throw new Error(`It is over the limit of ${state.max_bytes / 2 ** 20} MB. Use attnjax predict.`);
  }
  const tell = (job) => {
    const more = waiting.length ? ` (${counted(waiting.length, "more file")})` : "";
    showProgress($("#uploading"), { ...job, stage: `${file.name}${more}. ${job.stage}` }, cancel);
  };
  tell({ state: "running", stage: "Reading" });
  const query = new URLSearchParams([["name", file.name], ...inputs]);
  // Not aborted on its way: the server would score it, under an id that the page never learned.
  let trial = await (await request(`/api/trials?${query}`, { method: "POST", body: file })).json();
  while (trial.job.state === "running" && !signal.aborted) {
    tell(trial.job);
    trial = await ask(`trials/${trial.id}`);
  }
  if (signal.aborted) await ask(`trials/${trial.id}`, "DELETE");
  signal.throwIfAborted();
  return trial;
}

function cancel() {
  waiting.length = 0;
  running?.abort();
}

async function remove(trial) {
  if (trial.id) await ask(`trials/${trial.id}`, "DELETE");
  trials = trials.filter((other) => other !== trial);
  choose(trials.at(-1));
}

function drawList() {
  fill($("#trials"), trials.map((trial) => {
    const item = button([trial.name, el("small", {}, headline(trial))], () => choose(trial));
    return el("li", {}, Object.assign(item, { ariaCurrent: trial === chosen }));
  }));
  $("#trial-actions").hidden = !trials.length;
}

async function choose(trial, number = 0) {
  [chosen, frame] = [trial, number];
  drawList();
  $("#try-empty").hidden = Boolean(trial);
  viewer.root.hidden = $("#result").hidden = !trial;
  viewer.show({ size: [1, 1] });
  if (!trial) return;
  const scoreAgain = () => remove(trial).then(() => add([trial.file]));
  fill($("#result"), described(trial, number, (other) => choose(trial, other)),
    el("div", { className: "row" },
      trial.file && state.inputs.length && button("Score with the fields as they are now", scoreAgain),
      button("Remove", () => remove(trial))));
  if (!trial.views[number]) return;
  const path = `trials/${trial.id}/${number}`;
  const { heat } = await ask(`${path}/heat`);
  if (chosen === trial && frame === number) {
    viewer.show({ size: trial.views[number].size, picture: `/api/${path}/picture`, heat });
  }
}
