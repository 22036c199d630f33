// Starts the page: its three steps, its downloads and its last resort for errors.

import { $, download, on } from "./dom.js";
import { startRetrain } from "./retrain.js";
import { startReview } from "./review.js";
import { complain, onState, refresh, request, state } from "./server.js";
import { startTry } from "./try.js";
import { startWork } from "./work.js";

history.replaceState(null, "", `/${location.hash}`); // The cookie holds the token from here on.

on(window, "unhandledrejection", (event) => {
  if (event.reason?.status !== undefined) event.preventDefault();
  if (!event.reason?.isOffline) complain(event.reason?.message);
});
on($("#failure button"), "click", () => complain(""));

function showStep() {
  const links = [...document.querySelectorAll("nav a")];
  const chosen = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === chosen;
    $(`${link.hash}-tab`).hidden = link !== chosen;
  }
  $(`${chosen.hash}-tab .viewport`)?.focus();
}
on(window, "hashchange", showStep);
showStep();

// Fetched first, so that a refusal is shown and not saved as the file.
for (const link of document.querySelectorAll("[data-download]")) {
  on(link, "click", async (event) => {
    event.preventDefault();
    download(link.pathname.split("/").pop(), await (await request(link.href)).blob());
  });
}

onState(() => {
  $("#model-name").textContent = state.model || state.served;
  $("#synthetic").hidden = !state.synthetic;
});
await new Promise((ready) => {
  onState(ready);
  refresh();
});
// A browser slows the timers of a tab that is out of sight.
on(document, "visibilitychange", () => document.hidden || refresh());
on(window, "focus", () => refresh());
await startWork();
startTry();
startRetrain();
await startReview();
