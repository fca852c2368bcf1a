import { act } from "api";
import { showCue } from "cue";
import { count, fill, make, one, options, say, set, show } from "dom";
import { showStage } from "stage";

const STORIES = "stories";
let playing = false;
let starting = false;
let lastFolder;

function delayIn({ delay }) {
  if (delay === null) return "Delay of the EEG: not known yet.";
  const ms = Math.round(Math.abs(delay) * 200) * 5;
  const how = `${ms} ms ${delay > 0 ? "later" : "earlier"} than in calibration, which is allowed for`;
  return `Delay of the EEG: ${ms < 15 ? "as in calibration" : how}.`;
}

function remarks({ doing, rig, decoder, microphones }) {
  const found = decoder ? [`Using ${decoder.name}.`] : [];
  if (decoder?.outdated) found.push("A newer one is ready: stop and start again to use it.");
  if (rig?.dropouts) found.push(`The sound has had ${count(rig.dropouts, "dropout")}.`);
  if (rig?.silent) found.push("Nothing is heard: this runs silently.");
  if (doing?.kind !== "listening") return found;
  if (microphones !== null && !doing.dead_microphones.length) {
    const places = doing.directions.map((d) => `${Math.abs(d)}° ${d < 0 ? "left" : "right"}`);
    const waiting = "The talkers are not separated yet. Each must be heard, from a direction of their own.";
    found.push(doing.separated ? `The talkers are separated, at ${places.join(" and ")}.` : waiting);
  }
  return [...found, delayIn(doing)];
}

// The last blind test stays on show with its time and its decoder, but only a current one has a colour.
function showScore(target, { scores, doing }) {
  const score = doing?.kind === "test" ? null : scores.at(-1);
  const mark = !score?.current ? "This score is not of the present decoder." : score.passed ? "✓" : "✕";
  const tone = !score?.current ? "plain" : score.passed ? "good" : "bad";
  set(say(target, score ? `${mark} ${score.words}` : ""), { "data-tone": tone });
}

function showSources({ rig, simulated, microphones, folder }) {
  const inputs = (rig?.microphones ?? []).map(({ label, name }) => [label, `Microphones: ${name}`]);
  const room = [["room", "Microphones in a simulated room"]];
  options("#source", [[STORIES, "The two stories"], ...(simulated ? room : inputs)]);
  if ((playing && !starting) || folder !== lastFolder) one("#source").value = microphones ?? STORIES;
  lastFolder = folder;
}

export function listen(state) {
  const test = state.doing?.kind === "test" ? state.doing : null;
  playing = state.doing?.kind === "listening";
  show("#free", !test);
  const title = test && `Blind test · ${Math.ceil(test.length - test.seconds)} s left`;
  const follow = `Follow the ${state.microphones === null ? "story" : "talker"} on your ${test?.cue}. Switch when the arrow does.`;
  const paused = state.rig?.problem ? "Waiting for the equipment. Then press Go on." : "Press Go on, and it goes on where it stopped.";
  showCue(one("#blind"), test, title, test?.held ? paused : follow, test?.held);
  one("#blind [data-pause]").disabled = Boolean(state.rig?.problem);
  showStage(one("#free .stage"), state, "Press Start listening.");
  fill("#remarks", remarks(state), (words) => make("li", {}, words));
  showSources(state);
  say("#play", starting ? "Starting…" : playing ? "Stop" : "Start listening");
  say("#test-about", `For ${state.settings.test} s an arrow switches sides at random. The sound, chosen above, stays plain.`);
  showScore("#score", state);
}

export function audience(state) {
  showStage(one("[data-view=audience] .stage"), state, "It is started from the controls.");
  showScore("#audience-score", state);
}

function chosen() {
  const source = one("#source").value;
  return { microphones: !source || source === STORIES ? null : source };
}

async function start() {
  starting = true;
  say("#play", "Starting…");
  await act("listen", chosen());
  starting = false;
}

one("#play").addEventListener("click", () => (playing ? act("stop") : starting || start()));
one("#start-test").addEventListener("click", () => act("test", chosen()));
one("#source").addEventListener("change", () => playing && start());
