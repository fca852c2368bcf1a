// Who is attended, for the listener's page and for an audience.
import { all, one, percent, say, set } from "dom";

const SIDES = ["left", "right"];
const SURE = 0.6; // below this, the default gain rule raises no talker
const DOUBT = 0.15; // the probability of following nobody, from which nobody is called attended

function headline({ doing, decoder, controls, rig }, howToStart) {
  if (doing?.kind === "test") {
    if (doing.held) return ["Blind test paused", "Go back to the controls to let it go on."];
    return ["A blind test is running", "The decisions stay hidden."];
  }
  if (doing?.kind === "block") return ["Calibrating", `Block ${doing.number} is under way.`];
  if (doing?.kind !== "listening") return ["Not listening", decoder ? howToStart : "There is no decoder yet: calibrate first."];
  if (rig.problem) return ["No signal", "The sound is left plain."];
  if (doing.dead_microphones.length) return ["A microphone is silent", "The sound passes through. Check its cable and battery."];
  if (!doing.separated) return ["Waiting for two talkers", "The microphones pass through."];
  if (doing.valid === null) return ["Starting…", "Follow one of the two talkers."];
  const raised = doing.gains.findIndex((gain) => Math.round(gain));
  const plain = controls.steered ? "The sound is left plain." : "The sound is set to plain.";
  const effect = raised < 0 ? plain : `The ${SIDES[raised]} talker is turned up.`;
  if (!doing.valid) return ["No usable EEG", effect];
  if (doing.conversations.length === 1) {
    if (doing.conversations[0].length === 1) return ["Only one talker speaks", plain];
    return ["One conversation", `The two take turns, so neither is in the other's way. ${plain}`];
  }
  if (decoder.guesses) return ["Only guessing", effect];
  if (doing.nobody) return ["Follows nobody", `The EEG matches neither talker. ${effect}`];
  if (doing.doubt > DOUBT) return ["Not sure", `The listener may have drifted off. ${effect}`];
  const most = Math.max(...doing.probabilities);
  if (most < SURE) return ["Not sure yet", effect];
  const side = SIDES[doing.probabilities.indexOf(most)];
  const sureness = most > 0.9 ? "Sure" : most > 0.75 ? "Fairly sure" : "Only a hint";
  return [side === "left" ? "◀ Attending left" : "Attending right ▶", `${sureness}. ${effect}`, side];
}

// A decision without evidence leaves a gap in the line.
function line(history) {
  const point = ([age, right]) => `${(714 + (664 * age) / 60).toFixed(1)},${(6 + 96 * right).toFixed(1)}`;
  return history.map((row, n) => (row[2] ? (history[n - 1]?.[2] ? "L" : "M") + point(row) : "")).join("");
}

export function showStage(stage, state, howToStart) {
  const doing = state.doing?.kind === "listening" ? state.doing : null;
  const [title, words, side = "none"] = headline(state, howToStart);
  const decides = doing?.valid && doing.separated && doing.conversations.length > 1 && !state.rig.problem;
  set(stage, { "data-side": side });
  say(one(".attending", stage), title);
  say(one(".sureness", stage), words);
  all(".side", stage).forEach((box, k) => {
    const chance = decides ? Math.min(0.99, Math.max(0.01, doing.probabilities[k])) : 0;
    say(one("strong", box), decides ? percent(chance) : "–");
    one(".meter div", box).style.width = `${100 * chance}%`;
    const gain = doing?.separated && !state.rig.problem ? Math.round(doing.gains[k]) : 0;
    say(one(".gain", box), gain ? `Raised by ${gain} dB` : "Not raised");
  });
  set(one("path", stage), { d: line(doing?.history ?? []) });
}
