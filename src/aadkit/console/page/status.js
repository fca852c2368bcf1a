// What is so now, on every step: what is wrong, and what is running elsewhere.
import { act } from "api";
import { fill, make, one, percent, say, show } from "dom";

function takeUp({ source_id, about }) {
  const button = make("button", {}, `Take it up (${about})`);
  button.addEventListener("click", () => act("take_up", { source_id }));
  return button;
}

// Each is the step that shows it in full, and its words for the other steps.
function running({ doing, rig, calibration, report }) {
  const left = doing?.length && `${Math.ceil(doing.length - doing.seconds)} s left`;
  const how = doing?.held || rig?.problem ? "is paused" : "is running";
  return [
    doing?.kind === "check" && ["connect", "The sound check is playing."],
    doing?.kind === "block" && ["calibrate", `Block ${doing.number} ${how}: ${left}.`],
    doing?.kind === "test" && ["listen", `A blind test ${how}: ${left}.`],
    doing?.kind === "listening" && ["listen", "Listening is on."],
    calibration.fitting && ["calibrate", `The decoder is being fitted: ${percent(calibration.progress)}.`],
    report.status === "running" && ["keep", "The report is being made."],
  ].filter(Boolean);
}

const READING = 4000; // ms
let refusal;

// A refusal was about how things stood. It goes once they have changed, and it could be read.
function expireRefusal({ rig, doing, calibration, report }) {
  const words = one("#error").textContent;
  const standing = String([rig?.delivers, rig?.problem, doing?.kind, calibration.fitting, report.status]);
  if (words !== refusal?.words) refusal = { words, standing, since: performance.now() };
  if (standing !== refusal.standing && performance.now() > refusal.since + READING) say("#error", "");
}

export function showStatus(state, view) {
  expireRefusal(state);
  const { rig, notices, report } = state;
  const unconnected = !rig && !["connect", "keep"].includes(view);
  const problem = rig?.problem || (unconnected ? "Nothing is connected yet. Begin at step 1, Connect." : "");
  show("#problem", problem);
  say("#problem-words", problem);
  fill("#newcomers", rig?.newcomers ?? [], takeUp);
  const failed = report.status === "failed" && view !== "keep" ? ["The report has failed. Step 5 says why."] : [];
  const faults = rig?.fix && !rig.unchosen && view !== "electrodes" ? [rig.fix] : [];
  fill("#notices", [...notices, ...faults, ...failed], (words) => make("p", { class: "note", "data-tone": "bad" }, words));
  const here = view === "audience" ? "listen" : view;
  const elsewhere = running(state).filter(([step]) => step !== here);
  const links = fill("#running", elsewhere.map(([step]) => step), (step) => make("a", { href: `#${step}` }));
  elsewhere.forEach(([, words], n) => say(links.children[n], words));
  show(links, elsewhere.length);
}
