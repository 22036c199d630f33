// Builds elements. Every string becomes a text node, so no name or label is ever read as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

/** Never set an `on…` property instead: one that returns false cancels the key or the click. */
export const on = (target, type, listener, options) => target.addEventListener(type, listener, options);

/** `listeners` are by the type of event. */
export function el(tag, { listeners = {}, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const [type, listener] of Object.entries(listeners)) on(element, type, listener);
  fill(element, children);
  return element;
}

/** Replaces the children. Lists are flattened, and what is false or empty is passed over. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/** Fills only when `key` has changed, so that polling takes away no focus and no click. */
export function fillOnChange(element, key, children) {
  const text = JSON.stringify(key);
  if (element.shown !== text) fill(element, children());
  element.shown = text;
}

export const button = (text, click, className = "") =>
  el("button", { type: "button", className, listeners: { click } }, text);
export const notice = (kind, ...content) => el("p", { className: `notice ${kind}` }, content);
export const option = (value, text = value) => el("option", { value }, text);
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : noun.endsWith("x") ? "es" : "s"}`;

/** Rounding must not turn a doubt into a certainty. */
export const percent = (share) =>
  share > 0.995 ? ">99%" : share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;

export function chances(pairs) {
  const rows = pairs.map(([name, share]) => {
    const bar = el("i");
    bar.style.setProperty("--share", `${100 * share}%`);
    return [el("span", {}, name), bar, el("b", {}, percent(share))];
  });
  return el("div", { className: "chances" }, rows);
}

export const facts = (cells) =>
  el("dl", {}, Object.entries(cells).map(([k, v]) => [el("dt", {}, k), el("dd", {}, v || "–")]));

/** A job's progress bar with its button to cancel, or nothing unless it runs. */
export function showProgress(place, job, cancel) {
  const isRunning = job?.state === "running";
  fillOnChange(place, isRunning, () => isRunning &&
    el("div", { className: "progress" }, el("small"), el("progress"), button("Cancel", cancel)));
  if (!isRunning) return;
  const [bar, count] = [$("progress", place), job.of ? `${job.done} of ${job.of}` : job.done];
  $("small", place).textContent = bar.ariaLabel = count ? `${job.stage}: ${count}` : job.stage;
  if (job.of) Object.assign(bar, { max: job.of, value: job.done });
  else bar.removeAttribute("value");
}

/** Lays an element over an image of `size`, at a box in that image's pixels. */
export function place(element, [left, top, right, bottom], [width, height]) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  Object.assign(element.style, {
    left: share(left, width),
    top: share(top, height),
    width: share(right - left, width),
    height: share(bottom - top, height),
  });
  return element;
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
