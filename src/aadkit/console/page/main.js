// Chooses the view, keeps it fresh, and handles what all views share.
import * as api from "api";
import { all, one, say, set, show } from "dom";
import { connect } from "connect";
import { electrodes } from "electrodes";
import { calibrate } from "calibrate";
import { audience, listen } from "listen";
import { keep } from "keep";
import { showListener } from "listener";
import { keepQuestion } from "question";
import { showStatus } from "status";

const VIEWS = { connect, electrodes, calibrate, listen, audience, keep };
const EVERY = 200; // ms
const offline = (folder) =>
  `This page has lost aadkit. Run the command again${folder ? `, with ${folder} as --out` : ""}, ` +
  "and open the new address that it prints. Every finished block is kept.";
const BUSY = "aadkit is slow to answer, so what you see may be out of date.";
const PATIENCE = 3000; // ms
let shown;
let latest;

function viewOf(state) {
  const asked = location.hash.slice(1);
  if (Object.hasOwn(VIEWS, asked)) return asked;
  const busy = { block: "calibrate", listening: "listen", test: "listen" };
  return (location.hash = busy[state.doing?.kind] ?? "connect");
}

function open(view) {
  if (view === shown) return;
  for (const section of all("[data-view]")) show(section, section.dataset.view === view);
  for (const link of all("nav a")) set(link, { "aria-current": link.hash === `#${view}` && "step" });
  document.body.className = view;
  if (shown) one(`[data-view=${view}] h1`).focus();
  shown = view;
}

function render(state) {
  const view = viewOf(state);
  open(view);
  const speed = state.settings.speed;
  say("#simulation", state.simulated ? `Simulation${speed > 1 ? `, up to ${speed}× as fast` : ""}` : "");
  showStatus(state, view);
  const has = { rig: state.rig, decoder: state.decoder };
  for (const part of all("[data-needs]")) {
    part.disabled = !part.dataset.needs.split(" ").every((need) => has[need]);
  }
  for (const caution of all(".caution")) say(caution, state.decoder?.caution ? `✕ ${state.decoder.caution}` : "");
  showListener(state);
  keepQuestion(state);
  showControls(state.controls);
  showPretence(state.rig?.listener);
  VIEWS[view](state);
}

let adjusting = 0;

function showControls(controls) {
  for (const input of all("[data-control]")) {
    if (!adjusting) input.value = controls[input.dataset.control];
    if (input.type === "range") say(input.nextElementSibling, `${input.value.replace("-", "−")} dB`);
  }
}

function showPretence(listener) {
  show("#pretence", listener);
  if (!listener) return;
  const mind = listener.distracted ? "listens to nobody" : `attends to the ${listener.attends}`;
  say("#pretending", `${mind}${listener.electrode ? `; ${listener.loose} is off` : ""}.`);
  for (const button of all("[data-simulate][aria-pressed]")) {
    set(button, { "aria-pressed": listener[button.dataset.simulate] });
  }
}

let asked = 0;

async function refresh() {
  const turn = ++asked;
  const warning = setInterval(() => api.acting || say("#offline", BUSY), PATIENCE);
  const state = await api.state(location.hash === "#electrodes").catch(() => null);
  clearInterval(warning);
  if (turn !== asked) return;
  say("#offline", state ? "" : offline(latest?.folder));
  one("main").inert = !state;
  if (state) render((latest = state));
}

// The second half of a double click would repeat the action, or hit what has appeared meanwhile.
one("main").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), true);
document.addEventListener("click", ({ target }) => {
  const data = target.closest("button")?.dataset ?? {};
  if (data.go) location.hash = data.go;
  if (data.do) api.act(data.do);
  if (data.pause) api.act("pause", { paused: data.pause === "hold" });
  if (data.check) api.act("check", { side: data.check });
  if (data.simulate) api.act("simulate", { event: data.simulate });
});
document.addEventListener("input", async ({ target }) => {
  if (!target.dataset.control) return;
  adjusting += 1;
  await api.act("adjust", { [target.dataset.control]: target.value });
  adjusting -= 1;
});
one("#stop").addEventListener("click", () => api.act("stop"));
addEventListener("keydown", ({ key }) => key === "Escape" && api.act("stop"));
addEventListener("hashchange", () => {
  say("#error", "");
  if (latest) open(viewOf(latest));
  refresh();
});
addEventListener("acted", refresh);

for (;;) {
  await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, EVERY));
}
