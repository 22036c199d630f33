// Try: the list of results, and the one that is chosen. All of it is drawn from the server's list.

import { $, button, counted, el, fill, fillOnChange, on, option, showProgress } from "./dom.js";
import { outlined } from "./marks.js";
import { recall, remember } from "./memory.js";
import { counts, described, headline } from "./result.js";
import { listed, remove, send, startSending, stopSending } from "./sending.js";
import { ask, change, complain, onState, state } from "./server.js";
import { Stack } from "./stack.js";
import { decoded, shortcut, Viewer } from "./viewer.js";

const tab = $("#try-tab");
const viewer = new Viewer($(".viewer", tab));
const stack = new Stack(viewer, {
  onShow: () => fill($(".drawn", tab)),
  onDetails: (view) => {
    shown.view = view;
    draw();
  },
});
const results = new Map(); // By version, so that none stands for another file or another model.
let chosen = null; // An id.
let followed = []; // The tickets of the last drop. Its most severe result is chosen until the user picks.
let shown = { version: null }; // The {version, view} in the viewer.
let isFetching = false;

const isRunning = ({ job }) => job.state === "running";
const ids = (some) => some.filter(({ isMissing }) => !isMissing).map(({ id }) => id);
/** By their worst result, so that a patient's most severe finding comes first. */
const trials = () => listed().map((each) => ({ ...results.get(each.version), ...each }))
  .sort((a, b) => (b.severity ?? -1) - (a.severity ?? -1));

export function startTry() {
  $("#clinical").hidden = !state.inputs.length;
  fill($("#clinical .fields"), state.inputs.map(field));
  for (const control of ["#choose", "#try-empty"]) on($(control), "click", () => $("#files").click());
  on($("#files"), "change", ({ target }) => {
    add([...target.files]);
    target.value = "";
  });
  on($("#clear"), "click", () => {
    stopSending();
    remove(trials());
  });
  acceptDrops();
  on(window, "keydown", (event) => {
    const key = !tab.hidden && chosen && shortcut(event);
    if (key && ((!event.shiftKey && stack.takeKey(key)) || viewer.takeKey(key))) event.preventDefault();
  });
  chosen = recall("chosen").id;
  startSending(draw);
  onState(draw);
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

function add(files) {
  complain("");
  if (files.length) followed = send(files, cells());
  draw();
}

function draw() {
  const all = trials();
  const dropped = all.filter(({ tickets }) => tickets.some((ticket) => followed.includes(ticket)));
  const trial = dropped[0] ?? all.find(({ id }) => id === chosen) ?? all[0];
  if (!dropped.some((each) => isRunning(each) || isUnread(each))) followed = [];
  chosen = trial?.id;
  remember("chosen", { id: chosen });
  drawList(all);
  drawResult(trial);
  fetchResults(all);
}

const isUnread = (trial) => !trial.isMissing && !isRunning(trial) && !trial.views;

async function fetchResults(all) {
  const unread = all.filter(isUnread);
  if (isFetching || !unread.length) return;
  isFetching = true;
  const found = await ask(`trials?ids=${ids(unread)}`).finally(() => (isFetching = false));
  const finished = found.filter((each) => !isRunning(each));
  for (const version of results.keys()) if (!state.trials.some((each) => each.version === version)) results.delete(version);
  finished.forEach((each) => results.set(each.version, each));
  if (finished.some(({ version }) => unread.some((each) => each.version === version))) draw();
}

function drawList(all) {
  const lines = all.map((trial) => [trial.id, trial.name, headline(trial), trial.group && `Patient ${trial.group}`]);
  fillOnChange($("#trials"), lines, () => lines.map(([id, name, ...more]) => el("li", {},
    button([name, more.map((text) => text && el("small", {}, text))], () => {
      chosen = id;
      followed = [];
      draw();
      viewer.reveal();
    }))));
  all.forEach(({ id }, n) => ($("#trials").children[n].firstChild.ariaCurrent = id === chosen));
  const done = all.filter(({ job }) => job.state === "done");
  $("#trial-actions").hidden = !all.length;
  $("#predictions-csv").hidden = !done.length;
  $("#exams-csv").hidden = !done.some((trial) => trial.exam_row);
  for (const link of ["#predictions-csv", "#exams-csv"]) $(link).search = `ids=${ids(done)}`;
  const running = [...state.trials.filter(isRunning), ...all.filter((each) => each.isMissing && isRunning(each))];
  const [first] = running;
  const more = running.length > 1 ? ` (${counted(running.length - 1, "more file")})` : "";
  showProgress($("#uploading"), first && { ...first.job, stage: `${first.name}${more}. ${first.job.stage}` }, cancel);
}

async function cancel() {
  stopSending();
  await change(`trials/scoring?ids=${ids(state.trials.filter(isRunning))}`, "DELETE");
}

function drawResult(trial) {
  $("#try-empty").hidden = Boolean(trial);
  viewer.root.hidden = $("#result").hidden = !trial;
  const version = trial?.views && trial.version;
  if (shown.version !== version) show(trial, version, trial?.views?.[0]?.number);
  if (!trial) return;
  const view = shown.view ?? trial.views?.[0];
  const isCounted = shown.view && counts(trial, view);
  viewer.root.classList.toggle("void", !isCounted);
  const isOnScreen = isCounted && (!trial.exam || view.number === stack.place);
  fill($(".drawn", tab), isOnScreen && outlined(view.outlines, view.size));
  fillOnChange($("#result"), [trial.id, version, trial.job.state, trial.job.error, view?.number], () => {
    const again = () => change(`trials/${trial.id}/scoring?${new URLSearchParams(cells())}`, "POST");
    const canRepeat = !trial.isMissing && !isRunning(trial) && (state.inputs.length || trial.job.state !== "done");
    return [
      described(trial, view, (number) => (trial.exam ? stack.go(number) : show(trial, version, number))),
      el("div", { className: "row" },
        canRepeat && button(state.inputs.length ? "Score with the fields as they are now" : "Score again", again),
        !(trial.isMissing && isRunning(trial)) && button("Remove", (event) => event.detail < 2 && remove([trial]))),
    ];
  });
}

/** The last picture goes at once: it must never stand beside another file's name. */
async function show(trial, version, number) {
  const turn = shown = { version };
  stack.open(null, null);
  viewer.show([1, 1]);
  fill($(".drawn", tab));
  if (number === undefined) return;
  const path = `trials/${trial.id}`;
  const view = await ask(`${path}/${number}`);
  const layers = await decoded({ picture: `/api/${path}/${number}/picture`, ...view });
  if (shown !== turn) return;
  shown.view = view;
  viewer.show(view.size, layers);
  stack.open(path, trial.exam, number);
  draw();
}
