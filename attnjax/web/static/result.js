// A row of predictions.csv, in plain words.

import { button, chances, counted, el, facts, notice, percent } from "./dom.js";
import { state } from "./server.js";

const REVIEW = "review";

const failure = (trial) => trial.error || trial.job?.error;
const isVideo = (trial) => trial.views[0]?.row.time != null;
const isVolume = (trial) => Boolean(trial.exam_row) && !isVideo(trial);
const clock = (seconds) => `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;

function decided({ decision }) {
  if (!state.classes.includes(decision) && decision === REVIEW) return "Needs a clinician's look";
  if (!state.negative.length) return `${state.kind === "grades" ? "Grade" : "Most likely"} ${decision}`;
  return state.negative.includes(decision) ? `No finding: ${decision}` : `Finding: ${state.findings.length ? decision.replaceAll("|", ", ") : decision}`;
}

/** The decision need not be the longest bar, so it always comes with its reason. */
function because(row, noun) {
  if (state.findings.length) return row.reason ? `The reason: ${row.reason}.` : "Each finding is decided at its own threshold.";
  if (row.reason.endsWith("is not ruled out")) {
    const lead = state.severe.includes(row.predicted) ? "The" : `The model leans to ${row.predicted}, but the`;
    return `${lead} chance of ${state.severe.join(" or ")} is ${percent(row.severe_score)}, which is too high to clear the ${noun}.`;
  }
  if (row.reason === "close call") return `It is a close call. The model leans to ${row.predicted}.`;
  if (row.reason) return `The model leans to ${row.predicted}, but ${row.reason}.`;
  if (state.kind === "grades" && row.decision === row.predicted) return "That is the median: a milder and a more severe grade each have a chance of under a half.";
  if (!state.negative.length) return `Its chance of ${percent(row[`p_${row.decision}`])} is the highest.`;
  const side = row.finding ? "at or above" : "below";
  const despite = row.decision === row.predicted ? "" : ` That counts, although the model leans to ${row.predicted}.`;
  return `The chance of any finding is ${percent(row.finding_score)}, which is ${side} this ` +
    `model's threshold of ${percent(state.threshold)}.${despite}`;
}

const withAnswer = (name, row) => (state.findings.includes(name) ? `${name}: ${row[`decision_${name}`]}` : name);

function explained(row, noun) {
  if (!row.unfamiliar) return el("p", {}, because(row, noun));
  return notice("warning", el("b", {}, "Unfamiliar. "), `This ${noun} is unlike those that the model learned from. Do not rely on its result.`);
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
  if (!trial.views.length) return "Not scored";
  if (isVolume(trial)) return `${decided(trial.exam_row)} (${counted(trial.exam_row.images, "slice")})`;
  if (!isVideo(trial)) return decided(trial.views[0].row);
  const frames = Object.values(trial.decisions).reduce((sum, count) => sum + count);
  return `${decided(trial.headline)} (video, ${counted(frames, "frame")}${failure(trial) ? ", damaged" : ""})`;
}

/** All that is said of a file, while one of its views is shown. A volume is described as a whole. */
export function described(trial, view, showView) {
  const row = view && isVolume(trial) ? trial.exam_row : view?.row;
  const frames = isVideo(trial) && trial.views.map(({ row: { time }, number }) =>
    button(clock(time), () => showView(number), number === view.number ? "primary" : ""));
  const part = (title, ...content) => el("div", {}, el("h3", {}, title), content);
  const under = (prefix) => Object.entries(row)
    .filter(([name]) => name.startsWith(prefix)).map(([name, p]) => [name.slice(prefix.length), p]);
  return [
    el("h2", { className: "file" }, trial.name),
    failure(trial) && notice("error", el("b", {}, row ? "Scored only in part: " : "Not scored: "), failure(trial)),
    row && [
      frames && el("h2", {}, el("small", {}, "The whole video"), decided(trial.headline)),
      frames && trial.headline.reason && el("p", {}, `Reason: ${trial.headline.reason}.`),
      frames ? el("h3", {}, `The frame at ${clock(row.time)}. ${decided(row)}`) : el("h2", {}, isVolume(trial) && el("small", {}, "The whole exam"), decided(row)),
      explained(row, isVolume(trial) ? "exam" : "image"),
      row.lesions && part("The outlined lesions", volume(row)),
      row.diameter_px && part("The outlined lesion", size(row)),
      part("Probabilities", chances(state.classes.map((name) => [withAnswer(name, row), row[`p_${name}`]]))),
      state.targets.map((target) => part(target, chances(under(`target/${target}/p_`)))),
      frames && part("Frames to look at", el("div", { className: "row" }, frames)),
      frames && part("Frames by decision", facts(trial.decisions)),
      state.inputs.length && part("Scored with", facts(trial.inputs)),
    ],
    trial.notes.map((note) => notice("", note)),
  ];
}
