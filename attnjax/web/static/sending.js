// Sends dropped files one by one. The server owns the results; the tab knows only what it expects.

import { on } from "./dom.js";
import { recall, remember } from "./memory.js";
import { ask, refresh, request, state } from "./server.js";

const RELOADED = "The page was loaded again before the file was sent. Drop it again.";
const GONE = "It was cleared in another tab, or the server was started again. Drop the file again.";

/** Each file's {name, why} by its ticket, and once it is listed {name, why, isGone} by its result's id. */
let expected = null;
const underWay = new Set(); // Tickets.
const waiting = [];
let drop = null; // Of which the server may hold DICOM files.
let isSending = false;
let onChange = null;

export function startSending(listener) {
  expected = recall("try");
  onChange = listener;
  on(window, "pagehide", () => drop && abandon(drop));
}

/** The server's results, and after them all that this tab expects and the server does not have. */
export function listed() {
  for (const { id, name, tickets } of state.trials) {
    tickets.forEach((ticket) => delete expected[ticket]);
    expected[id] = { name, why: GONE, isGone: true };
  }
  remember("try", expected);
  const there = new Set(state.trials.map(({ id }) => id));
  const missing = Object.entries(expected).filter(([id]) => !there.has(id));
  return [...state.trials, ...missing.map(([id, { name, why, isGone }]) => ({
    id, name, isGone, isMissing: true, tickets: [id], job: { state: underWay.has(id) ? "running" : "failed", stage: "Waiting", error: why },
  }))];
}

export async function remove(trials) {
  const held = trials.filter(({ isMissing }) => !isMissing).map(({ id }) => id);
  if (held.length) {
    await ask(`trials?ids=${held}`, "DELETE");
    await refresh();
  }
  trials.forEach(({ id }) => delete expected[id]);
  onChange();
}

/** Gives the files' tickets. */
export function send(files, inputs) {
  const names = new Set(files.map(({ name }) => name));
  for (const [id, { name }] of Object.entries(expected)) {
    if (names.has(name) && !underWay.has(id)) delete expected[id]; // Its earlier failure.
  }
  const tickets = files.map(({ name }) => {
    const ticket = `t${crypto.randomUUID().slice(0, 8)}`;
    expected[ticket] = { name, why: RELOADED };
    underWay.add(ticket);
    return ticket;
  });
  waiting.push({ id: crypto.randomUUID(), files, tickets, inputs });
  if (!isSending) sendAll();
  return tickets;
}

export function stopSending() {
  waiting.length = 0;
  fail([...underWay], "It was cancelled.");
}

async function sendAll() {
  isSending = true;
  while ((drop = waiting.shift())) await sendDrop(drop);
  isSending = false;
}

/** Of several files, the server holds back the DICOM files until it has all, to find their series. */
async function sendDrop({ id, files, tickets, inputs }) {
  const held = [];
  let broken = null; // A part of a series must not stand for the whole.
  for (const [number, file] of files.entries()) {
    const ticket = tickets[number];
    if (file.size > state.max_bytes) fail([ticket], `It is over the limit of ${state.max_bytes / 2 ** 20} MB. Use attnjax predict.`);
    if (!underWay.has(ticket)) continue;
    const query = new URLSearchParams([...inputs, ["name", file.name], ["ticket", ticket], ["drop", files.length > 1 ? id : ""]]);
    try {
      const trial = await (await request(`/api/trials?${query}`, { method: "POST", body: file })).json();
      if (trial.id && !underWay.has(ticket)) await ask(`trials/scoring?ids=${trial.id}`, "DELETE");
      if (trial.id) await arrived([ticket]);
      else held.push(ticket);
      onChange();
    } catch (error) {
      if (error.status !== 400) broken = error;
      fail([ticket], error.message);
    }
  }
  if (!held.length) return;
  try {
    if (broken || !held.every((ticket) => underWay.has(ticket))) throw new Error("Not all files of its drop arrived. Drop them again.");
    await ask(`trials/drops/${id}?${new URLSearchParams(inputs)}`, "POST");
    await arrived(held);
  } catch (error) {
    abandon({ id });
    fail(held, error.message);
  }
}

async function arrived(tickets) {
  await refresh();
  for (const ticket of tickets) {
    underWay.delete(ticket);
    delete expected[ticket];
  }
  onChange();
}

function fail(tickets, why) {
  for (const ticket of tickets) if (underWay.delete(ticket) && expected[ticket]) expected[ticket].why = why;
  onChange();
}

function abandon({ id }) {
  fetch(`/api/trials/drops/${id}`, { method: "DELETE", keepalive: true }).catch(() => {});
}
