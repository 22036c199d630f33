// Requests to the server, and its state, which is asked for again while the page is open.

import { $ } from "./dom.js";

const GONE = "The server does not answer. Start attnjax serve again, and open the link that it prints.";

export class Refusal extends Error {
  constructor(status, content) {
    super(content.error);
    Object.assign(this, { status, content });
  }

  /** Then the banner says so already, and trying again later may work. */
  get isOffline() {
    return [0, 403, 421].includes(this.status);
  }
}

export async function request(path, options = {}) {
  const headers = { ...options.headers, ...state && { "Attnjax-Workspace": state.workspace } };
  const response = await fetch(path, { ...options, headers }).catch(() => null);
  const refusal = response?.ok ? null : new Refusal(
    response?.status ?? 0,
    await response?.json().catch(() => ({ error: response.statusText })) ?? { error: GONE },
  );
  $("#offline").hidden = !refusal?.isOffline;
  if (refusal?.isOffline) $("#offline").textContent = refusal.message;
  if (refusal) throw refusal;
  return response;
}

export async function ask(path, method = "GET", content = undefined) {
  const headers = { "Content-Type": "application/json" };
  return (await request(`/api/${path}`, { method, headers, body: JSON.stringify(content) })).json();
}

/** An address in this page's memory, which the caller revokes. */
export const blobAddress = async (path) => URL.createObjectURL(await (await request(path)).blob());

export function complain(message) {
  $("#failure span").textContent = message;
  $("#failure").hidden = !message;
}

export let state = null;
const UNTOUCHED = { verdict: null, revision: 0 };
const saved = new Map(); // The server's corrections, by the image's digest.
const listeners = [];
let line = 0; // Of the server's journal. Each correction up to it is known.
let timer = 0;
let asked = 0;
let answered = 0;

export const savedOf = ({ digest }) => saved.get(digest) ?? UNTOUCHED;

/** Says whether the correction was news. */
export function learn(digest, correction) {
  const isNews = correction.revision > savedOf({ digest }).revision;
  if (isNews) saved.set(digest, correction);
  return isNews;
}

export function onState(listener) {
  listeners.push(listener);
  if (state) listener();
}

/** Once it returns, `state` is at least as new as the call. */
export async function refresh() {
  const turn = ++asked;
  try {
    const answer = await ask(`state?session=${state?.session}&line=${line}`);
    if (turn < answered) return;
    answered = turn;
    if (answer.session !== state?.session) {
      saved.clear();
      line = 0;
    }
    for (const [digest, correction] of Object.entries(answer.corrections)) {
      learn(digest, correction);
      line = Math.max(line, correction.line);
    }
    state = answer;
    listeners.forEach((listener) => listener());
  } finally {
    const jobs = [...Object.values(state?.jobs ?? {}), ...state?.trials.map(({ job }) => job) ?? []];
    clearTimeout(timer);
    timer = setTimeout(refresh, jobs.some((job) => job.state === "running") ? 400 : 3000);
  }
}

/** Asks the server to change something, and shows what came of it. */
export async function change(path, method, content = undefined) {
  complain("");
  await ask(path, method, content);
  await refresh();
}

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
