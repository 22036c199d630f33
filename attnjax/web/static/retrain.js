// Retrain: starts a new run, lists the cards, and tells each tab when a retraining has ended.

import { card, heading } from "./card.js";
import { $, button, counted, el, fill, fillOnChange, notice, on, showProgress } from "./dom.js";
import { change, complain, onState, state } from "./server.js";
import { work } from "./work.js";

const tab = $("#retrain-tab");
const sources = [...tab.querySelectorAll("[data-which]")];
let acknowledged = null; // The last outcome that this tab's user has seen.

export function startRetrain() {
  const [bar, outcome] = [el("div"), el("div")];
  fill($("#training"), bar, outcome);
  on($("#learn"), "click", (event) => event.detail < 2 && train());
  const update = () => {
    const job = state.jobs.training;
    sources.forEach(describe);
    const { own, new: site } = state.collections;
    $("#learn").disabled = job?.state === "running" || !(own?.reviewed || site?.images);
    showProgress(bar, job, () => change("jobs/training", "DELETE"));
    fillOnChange(outcome, [job?.state, job?.error], () => ({
      failed: notice("error", `It did not finish, and your corrections are kept. ${job?.error}`),
      cancelled: notice("", "Cancelled. Your corrections are kept."),
    })[job?.state]);
    $("#training").hidden = !bar.children.length && !outcome.children.length;
    announce(job);
    if (!tab.hidden) fillOnChange($("#runs"), [state.model, state.runs], listRuns);
  };
  on(window, "hashchange", update);
  onState(update);
}

function announce(job) {
  const newest = state.runs.find((run) => run.ready)?.name;
  const news = job?.state === "failed" ? "The retraining did not finish."
    : job?.state === "done" && newest ? `The retraining has ended, and ${newest} is ready.` : "";
  if (!tab.hidden || acknowledged === null || !news) acknowledged = news;
  fillOnChange($("#ended"), [news, acknowledged], () => news !== acknowledged &&
    notice("", el("span", {}, news), button("See the result", () => (location.hash = "#retrain"))));
}

async function train() {
  const drafts = Object.keys(work.drafts).length;
  if (work.letters.length) return complain(`Wait until your ${counted(work.letters.length, "correction")} can be saved.`);
  const question = `Edits to ${counted(drafts, "image")} are not saved, and will not count. Go on?`;
  if (!drafts || confirm(question)) await change("training", "POST");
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
  const holds = which === "own" ? `the run's ${unit}s, with your corrections, and any test ${unit}s`
    : `the ${counted(reviewed - leftOut, unit)} that you labelled`;
  const lacks = [bare, omitted].filter(Boolean).join(" or the ");
  return `The export holds ${holds}.${lacks ? ` It does not hold the ${lacks}.` : ""}`;
}

function listRuns() {
  if (!state.runs.length) {
    return el("small", {}, "Each new run appears here, with its scores before and after.");
  }
  const served = el("div", { className: "card" }, heading({ name: "", ready: true }, "The run that you started with"));
  return [state.runs.map((run, n) => card(run, n === 0)), served];
}
