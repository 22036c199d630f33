// A new run's card: what became less safe, how it differs from the model in use, and what it learned.

import { $, button, el, fill, fillOnChange, notice, on } from "./dom.js";
import { firstMarked, thumbnail } from "./marks.js";
import { isSigned, verdictOf } from "./outbox.js";
import { ask, change, onState, savedOf, state } from "./server.js";
import { write } from "./steps.js";
import { given, labelInWords, marksOf, subjectOf } from "./verdicts.js";
import { onWork } from "./work.js";

const EXAMPLES = 3;
const MOST_OPEN = 12; // Names. A longer list is folded.
const INTERVALS = "The range under each figure is its 95% interval: with only so many images, the true figure could lie " +
  "anywhere in it. A change counts as better or worse only if its range leaves out 0.";
const parts = new Map(); // Those that ask the server for pictures or predictions are made once.

const title = (name) => name || state.served;
const once = (key, make) => parts.get(key) ?? parts.set(key, make()).get(key);

export function card(run, isNewest) {
  const against = run.against ?? run.base;
  const subtitle = `${new Date(run.time).toLocaleString()}, compared with ${title(against)}` +
    (run.against === null ? "" : `, which ${against === state.model ? "is" : "was then"} in use`);
  const hasMaps = isNewest && run.ready && state.collections.own && (!run.is_adapted || run.base);
  const places = run.places.length || !run.rows.length ? run.places : [{}]; // Release 3 named none.
  return el("div", { className: `card run ${run.warnings.length ? "risky" : ""}` },
    run.warnings.map((warning) => notice("error", warning)),
    heading(run, subtitle),
    places.map(({ where, counts, method }) => el("section", {},
      where && [el("h3", {}, `On ${where}`), el("p", {}, counts)],
      table(run.rows.filter((row) => row.where === where)), el("small", {}, method))),
    run.rows.length && el("small", {}, INTERVALS),
    el("section", {}, el("h3", {}, "What it learned"),
      run.notes.map((note) => (note.startsWith("Warning: ") ? notice("warning", note) : el("p", {}, note)))),
    run.omissions.length && omissions(run, isNewest),
    hasMaps && once(`${run.name}/maps`, () => maps(against, run.name)),
    el("small", {}, `Kept in ${run.path}`));
}

export function heading(run, subtitle) {
  const isAdvised = run.name && !doubts(run).length;
  const control = !run.ready ? el("span", { className: "tag" }, "Writing its report")
    : run.name === state.model ? el("span", { className: "tag good" }, "In use")
      : button("Use this model", () => use(run), isAdvised ? "primary" : "");
  const words = el("div", {}, el("h2", {}, title(run.name)), el("small", {}, subtitle));
  return el("div", { className: "heading" }, words, control);
}

function doubts({ name, against, warnings }) {
  if (!name) return [];
  const isStale = against !== state.model;
  return [...warnings, ...isStale ? [`Its card does not compare it with ${title(state.model)}, the model in use.`] : []];
}

async function use(run) {
  const dialog = $("#switching");
  if (doubts(run).length) {
    fill($("h2", dialog), `Use ${run.name} all the same?`);
    fill($("div", dialog), doubts(run).map((doubt) => notice("error", doubt)));
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((closed) => on(dialog, "close", closed, { once: true }));
    if (dialog.returnValue !== "use") return;
  }
  await change("model", "PUT", { name: run.name });
}

