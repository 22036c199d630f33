// Retrain: starts a new run, and shows each run beside the model that came before it.

import { $, button, counted, el, fill, fillOnChange, notice, on, showProgress } from "./dom.js";
import { firstMarked, thumbnail } from "./marks.js";
import { unsaved } from "./review.js";
import { ask, complain, onState, refresh, state } from "./server.js";

const EXAMPLES = 3;
const INTERVALS = "The range under each figure is its 95% interval: with only so many images, the true figure could lie " +
  "anywhere in it. A change counts as better or worse only if its range leaves out 0.";
const sources = [...document.querySelectorAll("#retrain-tab [data-which]")];
const examples = new Map(); // By run: made once, since each costs two predictions.
const title = (name) => name || state.served;

export function startRetrain() {
  const [bar, outcome] = [el("div"), el("div")];
  fill($("#training"), bar, outcome);
  on($("#learn"), "click", (event) => event.detail < 2 && train());
  const update = () => {
    const job = state.jobs.training;
    sources.forEach(describe);
    const { own, new: site } = state.collections;
    $("#learn").disabled = job?.state === "running" || !(own?.reviewed || site?.images);
    showProgress(bar, job, () => refresh("jobs/training", "DELETE"));
    fillOnChange(outcome, [job?.state, job?.error], () => ({
      failed: notice("error", `It did not finish, and your corrections are kept. ${job?.error}`),
      cancelled: notice("", "Cancelled. Your corrections are kept."),
    })[job?.state]);
    $("#training").hidden = !bar.children.length && !outcome.children.length;
    if (!$("#retrain-tab").hidden) fillOnChange($("#runs"), [state.model, state.runs], listRuns);
  };
  on(window, "hashchange", update);
  onState(update);
}

async function train() {
  const { drafts, waiting } = unsaved();
  if (waiting) return complain(`Wait until your ${counted(waiting, "correction")} can be saved.`);
  const question = `Edits to ${counted(drafts, "image")} are not saved, and will not count. Go on?`;
  if (!drafts || confirm(question)) await refresh("training", "POST");
}

function describe(source) {
  const { which } = source.dataset;
  const images = state.collections[which];
  const [absent, idle] = which === "own"
    ? [state.lacking, "Correct some in Review. A handful of outlines or boxes can already help."]
    : ["None is open. Open a folder from another site or device in Review.", "About 50 labels help most."];
  const reviewed = images && `${images.reviewed} of ${counted(images.images, images.unit)} reviewed.`;
  $("p", source).textContent = images ? `${reviewed} ${images.reviewed ? "" : idle}` : absent;
  $("a", source).hidden = !images?.reviewed;
  $("small", source).textContent = images?.reviewed ? exported(which, images) : "";
}

function exported(which, { images, reviewed, left_out: leftOut, unit }) {
  const omitted = leftOut && `${counted(leftOut, unit)} that you left out`;
  const bare = which === "new" && images > reviewed && `${counted(images - reviewed, unit)} with no label yet`;
  const holds = which === "own" ? `the run's ${unit}s, with your corrections, and its test ${unit}s`
    : `the ${counted(reviewed - leftOut, unit)} that you labelled`;
  const lacks = [bare, omitted].filter(Boolean).join(" or the ");
  return `The export holds ${holds}.${lacks ? ` It does not hold the ${lacks}.` : ""}`;
}

function listRuns() {
  if (!state.runs.length) {
    return el("small", {}, "Each new run appears here, with its scores before and after.");
  }
  const served = el("div", { className: "card" }, heading("", "The run that you started with", true));
  return [state.runs.map((run, n) => runCard(run, n === 0)), served];
}

function heading(name, subtitle, isReady) {
  const use = button("Use this model", () => refresh("model", "PUT", { name }), name ? "primary" : "");
  const control = !isReady ? el("span", { className: "tag" }, "Writing its report")
    : name === state.model ? el("span", { className: "tag good" }, "In use") : use;
  const words = el("div", {}, el("h2", {}, title(name)), el("small", {}, subtitle));
  return el("div", { className: "heading" }, words, control);
}

function runCard(run, isNewest) {
  const subtitle = `${new Date(run.time).toLocaleString()}, compared with ${title(run.base)}`;
  const hasMaps = isNewest && run.ready && !run.is_adapted && state.collections.own;
  if (hasMaps && !examples.has(run.name)) examples.set(run.name, maps(run));
  return el("div", { className: "card run" },
    heading(run.name, subtitle, run.ready),
    run.notes.map((note) => (note.startsWith("Warning: ") ? notice("warning", note) : el("p", {}, note))),
    run.rows.length && [table(run.rows), el("small", {}, INTERVALS)],
    hasMaps && examples.get(run.name),
    el("small", {}, `Kept in ${run.path}`));
}

function table(rows) {
  const cell = ({ value, low, high }, sign = "auto") => {
    const format = { minimumFractionDigits: 3, maximumFractionDigits: 3, signDisplay: sign };
    const text = (number) => number?.toLocaleString("en", format) ?? "–";
    return el("td", {}, text(value), low != null && el("small", {}, `${text(low)} to ${text(high)}`));
  };
  const head = ["Score, with its 95% interval", "Before", "After", "Change", "Verdict"];
  const tone = { better: "good", worse: "bad" };
  return el("table", {},
    el("thead", {}, el("tr", {}, head.map((text) => el("th", { scope: "col" }, text)))),
    el("tbody", {}, rows.map((row) => el("tr", {},
      el("th", { scope: "row" }, row.title, el("small", {}, row.meaning)),
      cell(row.before), cell(row.after), cell(row.change, "exceptZero"),
      el("td", {}, el("span", { className: `tag ${tone[row.verdict] ?? ""}` }, row.verdict))))));
}

/** Where both models look, on images that the reviewer marked. It fills itself in. */
function maps(run) {
  const holder = el("div");
  ask("own/images?status=reviewed").then(async ({ images }) => {
    const hasMarks = ({ boxes, outlines }) => boxes.length || outlines.length;
    const boxed = images.filter(({ correction: { verdict } }) => (verdict.images ?? [verdict]).some(hasMarks) && !verdict.left_out);
    const pairs = await Promise.all(boxed.slice(0, EXAMPLES).map((image) => pair(image, run)));
    fill(holder, pairs.length && [
      el("h3", {}, "Where it looks"),
      el("small", {}, "The new model learned from these images. They show its lesson; the table tests it."),
      el("div", { className: "pairs" }, pairs),
    ]);
  });
  return holder;
}

async function pair({ id, name, correction }, run) {
  const path = `own/images/${id}`;
  const { size, exam } = await ask(path);
  const [image, marks] = firstMarked({ path, name, size, sizes: exam?.images.map((each) => each.size) }, correction.verdict);
  const layers = await Promise.all([run.base, run.name].map(async (model) => {
    const { heat } = await ask(`${image.path}/heat?${new URLSearchParams({ model })}`);
    return thumbnail(image, marks, heat);
  }));
  return el("figure", {}, el("small", {}, "Before"), el("small", {}, "After"), layers, el("figcaption", {}, name));
}
