// A spare copy of each tab's unsaved work, to be offered once that tab is gone.
//
// It is kept in cookies, the only store that a page on another port can read. Their path is that of
// the one route which hands them back, so no other request carries them.

import { $ } from "./dom.js";
import { ask, state } from "./server.js";

const PART = 3900; // Characters. A cookie holds 4,096 bytes.
const MOST_PARTS = 24; // A browser keeps 150 cookies for 127.0.0.1, whatever their port.
const YEAR = 365 * 24 * 3600;
const written = new Map(); // From a copy's id to how many parts it has.

const route = () => `spares/${state.workspace}`;
// Commas are most of an outline, and would else take three characters each.
const encoded = (content) => encodeURIComponent(JSON.stringify(content)).replaceAll("%2C", "|");
const decoded = (text) => JSON.parse(decodeURIComponent(text.replaceAll("|", "%2C")));

/** A new id, which is locked as long as this page is open. A duplicated tab thus gets its own. */
export async function claimSpare(earlier) {
  const id = `spare-${crypto.randomUUID().slice(0, 8)}`;
  await new Promise((held) => navigator.locks.request(id, () => new Promise(held)));
  if (earlier) writeSpare(earlier, { drafts: [], letters: [] });
  return id;
}

export function writeSpare(id, { drafts, letters }) {
  const text = drafts.length || letters.length ? encoded({ drafts, letters }) : "";
  const isTooLarge = text.length > PART * MOST_PARTS;
  const count = isTooLarge ? 0 : Math.ceil(text.length / PART);
  for (let n = 0; n < Math.max(count, written.get(id) ?? MOST_PARTS); n++) {
    const part = text.slice(n * PART, (n + 1) * PART);
    document.cookie = `${id}.${n}=${part}; path=/api/${route()}; samesite=strict; max-age=${n < count ? YEAR : 0}`;
  }
  written.set(id, count);
  $("#no-spare").hidden = !isTooLarge;
}

/** The copies of tabs that were closed, or that are on another port: each {id, drafts, letters}. */
export async function orphans() {
  const cookies = await ask(route());
  const { held } = await navigator.locks.query();
  const ids = new Set(Object.keys(cookies).map((name) => name.split(".")[0]));
  return [...ids].filter((id) => !held.some(({ name }) => name === id)).map((id) => {
    written.delete(id);
    const parts = Array.from({ length: MOST_PARTS }, (_, n) => cookies[`${id}.${n}`] ?? "");
    try {
      return { ...decoded(parts.join("")), id };
    } catch { // The browser has thrown a part of it away.
      return { id, drafts: [], letters: [], isDamaged: true };
    }
  });
}
