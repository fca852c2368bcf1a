import { act } from "api";
import { showCue } from "cue";
import { count, fill, make, one, percent, say, set, show } from "dom";

const TONES = { "go on": "plain", stop: "good", "check the cap": "bad" };

function wordsFor(block) {
  const follow = `Follow the story on your ${block.cue}.`;
  if (block.phase === "playing") return follow;
  if (block.phase === "ready") return `Get ready: ${block.countdown}. ${follow}`;
  if (block.trouble) return block.trouble;
  return block.held ? "The block goes on where it stopped." : "Waiting for the equipment.";
}

function showBlock(block, rig) {
  const faulty = Object.keys(rig?.faults ?? {});
  const fault = faulty.length ? ` · ✕ Not working: ${faulty.slice(0, 8).join(", ")}` : "";
  const left = block && `${Math.ceil(block.length - block.seconds)} s left`;
  const title = block && `Block ${block.number} · ${left}${fault}`;
  showCue(one("#block"), block, title, block && wordsFor(block), block?.phase === "paused");
}

function showResult(result) {
  const known = result.accuracy !== null && !result.fitting;
  const meanwhile = result.fitting ? "The next block need not wait for this." : "";
  const none = result.blocks ? "No figure yet" : "No blocks yet";
  say("#accuracy", result.fitting ? `Fitting… ${percent(result.progress)}` : known ? `${percent(result.accuracy)} right` : none);
  const range = known && `${percent(result.low)} to ${percent(result.high)}`;
  say("#interval", known ? `Probably ${range} (95 % interval), where guessing gets 50 %.` : meanwhile);
  const advice = say("#advice", result.blocks && !result.fitting ? result.words : "");
  set(advice, { "data-tone": TONES[result.advice] });
  one("#gauge").classList.toggle("empty", !known);
  if (known) {
    set("#gauge-range", { x: 400 * result.low, width: 400 * (result.high - result.low) });
    set("#gauge-mean", { cx: 400 * result.accuracy });
  }
  const each = Array.from({ length: result.blocks }, (_, n) => (known ? result.each[n] : null));
  fill("#blocks", each, (accuracy, n) => {
    const again = make("button", { "data-needs": "rig", "aria-label": `Repeat block ${n + 1}` }, "Repeat");
    again.addEventListener("click", () => act("calibrate", { repeat: n + 1 }));
    return make("li", {}, `Block ${n + 1}${accuracy === null ? "" : `: ${percent(accuracy)}`}`, again);
  });
}

function plan({ calibration, settings, rig }) {
  const needed = calibration.prior ? "With the saved decoder, two to four" : "Four to eight";
  const lasts = Math.floor(rig?.story_seconds / settings.block);
  const short = lasts < 12 ? ` The stories last for ${count(lasts, "block")}, and then repeat.` : "";
  return `Each block lasts ${settings.block} s. ${needed} minutes in all are usually enough.${short}`;
}

export function calibrate(state) {
  const { calibration: result, rig } = state;
  const block = state.doing?.kind === "block" ? state.doing : null;
  show("#between", !block);
  showBlock(block, rig);
  showResult(result);
  say("#plan", plan(state));
  say("#block-faults", rig?.fix ? `✕ ${rig.fix}` : "");
  const done = result.advice === "stop" && !result.fitting;
  const next = say("#next-block", `Start block ${result.blocks + 1}`);
  next.disabled = !rig;
  next.classList.toggle("primary", !done);
  const skip = result.blocks ? "Listen now" : "Skip: use the saved decoder";
  say("#to-listen", done ? "Next: listen" : result.uses ? skip : "").classList.toggle("primary", done);
}

one("#next-block").addEventListener("click", () => act("calibrate"));
