// Sends the tab's letters. Each stays among its work until the server has it on disk.

import { $, button, counted, download, el, fill, fillOnChange, notice, on } from "./dom.js";
import { firstMarked, thumbnail } from "./marks.js";
import { ask, complain, learn, onState, refresh, savedOf } from "./server.js";
import { isSame, verdictInWords } from "./verdicts.js";
import { changed, onWork, work } from "./work.js";

const errors = new WeakMap(); // Why each letter's last try failed.
let isSending = false;
let onConflict = null;

export const letterOf = ({ digest }) => work.letters.findLast((letter) => letter.digest === digest);

/** The verdict that stands once this tab's saves have arrived. */
export const verdictOf = (image) => (letterOf(image) ?? savedOf(image)).verdict;

/** `listener` gets a letter that lost to another tab's save or replaced it, that save, and which. */
export function startOutbox(listener) {
  onConflict = listener;
  onWork(warn);
  onState(send);
  on(window, "beforeunload", (event) => work.letters.length && event.preventDefault());
}

/** The letter has the image's subject, a `verdict`, and the one that it goes `over`. */
export function post(letter) {
  const edit = crypto.randomUUID();
  adopt([{ ...letter, edit, reviewer: $("#reviewer").value }]);
  return edit;
}

export function adopt(letters) {
  if (!letters.length) return;
  work.letters.push(...letters.filter(({ edit }) => !work.letters.some((other) => other.edit === edit)));
  changed();
  send();
}

/** Says whether the reviewer has a name, and else asks for it. */
export function isSigned() {
  const field = $("#reviewer");
  const hasName = Boolean(field.value.trim());
  complain(hasName ? "" : "Type your name as the reviewer first, in Review. It is saved with each correction.");
  if (!hasName) field.focus();
  return hasName;
}

async function send() {
  if (isSending || !work.letters.length) return;
  isSending = true;
  const stuck = new Set(); // An image's letters go in order, and hold up no other image's.
  let hasSent = false;
  for (let letter; (letter = work.letters.find(({ digest }) => !stuck.has(digest)));) {
    try {
      await deliver(letter);
      drop(letter);
      hasSent = true;
    } catch (error) {
      errors.set(letter, error);
      stuck.add(letter.digest);
    }
  }
  isSending = false;
  warn();
  if (hasSent) await refresh();
}

async function deliver(letter) {
  for (;;) {
    const theirs = savedOf(letter);
    if (theirs.edit === letter.edit) return; // Only the answer was lost.
    if (!isSame(letter.over, theirs.verdict)) {
      if (letterOf(letter) !== letter) return; // The question is about the newest.
      const isReplaced = isSame(letter.verdict, theirs.verdict) || await prefersMine(letter, theirs);
      onConflict(letter, theirs, isReplaced);
      if (!isReplaced) return;
      letter.over = theirs.verdict;
    }
    try {
      return learn(letter.digest, await ask(letter.path, "PUT", { ...letter, seen: theirs.revision }));
    } catch (error) {
      if (error.status !== 409 || !learn(letter.digest, error.content)) throw error;
    }
  }
}

function drop(letter) {
  work.letters = work.letters.filter((other) => other !== letter);
  changed();
}

function warn() {
  const failed = work.letters.filter((letter) => errors.has(letter));
  const refused = failed.filter((letter) => [400, 404].includes(errors.get(letter).status));
  const cause = errors.get(failed.find((letter) => !refused.includes(letter)));
  const key = [work.letters.length, failed.map((letter) => [letter.edit, errors.get(letter).message])];
  fillOnChange($("#unsent"), key, () => [
    cause && notice("warning",
      el("span", {}, `Not saved yet: ${counted(work.letters.length, "correction")}. `,
        !cause.isOffline && `${cause.message} `, "This browser keeps your work, and keeps trying."),
      button("Save them to a file", saveToFile)),
    refused.map((letter) => notice("warning",
      el("span", {}, `${letter.name} is not saved. ${errors.get(letter).message}`),
      button("Discard the correction", () => drop(letter)))),
  ]);
}

function saveToFile() {
  download("waiting-corrections.json", new Blob([JSON.stringify({ format_version: 1, corrections: work.letters })]));
}

/** Neither answer is the default, since the next Enter may already be on its way. */
async function prefersMine(letter, theirs) {
  const dialog = $("#conflict");
  const when = new Date(theirs.time).toLocaleString();
  const version = (title, verdict) => el("figure", {},
    letter.size && thumbnail(...firstMarked(letter, verdict)), el("figcaption", {}, `${title}: ${verdictInWords(verdict, letter.sizes)}.`));
  fill($("div", dialog),
    el("p", { className: "file" }, letter.name),
    el("div", { className: "versions" },
      version(`${theirs.reviewer}, ${when}`, theirs.verdict), version("Yours", letter.verdict)));
  dialog.returnValue = "";
  while (!dialog.returnValue) { // Escape chooses neither.
    dialog.showModal();
    await new Promise((closed) => on(dialog, "close", closed, { once: true }));
  }
  return dialog.returnValue === "mine";
}
