import { act } from "api";
import { showCue } from "cue";
import { count, fill, make, one, percent, say, set, show } from "dom";
import { agreed } from "question";

const TONES = { "go on": "plain", stop: "good", "check the cap": "bad" };

function wordsFor(block) {
  const follow = `Follow the story on your ${block.cue}.`;
  if (block.phase === "playing") return follow;
  if (block.phase === "ready") return `Get ready: ${block.countdown}. ${follow}`;
  if (block.trouble) return block.trouble;
  return block.held ? "The block goes on where it stopped." : "Waiting for the equipment.";
}

function showBlock(block) {
  const left = block && `${Math.ceil(block.length - block.seconds)} s left`;
  const title = block && `Block ${block.number} · ${left}`;
  showCue(one("#block"), block, title, block && wordsFor(block), block?.phase === "paused");
}

function interval({ low, high, predicts }) {
  const range = `${percent(low)} to ${percent(high)} (95 % interval), where guessing gets 50 %.`;
  return predicts ? `Expect a blind test to give ${range}` : `On the blocks, which flatters: ${range} Connect, and it is worked out anew.`;
}

function showResult(result) {
  const known = result.accuracy !== null && !result.fitting;
  const none = result.failure ? "The fit has failed" : result.blocks ? "No figure yet" : "No blocks yet";
  say("#accuracy", result.fitting ? `Fitting… ${percent(result.progress)}` : known ? `${percent(result.accuracy)} right` : none);
  say("#interval", known ? interval(result) : result.fitting ? "The next block need not wait for this." : "");
  const advice = say("#advice", result.blocks && !result.fitting && !result.failure ? result.words : "");
  set(advice, { "data-tone": result.advice === "stop" && result.grade === "weak" ? "plain" : TONES[result.advice] });
  show("#refit", result.failure);
  one("#gauge").classList.toggle("empty", !known);
  if (known) {
    set("#gauge-range", { x: 400 * result.low, width: 400 * (result.high - result.low) });
    set("#gauge-mean", { cx: 400 * result.accuracy });
  }
}

// The blocks show no score each: repeating the worst would flatter the figure.
function showBlocks({ blocks }) {
  show("#finished", blocks);
  fill("#blocks", Array.from({ length: blocks }, (_, n) => n + 1), (repeat) => {
    const again = make("button", { "data-needs": "rig", "aria-label": `Repeat block ${repeat}` }, `Block ${repeat}`);
    again.addEventListener("click", () => act("calibrate", { repeat }));
    return make("li", {}, again);
  });
}

function plan({ settings, rig }, calibration) {
  const least = calibration.prior ? "one" : "two";
  const soFar = calibration.blocks ? ` Recorded so far: ${calibration.seconds} s.` : "";
  const short = rig?.passages * settings.block < calibration.most_seconds - settings.block;
  const repeat = short ? ` The stories last for ${count(rig.passages, "block")}, and then repeat.` : "";
  return `Each block lasts ${settings.block} s. It takes ${least} to eight minutes in all.${soFar}${repeat}`;
}

export function calibrate(state) {
  const { rig } = state;
  const afresh = state.dry_run && rig && !rig.dry_run;
  const result = afresh ? { ...state.calibration, blocks: 0, accuracy: null, advice: "go on" } : state.calibration;
  const block = state.doing?.kind === "block" ? state.doing : null;
  const unchosen = rig?.unchosen && !state.taken;
  show("#between", !block);
  showBlock(block);
  showResult(result);
  showBlocks(result);
  say("#plan", plan(state, result));
  say("#block-faults", unchosen ? "First choose the channels, at step 2." : "");
  const ended = result.advice !== "go on";
  const next = say("#next-block", ended ? "Record another block anyway" : `Start block ${result.blocks + 1}`);
  next.disabled = !rig || unchosen;
  next.classList.toggle("primary", !ended);
  const done = ended && result.advice === "stop";
  const early = state.decoder?.guesses ? "Listen anyway, to guesses" : result.uses === "own" ? "Listen now" : "Listen with the saved decoder";
  say("#to-listen", done ? "Next: listen" : state.decoder ? early : "").classList.toggle("primary", done);
  show("#give-up", ended && !done);
}

one("#next-block").addEventListener("click", async () => (await agreed("calibrate")) && act("calibrate"));
