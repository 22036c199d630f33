// A row of predictions.csv, in plain words.

import { button, chances, counted, el, facts, notice, percent } from "./dom.js";
import { state } from "./server.js";
import { labelInWords } from "./verdicts.js";

const REVIEW = "review";

const failure = ({ error, job }) => (job.state === "running" ? "" : error || job.error || (job.state === "cancelled" && "It was cancelled."));
const isVideo = (trial) => trial.views?.[0]?.row.time != null;
const isVolume = (trial) => Boolean(trial.exam_row) && !isVideo(trial);
/** A bare number would not read as a class. */
const spoken = (name) => (state.kind === "grades" && /^\d/.test(name) ? `grade ${name}` : name);
const clock = (seconds) => `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;

const rowOf = (trial, view) => (view && isVolume(trial) ? trial.exam_row : view?.row);

/** The probabilities, the outline and the map of an unfamiliar image mean nothing. */
export const counts = (trial, view) => !rowOf(trial, view).unfamiliar;

function decided({ decision, unfamiliar }) {
  if (unfamiliar) return "Unfamiliar: needs a clinician's look";
  if (!state.classes.includes(decision) && decision === REVIEW) return "Needs a clinician's look";
  if (!state.negative.length) return `${state.kind === "grades" ? "Grade" : "Most likely"} ${decision}`;
  if (!state.negative.includes(decision)) return `Finding: ${labelInWords(decision)}`;
  return state.findings.length ? "No finding" : `No finding: ${decision}`;
}

/** The decision need not be the longest bar, so it always comes with its reason. */
function because(row, noun) {
  if (state.findings.length) return row.reason ? `The reason: ${row.reason}.` : "Each finding is decided at its own threshold.";
  if (row.reason.endsWith("is not ruled out")) {
    const lead = state.severe.includes(row.predicted) ? "The" : `The model leans to ${spoken(row.predicted)}, but the`;
    return `${lead} chance of ${spoken(state.severe.join(" or "))} is ${percent(row.severe_score)}, which is too high to clear the ${noun}.`;
  }
  if (row.reason === "close call") return `It is a close call. The model leans to ${spoken(row.predicted)}.`;
  if (row.reason) return `The model leans to ${spoken(row.predicted)}, but ${row.reason}.`;
  if (state.kind === "grades" && row.decision === row.predicted) return "That is the median: a milder and a more severe grade each have a chance of under a half.";
  if (!state.negative.length) return `Its chance of ${percent(row[`p_${row.decision}`])} is the highest.`;
  const side = row.finding ? "at or above" : "below";
  const despite = row.decision === row.predicted ? "" : ` That counts, although the model leans to ${spoken(row.predicted)}.`;
  return `The chance of any finding is ${percent(row.finding_score)}, which is ${side} this ` +
    `model's threshold of ${percent(state.threshold)}.${despite}`;
}

const withAnswer = (name, row) => (state.findings.includes(name) ? `${name}: ${row[`decision_${name}`]}` : name);

/** The severe classes that a decision passed over, because they were unlikely enough. */
function ruledOut(row, noun) {
  const isMilder = state.classes.includes(row.decision) && !state.severe.includes(row.decision);
  const names = state.rules_out.filter((name) => (state.findings.length ? row[`decision_${name}`] === "no" : isMilder));
  const named = spoken(new Intl.ListFormat("en").format(names));
  const chance = state.findings.length ? "The chance" : `The chance of ${percent(row.severe_score)}`;
  return names.length && el("p", {}, el("b", {}, `The model ruled out ${named}`), ` in this ${noun}. ${chance} is below its limit for that.`);
}

function explained(row, noun) {
  if (row.unfamiliar) {
    return notice("warning", `This ${noun} is unlike those that the model learned from. Its probabilities, outline and map would mean nothing, so they are not shown.`);
  }
  return [
    el("p", {}, because(row, noun)),
    ruledOut(row, noun),
    row.other_site && notice("warning", el("b", {}, "From another site. "),
      `This ${noun} seems to come from another site or device than the model learned from, so its result is less sure.`,
      state.rules_out.length && " The limit for clearing it is stricter."),
  ];
}

const volume = ({ lesions, diameter_mm: millimetres, volume_ml: millilitres }) => [
  el("p", {}, `Longest diameter: ${millimetres.toFixed(1)} mm`),
  el("p", {}, `Volume: ${millilitres.toLocaleString("en", { maximumSignificantDigits: 3 })} ml, in ${counted(lesions, "lesion")}`),
  state.is_rough && el("small", {}, "The outlines are rough, and so are these sizes."),
];

function size({ diameter_px: pixels, diameter_mm: millimetres, size_note: note }) {
  const length = millimetres ? `${millimetres.toFixed(1)} mm ${note}`.trim() : `${Math.round(pixels)} pixels`;
  const unknown = note ? `There is no size in millimetres: ${note}.` : "The file does not say how large a pixel is.";
  return [el("p", {}, `Longest diameter: ${length}`),
    el("small", {}, state.is_rough && "The outline is rough, and so is this size. ", !millimetres && unknown)];
}

export function headline(trial) {
  if (trial.isGone) return "The result is gone";
  if (!trial.views?.length) return failure(trial) || trial.views ? "Not scored" : "Waiting";
  if (isVolume(trial)) return `${decided(trial.exam_row)} (${counted(trial.exam_row.images, "slice")})`;
  if (!isVideo(trial)) return decided(trial.views[0].row);
  const frames = Object.values(trial.decisions).reduce((sum, count) => sum + count);
  return `${decided(trial.headline)} (video, ${counted(frames, "frame")}${failure(trial) ? ", damaged" : ""})`;
}

/** All that is said of a file, while one of its views is shown. A volume is described as a whole. */
export function described(trial, view, showView) {
  const row = rowOf(trial, view);
  const frames = isVideo(trial) && trial.views.map(({ row: { time }, number }) =>
    button(clock(time), () => showView(number), number === view.number ? "primary" : ""));
  const part = (title, ...content) => el("div", {}, el("h3", {}, title), content);
  const under = (prefix) => Object.entries(row)
    .filter(([name]) => name.startsWith(prefix)).map(([name, p]) => [name.slice(prefix.length), p]);
  return [
    el("h2", { className: "file" }, trial.name),
    failure(trial) ? notice("error", el("b", {}, row ? "Scored only in part" : headline(trial), ". "), failure(trial))
      : !trial.views && el("p", {}, "It is waiting to be scored."),
    row && [
      frames && el("h2", {}, el("small", {}, "The whole video"), decided(trial.headline)),
      frames && trial.headline.reason && el("p", {}, `Reason: ${trial.headline.reason}.`),
      frames && ruledOut(trial.headline, "video"),
      frames ? el("h3", {}, `The frame at ${clock(row.time)}. ${decided(row)}`) : el("h2", {}, isVolume(trial) && el("small", {}, "The whole exam"), decided(row)),
      explained(row, frames ? "frame" : isVolume(trial) ? "exam" : "image"),
      counts(trial, view) && [
        row.lesions && part("The outlined lesions", volume(row)),
        row.diameter_px && part("The outlined lesion", size(row)),
        part("Probabilities", chances(state.classes.map((name) => [withAnswer(name, row), row[`p_${name}`]]))),
        state.targets.map((target) => part(target, chances(under(`target/${target}/p_`)))),
      ],
      frames && part("Frames to look at", el("div", { className: "row" }, frames)),
      frames && part("Frames by decision", facts(trial.decisions)),
      state.inputs.length && part("Scored with", facts(trial.inputs)),
    ],
    trial.notes?.map((note) => notice("", note)),
  ];
}
