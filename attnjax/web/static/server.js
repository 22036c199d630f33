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
    return [0, 403].includes(this.status);
  }
}

export async function request(path, options = {}) {
  const response = await fetch(path, options).catch((error) => {
    if (error.name === "AbortError") throw error;
  });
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
const listeners = [];
let [timer, newest] = [0, 0];

export function onState(listener) {
  listeners.push(listener);
  if (state) listener();
}

/** For each request that answers with the state. */
export async function refresh(path = "state", method = "GET", content = undefined) {
  const isChange = method !== "GET";
  const turn = ++newest;
  if (isChange) complain("");
  try {
    const answer = await ask(path, method, content);
    if (turn !== newest && !isChange) return; // A later request has overtaken it.
    newest += isChange;
    state = answer;
    listeners.forEach((listener) => listener());
  } finally {
    const isBusy = Object.values(state?.jobs ?? {}).some((job) => job.state === "running");
    clearTimeout(timer);
    timer = setTimeout(refresh, isBusy ? 400 : 3000);
  }
}

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
