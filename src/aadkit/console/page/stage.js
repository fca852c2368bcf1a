// Who is attended, for the listener's page and for an audience.
import { all, one, percent, say, set } from "dom";

const SURE = 0.6; // below this, no talker is raised

function headline({ doing, calibration, controls, rig }) {
  if (doing?.kind === "test") {
    if (doing.held) return ["Blind test paused", "Go back to the controls to let it go on."];
    return ["A blind test is running", "The decisions stay hidden."];
  }
  if (doing?.kind !== "listening") {
    const next = calibration.uses ? "Press Start listening." : "There is no decoder yet: calibrate first.";
    return ["Not listening", next];
  }
  if (rig.problem) return ["No signal", "The sound is left plain."];
  if (doing.valid === null) return ["Starting…", "Follow one of the two talkers."];
  if (!doing.valid) return ["No usable EEG", "The sound is left plain."];
  if (doing.nobody) return ["Follows nobody", "The EEG matches neither talker, so the sound is left plain."];
  const most = Math.max(...doing.probabilities);
  if (most < SURE) return ["Not sure yet", "The sound is left plain."];
  const side = doing.probabilities[0] === most ? "left" : "right";
  const sureness = most > 0.9 ? "Sure" : most > 0.75 ? "Fairly sure" : "Only a hint";
  const effect = controls.steered ? `The ${side} talker is turned up.` : "The sound is set to plain.";
  return [side === "left" ? "◀ Attending left" : "Attending right ▶", `${sureness}. ${effect}`, side];
}

// A decision without evidence leaves a gap in the line.
function line(history) {
  const point = ([age, right]) => `${(714 + (664 * age) / 60).toFixed(1)},${(6 + 96 * right).toFixed(1)}`;
  return history.map((row, n) => (row[2] ? (history[n - 1]?.[2] ? "L" : "M") + point(row) : "")).join("");
}

export function showStage(stage, state) {
  const doing = state.doing?.kind === "listening" ? state.doing : null;
  const [title, words, side = "none"] = headline(state);
  set(stage, { "data-side": side });
  say(one(".attending", stage), title);
  say(one(".sureness", stage), words);
  all(".side", stage).forEach((box, k) => {
    const chance = doing && Math.min(0.99, Math.max(0.01, doing.probabilities[k]));
    say(one("strong", box), doing ? percent(chance) : "–");
    one(".meter div", box).style.width = `${100 * (chance ?? 0)}%`;
    const gain = Math.round(doing?.gains[k] ?? 0);
    say(one(".gain", box), gain ? `${gain} dB louder` : "Not raised");
  });
  set(one("path", stage), { d: line(doing?.history ?? []) });
}
