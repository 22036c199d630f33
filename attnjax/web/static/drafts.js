// Edits that were not saved yet, by their image's path. They outlast a reload.

import { state } from "./server.js";

export class Drafts {
  #prefix = `attnjax-drafts/${state.workspace}/`;

  get size() {
    return Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix)).length;
  }

  /** A verdict, with the revision of the image's correction that it was begun on as `seen`. */
  get(path) {
    return JSON.parse(localStorage.getItem(this.#prefix + path));
  }

  set(path, draft) {
    if (draft) localStorage.setItem(this.#prefix + path, JSON.stringify(draft));
    else localStorage.removeItem(this.#prefix + path);
  }
}
