// The large arrow that says which story to follow.
import { one, say, set, show } from "dom";

export function showCue(element, doing, title, words, waits) {
  const appears = doing && element.hidden;
  const leaves = !doing && !element.hidden;
  show(element, doing);
  if (leaves) one("h1", element.parentElement).focus();
  if (!doing) return;
  set(element, { "data-side": waits ? "none" : doing.cue });
  say(one(".cue-title", element), title);
  const arrow = doing.cue === "left" ? "◀ Left" : "Right ▶";
  say(one(".cue-side", element), waits ? "Paused" : arrow);
  say(one(".cue-words", element), words);
  set(say(one("[data-pause]", element), doing.held ? "Go on" : "Pause"), { "data-pause": doing.held ? "release" : "hold" });
  set(one("progress", element), { value: doing.seconds, max: doing.length });
  if (appears) one("h1", element.parentElement).focus();
}
