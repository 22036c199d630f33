// The list beside the image: its source, its filters, and the next images, fetched ahead.

import { $, button, counted, el, fill, fillOnChange, notice, on, option, showProgress } from "./dom.js";
import { ask, blobAddress, change, onState, state } from "./server.js";

const AHEAD = 2;
const KEPT = 8; // Images held in memory.

export class Queue {
  items = [];
  isLoading = true;
  #count = 0;
  #isWhole = true;
  #columns = {};
  #fetched = new Map();
  #turn = 0;

  /** `onLoad` hears of each new list; `summary` gives the line under an item's name. */
  constructor({ onLoad, onPick, summary }) {
    Object.assign(this, { onLoad, onPick, summary });
  }

  start(which = state.has_records ? "own" : "new") {
    const filters = $("#filters");
    const [bar, notes] = [el("div"), el("div")];
    fill($("#scoring"), bar, notes);
    fill(filters.label, option("", "Any"), state.classes.map((name) => option(name)));
    $("#source").value = which;
    let [typing, shown] = [0, null];
    on(filters, "submit", (event) => event.preventDefault());
    on(filters, "input", ({ target }) => {
      if (target === filters.column) this.#offerValues();
      clearTimeout(typing);
      typing = setTimeout(() => this.load(), target === filters.value ? 250 : 0);
    });
    on($("#more"), "click", () => this.#extend());
    on($("#place"), "submit", async (event) => {
      event.preventDefault();
      await change(`${this.which}/folder`, "PUT", { path: event.target.path.value });
      if (event.target.contains(document.activeElement)) document.activeElement.blur(); // The keys are for the image now.
    });
    on($("#close-folder"), "click", () => change("new/folder", "DELETE"));
    const update = () => {
      const [images, job] = [state.collections[this.which], state.jobs[this.which]];
      this.#showSource(bar, notes, images, job);
      const source = [this.which, images?.root].join();
      const signature = [source, state.session, state.model, job?.state, images?.images > 0].join();
      if (signature !== shown?.signature) this.#reopen(images, !shown || shown.source === source);
      shown = { source, signature };
    };
    on($("#source"), "change", update);
    onState(update);
  }

  get which() {
    return $("#source").value;
  }

  get isFiltered() {
    return [...new FormData($("#filters"))].some(([name, value]) => name === "status" ? value !== "open" : value);
  }

  /** `isRenewed` says that it is the server's news, and no choice of the user, that changes the list. */
  async load(isRenewed = false) {
    [this.items, this.#count, this.#isWhole] = [[], 0, true];
    this.#turn++;
    if (state.collections[this.which] && !await this.#extend()) return;
    this.isLoading = false;
    this.draw(this.current);
    await this.onLoad(isRenewed);
  }

  /** The path that follows, if there is one. */
  async after(path) {
    const next = this.items.findIndex((item) => item.path === path) + 1;
    if (next >= this.items.length && !this.#isWhole) await this.#extend();
    return this.items[next]?.path;
  }

  /** An image's details and picture. Those that follow it are then fetched too. */
  async fetch(path) {
    const found = await this.#fetchOne(path);
    const next = this.items.findIndex((item) => item.path === path) + 1;
    const quietly = (promise) => promise.catch(() => {}); // It is said when the image is opened.
    this.items.slice(next, next + AHEAD).forEach((item) => quietly(this.#fetchOne(item.path)));
    if (next + AHEAD === this.items.length && !this.#isWhole) quietly(this.#extend());
    return found;
  }

  draw(current) {
    this.current = current;
    const list = $("#queue");
    const row = (item) => el("li", {}, button([item.name, el("small")], () => this.onPick(item.path)));
    if (list.turn !== this.#turn) fill(list);
    list.turn = this.#turn;
    list.append(...this.items.slice(list.children.length).map(row));
    this.items.forEach((item, n) => {
      const shown = list.children[n].firstChild;
      shown.ariaCurrent = item.path === current;
      $("small", shown).textContent = this.summary(item);
    });
    $("#more").hidden = this.#isWhole;
    this.#showCount();
  }

  /** Only the list scrolls, and not the page around it. */
  reveal() {
    const list = $("#queue");
    const row = $("[aria-current=true]", list)?.getBoundingClientRect();
    const { top, bottom } = list.getBoundingClientRect();
    if (row) list.scrollTop += Math.min(row.top - top, Math.max(row.bottom - bottom, 0));
  }

  #fetchOne(path) {
    const load = async () => {
      const picture = blobAddress(`/api/${path}/picture`).catch(() => null); // The details say why.
      return { ...await ask(path), path, picture: await picture };
    };
    const promise = this.#fetched.get(path) ?? load();
    this.#fetched.delete(path);
    this.#fetched.set(path, promise);
    promise.then(({ error, picture }) => error || !picture, () => true).then((failed) => failed && this.#fetched.delete(path));
    [...this.#fetched.keys()].slice(0, -KEPT).forEach((old) => this.#forget(old));
    return promise;
  }

  #forget(path) {
    this.#fetched.get(path).then(({ picture }) => URL.revokeObjectURL(picture), () => {});
    this.#fetched.delete(path);
  }

  /** Says whether its answer was still wanted. */
  async #extend() {
    const [turn, which] = [this.#turn, this.which];
    const query = new URLSearchParams(new FormData($("#filters")));
    query.set("after", this.items.at(-1)?.id ?? "");
    const { images, count, more } = await ask(`${which}/images?${query}`);
    if (turn !== this.#turn) return false;
    const known = new Set(this.items.map((item) => item.id));
    const added = images.filter((item) => !known.has(item.id));
    const items = added.map((item) => ({ ...item, path: `${which}/images/${item.id}` }));
    // The open image leads a new list, or going on from it would pass over those that are now before it.
    const isOpen = (item) => item.path === this.current;
    this.items.push(...items.filter(isOpen), ...items.filter((item) => !isOpen(item)));
    [this.#count, this.#isWhole] = [count, !more];
    this.draw(this.current);
    return true;
  }

  async #reopen(images, isRenewed) {
    this.isLoading = true;
    [...this.#fetched.keys()].forEach((path) => this.#forget(path));
    const { path } = $("#place");
    if (path !== document.activeElement) path.value = images?.root ?? ""; // Not under a typist's hands.
    this.#columns = images ? await ask(`${this.which}/columns`) : {};
    const { column } = $("#filters");
    const chosen = column.value;
    fill(column, option("", "File name"), Object.keys(this.#columns).map((name) => option(name)));
    if (Object.hasOwn(this.#columns, chosen)) column.value = chosen;
    await this.load(isRenewed);
  }

  #offerValues() {
    const { column, value } = $("#filters");
    value.value = "";
    fill($("#values"), (this.#columns[column.value] ?? []).map((each) => option(each)));
  }

  #showSource(bar, notes, images, job) {
    const isNew = this.which === "new";
    $("#place").hidden = !isNew && Boolean(images || !state.has_records);
    $("#place span").textContent = isNew ? "The folder's path" : "Where they are now";
    $("#close-folder").hidden = !(isNew && images);
    $("#filtering").hidden = !images;
    showProgress(bar, job, () => change(`jobs/${this.which}`, "DELETE"));
    const isCutShort = ["cancelled", "failed"].includes(job?.state);
    fillOnChange(notes, [images?.notes, job?.state], () => [
      images?.notes.map((note) => notice("warning", note)),
      isCutShort && notice("warning", job.error || "Stopped before all images were scored.", " ",
        button("Score again", () => change(`${this.which}/scoring`, "POST"))),
    ]);
    $("#scoring").hidden = !bar.children.length && !notes.children.length;
    this.#showCount();
  }

  #showCount() {
    const images = state.collections[this.which];
    const all = images && `${images.reviewed.toLocaleString("en")} of ${counted(images.images, images.unit)} reviewed.`;
    const matching = images && this.isFiltered && ` The filter finds ${this.#count.toLocaleString("en")}.`;
    fill($("#count"), all, matching);
  }
}
