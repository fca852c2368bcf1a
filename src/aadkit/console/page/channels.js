// Choosing which of a stream's channels are electrodes, and naming them.
import { act } from "api";
import { all, fill, make, one, say, show } from "dom";

const LEFT_OUT = /^Not used \d+$/;
const rows = () => all("#channels li").map((row) => all("input", row));
let wasUnchosen = false;

function row({ name, used, about }, n) {
  const tick = make("input", { type: "checkbox", "aria-label": `Channel ${n + 1} is an electrode` });
  const field = make("input", { type: "text", maxlength: 40, placeholder: n + 1, "aria-label": `Name of channel ${n + 1}` });
  tick.checked = used;
  field.value = LEFT_OUT.test(name) || name === String(n + 1) ? "" : name;
  field.addEventListener("input", () => (tick.checked ||= Boolean(field.value)));
  return make("li", {}, tick, field, make("span", { class: "hint", title: about }, about));
}

export function showChannels({ rig, taken, simulated }) {
  const unchosen = Boolean(rig?.unchosen && !taken);
  show("#choose", rig?.channels.length && !simulated);
  if (unchosen !== wasUnchosen) one("#choose").open = wasUnchosen = unchosen;
  fill("#channels", rig?.channels ?? [], row);
  for (const input of all("#channels input")) input.disabled = taken;
  show("#channel-actions", !taken);
  const how = "Tick those that are EEG. A name such as Cz puts one on the map; a list of names can be pasted into the first.";
  say("#channel-hint", taken ? "Something is recorded with these channels, so they stay as they are." : how);
  return unchosen;
}

one("#channel-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const names = rows().map(([tick, field]) => (tick.checked ? field.value.trim() || field.placeholder : ""));
  if (await act("choose_channels", { names })) one("#choose").open = false;
});
one("#channel-form").addEventListener("click", ({ target }) => {
  if (target.dataset.tick) for (const [tick] of rows()) tick.checked = target.dataset.tick === "all";
});
one("#channel-form").addEventListener("paste", (event) => {
  const text = event.clipboardData.getData("text").trim();
  const names = text.split(/[,;\t\n]/.test(text) ? /\s*[,;\t\n]\s*/ : /\s+/);
  const first = rows().findIndex(([, field]) => field === event.target);
  if (first < 0 || names.length < 2) return;
  event.preventDefault();
  rows().slice(first, first + names.length).forEach(([tick, field], n) => {
    field.value = names[n];
    tick.checked = Boolean(names[n]);
  });
});
