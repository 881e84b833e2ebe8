// Keeps a page current. Everything else works without it.
"use strict";

const text = async (address) => {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
};

function replace(region, fresh) {
  // What someone may be about to approve is never changed under them.
  if (region.dataset.bound && region.dataset.bound !== fresh.dataset.bound) {
    document.getElementById("moved-on").hidden = false;
    return;
  }
  const typed = [...region.querySelectorAll("textarea")].some((each) => each.value || each === document.activeElement);
  if (typed || region.querySelector(":checked") || region.isEqualNode(fresh)) return;
  const opened = new Map([...region.querySelectorAll("details")].map((each) => [each.id, each.open]));
  for (const each of fresh.querySelectorAll("details")) each.open = opened.get(each.id) ?? each.open;
  const stops = (within) => [...within.querySelectorAll("a, button, summary, [tabindex]")];
  const focused = stops(region).find((each) => each === document.activeElement);
  region.replaceWith(fresh);
  if (focused) stops(fresh).find((each) => each.isEqualNode(focused))?.focus({ preventScroll: true });
}

async function refresh() {
  const run = document.getElementById("heading")?.dataset;
  if (document.hidden || (run && (await text(`${run.source}/version`)) === run.version)) return;
  const page = new DOMParser().parseFromString(await text(run?.source ?? location.href), "text/html");
  document.title = page.title;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) replace(region, document.adoptNode(fresh));
  }
}

async function follow(everyMs) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, everyMs));
    await refresh().catch(() => {}); // the gateway may be restarting
  }
}

document.addEventListener("click", (event) => {
  const question = event.target.dataset?.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
if (document.querySelector("[data-live]")) follow(document.getElementById("heading") ? 1500 : 5000);