function table(rows) {
  const cell = (name, { value, low, high }, sign = "auto") => {
    const format = { minimumFractionDigits: 3, maximumFractionDigits: 3, signDisplay: sign };
    const text = (number) => number?.toLocaleString("en", format) ?? "–";
    return el("td", {}, el("small", { className: "narrow" }, name), text(value), low != null && el("small", {}, `${text(low)} to ${text(high)}`));
  };
  const head = ["Score, with its 95% interval", "Before", "After", "Change", "Verdict"];
  const tone = { better: "good", worse: "bad", "more missed": "bad" };
  return el("table", {},
    el("thead", {}, el("tr", {}, head.map((text) => el("th", { scope: "col" }, text)))),
    el("tbody", {}, rows.map((row) => el("tr", {},
      el("th", { scope: "row" }, row.title, el("small", {}, row.meaning)),
      cell("Before", row.before), cell("After", row.after), cell("Change", row.change, "exceptZero"),
      el("td", {}, el("span", { className: `tag ${tone[row.verdict] ?? ""}` }, row.verdict))))));
}

function omissions(run, isNewest) {
  const total = run.omissions.reduce((sum, { names }) => sum + names.length, 0);
  return el("section", { className: "omissions" }, el("h3", {}, `Not learned from: ${total.toLocaleString("en")}`),
    run.omissions.map(({ cause, names, copies }, n) => el("details", { open: isNewest && names.length <= MOST_OPEN },
      el("summary", {}, `${cause} (${names.length.toLocaleString("en")})`),
      el("p", {}, names.join(", ")),
      isNewest && copies && once(`${run.name}/${n}`, () => together(copies)))));
}

/** Copies of one picture side by side, and a button for each of their labels. It fills itself in. */
function together(paths) {
  const holder = el("div", { className: "copies" });
  const current = (image) => verdictOf(image) ?? given(image);
  // A copy may be turned or scaled, so each keeps its own marks.
  const relabel = (images, label) => isSigned() && images.filter((image) => current(image).label !== label).forEach((image) =>
    write(subjectOf(image), undefined, { label, ...marksOf({ ...current(image), label }), left_out: false }, "Saved"));
  Promise.all(paths.map(async (path) => ({ ...await ask(path), path }))).then((all) => {
    const draw = () => {
      const images = all.filter((image) => !current(image).left_out);
      const labels = [...new Set(images.map((image) => current(image).label))];
      fillOnChange(holder, images.map(current), () => [
        images.map((image) => el("figure", {}, thumbnail(...firstMarked(subjectOf(image), current(image))),
          el("figcaption", {}, `${image.name}: `, el("b", {}, labelInWords(current(image).label))))),
        el("div", { className: "row" }, labels.length > 1
          ? labels.map((label) => button(`Label all ${images.length} as ${labelInWords(label)}`, () => relabel(images, label)))
          : el("p", {}, "They now have one label. Retrain to learn from them.")),
      ]);
    };
    onWork(draw);
    onState(draw);
  }, () => fill(holder, el("small", {}, "To correct them together, open their folder and load the page again.")));
  return holder;
}

/** Where both models look, on images that the reviewer marked. It fills itself in. */
function maps(...models) {
  const holder = el("section");
  ask("own/images?status=reviewed").then(async ({ images }) => {
    const hasMarks = ({ boxes, outlines }) => boxes.length || outlines.length;
    const isExample = ({ verdict }) => verdict && !verdict.left_out && (verdict.images ?? [verdict]).some(hasMarks);
    const examples = images.filter((image) => isExample(savedOf(image))).slice(0, EXAMPLES);
    const pairs = await Promise.all(examples.map((image) => pair(`own/images/${image.id}`, models)));
    fill(holder, pairs.length && [
      el("h3", {}, "Where it looks"),
      el("small", {}, "These are images that you marked. They show its lesson; the table tests it."),
      el("div", { className: "pairs" }, pairs),
    ]);
  });
  return holder;
}

async function pair(path, models) {
  const subject = subjectOf({ ...await ask(path), path });
  const [image, marks] = firstMarked(subject, savedOf(subject).verdict);
  const layers = await Promise.all(models.map(async (model) => {
    const { heat } = await ask(`${image.path}/heat?${new URLSearchParams({ model })}`);
    return thumbnail(image, marks, heat[""]);
  }));
  return el("figure", {}, el("small", {}, "Before"), el("small", {}, "After"), layers, el("figcaption", {}, subject.name));
}
