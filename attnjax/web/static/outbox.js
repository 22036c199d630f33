// Corrections on their way. Each stays in the browser's storage until the server has it on disk.

import { $, button, counted, download, el, fill, fillOnChange, notice, on } from "./dom.js";
import { firstMarked, thumbnail } from "./marks.js";
import { ask, complain, state } from "./server.js";

const RETRY = 2000; // Milliseconds.

export function verdictInWords(verdict, isExam) {
  if (!verdict || verdict.left_out) return verdict ? "left out" : "no correction";
  if (verdict.images?.length) return `${verdict.label}, marks changed on ${counted(verdict.images.length, "image")}`;
  if (isExam) return verdict.label;
  const outlines = verdict.outlines?.length;
  const boxes = (verdict.boxes.length || !outlines) && counted(verdict.boxes.length, "box");
  return [verdict.label, boxes, outlines && counted(outlines, "outline")].filter(Boolean).join(", ");
}

export class Outbox {
  #prefix = `attnjax/${state.workspace}/`;
  #letters = [];
  #isSending = false;

  /** `onSettled` gets a letter that has left, and the image's correction as it now stands. */
  constructor(onSettled) {
    this.onSettled = onSettled;
    const kept = Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix));
    this.#letters = kept.map((key) => JSON.parse(localStorage[key])).sort((a, b) => a.time - b.time);
    on($("#load"), "click", () => $("#waiting-file").click());
    on($("#waiting-file"), "change", ({ target }) => this.#load(target.files[0]).finally(() => (target.value = "")));
    setInterval(() => this.#send(), RETRY);
    this.#send();
  }

  get size() {
    return this.#letters.length;
  }

  /** The newest that is waiting for an image, or for a copy of it. */
  find(digest) {
    return this.#letters.findLast((letter) => letter.digest === digest);
  }

  post(letter) {
    const [edit, time] = [crypto.randomUUID(), performance.timeOrigin + performance.now()];
    this.#keep({ ...letter, edit, time, follows: this.find(letter.digest)?.edit });
    this.#send();
  }

  #keep(letter) {
    localStorage[this.#prefix + letter.edit] = JSON.stringify(letter);
    this.#letters.push(letter);
  }

  #saveToFile() {
    const corrections = this.#letters.map(({ error, ...letter }) => letter);
    download("waiting-corrections.json", new Blob([JSON.stringify({ format_version: 1, corrections })]));
  }

  async #load(file) {
    const content = await file.text().then(JSON.parse).catch(() => null);
    const isLetter = (each) => /^(own|new)\/images\/\w+$/.test(each?.path) && typeof each.edit === "string";
    if (content?.format_version !== 1 || !content.corrections?.every?.(isLetter)) {
      return complain(`${file.name} is not a file of corrections that this page saved.`);
    }
    content.corrections.filter(({ edit }) => !(this.#prefix + edit in localStorage)).forEach((each) => this.#keep(each));
    this.#send();
  }

  async #send() {
    if (this.#isSending) return;
    this.#isSending = true;
    const stuck = new Set(); // An image's letters go in order, and hold up no other image's.
    for (let letter; (letter = this.#letters.find(({ path }) => !stuck.has(path)));) {
      try {
        this.#drop(letter, await this.#deliver(letter));
      } catch (error) {
        letter.error = error;
        stuck.add(letter.path);
      }
    }
    this.#isSending = false;
    this.#warn();
  }

  async #deliver(letter) {
    for (;;) {
      try {
        return await ask(letter.path, "PUT", letter);
      } catch (error) {
        if (error.status !== 409) throw error;
        const theirs = error.content;
        const isSettled = !(this.#prefix + letter.edit in localStorage); // By another tab.
        const isOwn = letter.follows === theirs.edit;
        if (isSettled || !(isOwn || await prefersMine(letter, theirs))) return theirs;
        letter.seen = theirs.revision;
      }
    }
  }

  #drop(letter, correction) {
    this.#letters = this.#letters.filter((other) => other !== letter);
    localStorage.removeItem(this.#prefix + letter.edit);
    this.onSettled(letter, correction);
  }

  #warn() {
    const failed = this.#letters.filter((letter) => letter.error);
    const refused = failed.filter(({ error }) => [400, 404].includes(error.status));
    const cause = failed.find((letter) => !refused.includes(letter))?.error;
    const discard = (letter) => {
      this.#drop(letter, null);
      this.#warn();
    };
    fillOnChange($("#unsent"), [this.size, failed.map(({ error }) => error.message)], () => [
      cause && notice("warning", `Not saved yet: ${counted(this.size, "correction")}. `,
        !cause.isOffline && `${cause.message} `, "This browser keeps your work, and keeps trying.",
        button("Save them to a file", () => this.#saveToFile())),
      refused.map((letter) => notice("warning",
        el("span", {}, `${letter.name} is not saved. ${letter.error.message}`),
        button("Discard the correction", () => discard(letter)))),
    ]);
  }
}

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
  // Escape chooses neither, and must not throw the edit away.
  while (!dialog.returnValue) {
    dialog.showModal();
    await new Promise((closed) => on(dialog, "close", closed, { once: true }));
  }
  return dialog.returnValue === "mine";
}
