import { act } from "api";
import { choices } from "connect";
import { showCue } from "cue";
import { count, fill, make, one, options, percent, say, set, show } from "dom";
import { showStage } from "stage";

const STORIES = "stories";
let playing = false;
let starting = false;

function delayIn({ delay }) {
  if (delay === null) return "Delay of the EEG: not known yet.";
  const ms = Math.round(Math.abs(delay) * 200) * 5;
  const how = `${ms} ms ${delay > 0 ? "later" : "earlier"} than in calibration, which is allowed for`;
  return `Delay of the EEG: ${ms < 15 ? "as in calibration" : how}.`;
}

function remarks({ doing, rig, calibration, microphones, handed }) {
  const found = [];
  if (calibration.uses === "brought") found.push(`Using the saved decoder ${handed.decoder}.`);
  if (calibration.uses === "own" && calibration.fitting) {
    const knows = `This decoder knows ${calibration.fitted} of the ${count(calibration.blocks, "block")}.`;
    found.push(`${knows} The next is being fitted (${percent(calibration.progress)}): start again when this note is gone.`);
  } else if (calibration.uses === "own" && !["usable", "weak"].includes(calibration.grade)) {
    found.push("✕ This decoder has not been shown to work, so expect guesses. Calibrate further.");
  }
  if (rig?.fix) found.push(`✕ ${rig.fix}`);
  if (rig?.dropouts) found.push(`The sound has had ${count(rig.dropouts, "dropout")}.`);
  if (rig?.silent) found.push("Nothing is heard: this runs silently.");
  if (doing?.kind !== "listening") return found;
  if (microphones !== null) {
    const places = doing.directions.map((d) => `${Math.abs(d)}° ${d < 0 ? "left" : "right"}`);
    const waiting = "The talkers are not separated yet, so the microphones pass through.";
    found.push(doing.separated ? `The talkers are separated, at ${places.join(" and ")}.` : waiting);
  }
  return [...found, delayIn(doing)];
}

function showScore({ scores, stopped_by }) {
  const score = scores.at(-1);
  if (stopped_by || !score) return set(say("#score", stopped_by), { "data-tone": "bad" });
  const above = score.p <= 0.05;
  const words =
    `${above ? "✓ Blind test: better" : "✕ Blind test: not clearly better"} than chance (p = ${score.p.toFixed(3)}). ` +
    `Right ${percent(score.accuracy)} of the time; chance is ${percent(score.chance)}, and up to ` +
    `${percent(score.chance_high)} with luck. It followed ${score.switches} switches after ` +
    `${score.delay.toFixed(1)} s on average; by chance, ${score.chance_delay.toFixed(1)} s.`;
  set(say("#score", words), { "data-tone": above ? "good" : "bad" });
}

function showSources(state) {
  const inputs = (choices(state)?.inputs ?? []).map(({ number, name }) => [number, `Microphones: ${name}`]);
  const room = [["room", "Microphones in a simulated room"]];
  options("#source", [[STORIES, "The two stories"], ...(state.simulated ? room : inputs)]);
  if (playing && !starting) one("#source").value = state.microphones ?? STORIES;
}

export function listen(state) {
  const test = state.doing?.kind === "test" ? state.doing : null;
  playing = state.doing?.kind === "listening";
  show("#free", !test);
  const title = test && `Blind test · ${Math.ceil(test.length - test.seconds)} s left`;
  const follow = `Follow the story on your ${test?.cue}. Switch when the arrow does.`;
  showCue(one("#blind"), test, title, test?.held ? "Press Go on, and it goes on where it stopped." : follow, test?.held);
  showStage(one("#free .stage"), state);
  fill("#remarks", remarks(state), (words) => make("li", {}, words));
  showSources(state);
  say("#play", starting ? "Starting…" : playing ? "Stop" : "Start listening");
  say("#test-about", `For ${state.settings.test} s an arrow switches sides at random. The sound stays plain, and the decisions hidden.`);
  showScore(state);
}

export function audience(state) {
  showStage(one("[data-view=audience] .stage"), state);
}

async function start() {
  const source = one("#source").value;
  starting = true;
  say("#play", "Starting…");
  await act("listen", { microphones: source === STORIES ? null : source });
  starting = false;
}

one("#play").addEventListener("click", () => (playing ? act("stop") : starting || start()));
one("#source").addEventListener("change", () => playing && start());
