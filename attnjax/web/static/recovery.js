// Work that another tab left behind. Its saves are sent, and its edits are only offered.

import { $, button, counted, el, fill, notice, on } from "./dom.js";
import { adopt, verdictOf } from "./outbox.js";
import { ask, complain, state } from "./server.js";
import { orphans, writeSpare } from "./spares.js";
import { subjectOf } from "./verdicts.js";

const NAMED = 5;
const isOfAnImage = (each) => /^(own|new)\/images\/\w+$/.test(each?.path);
const isLetter = (each) => isOfAnImage(each) && typeof each.edit === "string";

/** `restore` gets the drafts that the user asks for. */
export async function startRecovery(restore) {
  on($("#load"), "click", () => $("#waiting-file").click());
  on($("#waiting-file"), "change", ({ target }) => load(target.files[0]).finally(() => (target.value = "")));
  on(window, "focus", () => offer(restore));
  await fromLocalStorage();
  await offer(restore);
}

async function offer(restore) {
  const found = await orphans();
  for (const { id, drafts, letters, isDamaged } of found) {
    if (isDamaged) complain("This browser has lost the unsaved edits of a tab that was closed.");
    adopt(letters.filter(isLetter));
    if (isDamaged || letters.length) writeSpare(id, { drafts, letters: [] });
  }
  const offered = found.filter(({ drafts }) => drafts.length && drafts.every(isOfAnImage));
  fill($("#offers"), offered.map(({ id, drafts }) => {
    const names = drafts.slice(0, NAMED).map(({ name }) => name).join(", ");
    const rest = drafts.length > NAMED && ` and ${counted(drafts.length - NAMED, "other")}`;
    const close = () => {
      writeSpare(id, { drafts: [], letters: [] });
      shown.remove();
    };
    const shown = notice("warning",
      el("span", {}, "An earlier tab left edits that were not saved: ", names, rest, "."),
      button("Open the edits", () => restore(drafts).finally(close)),
      button("Discard them", close));
    return shown;
  }));
}

async function load(file) {
  const content = await file.text().then(JSON.parse).catch(() => null);
  if (content?.format_version !== 1 || !content.corrections?.every?.(isLetter)) {
    return complain(`${file.name} is not a file of corrections that this page saved.`);
  }
  adopt(content.corrections);
}

/** Up to release 3, all tabs kept their work there together. */
async function fromLocalStorage() {
  const under = (prefix) => Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  const keys = under(`attnjax/${state.workspace}/`);
  adopt(keys.map((key) => JSON.parse(localStorage[key])).sort((a, b) => a.time - b.time));
  keys.forEach((key) => localStorage.removeItem(key));
  const prefix = `attnjax-drafts/${state.workspace}/`;
  const drafts = new Map();
  for (const key of under(prefix)) {
    const path = key.slice(prefix.length);
    const image = await ask(path).catch(() => null); // It waits until its folder is open again.
    const { seen, ...verdict } = JSON.parse(localStorage[key]);
    if (image) drafts.set(key, { ...subjectOf({ ...image, path }), verdict, over: seen ? verdictOf(image) : null });
  }
  if (drafts.size) writeSpare(`spare-${crypto.randomUUID().slice(0, 8)}`, { drafts: [...drafts.values()], letters: [] });
  for (const key of drafts.keys()) localStorage.removeItem(key);
}
