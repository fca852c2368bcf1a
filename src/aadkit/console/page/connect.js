import { act, hand } from "api";
import { all, count, one, options, say, set, show } from "dom";
import { agreed } from "question";

const SILENT = ["none", "None: run silently"];
let offered = null;
let lookedFor = null;
let connecting = false;

// Offers the pairs with the one that was used last. If that is gone, nothing takes its place unasked.
function offer(select, pairs, last, gone) {
  options(select, last < 0 ? [["", gone], ...pairs] : pairs).selectedIndex = Math.max(0, last);
}

function lastStream(streams, { eeg, source_id }) {
  const named = streams.filter(({ name }) => name === eeg);
  const same = named.find((stream) => stream.source_id === source_id) ?? (named.length === 1 && named[0]);
  if (eeg) return streams.indexOf(same);
  return streams.length === 1 ? 0 : -1;
}

function lastDevice(outputs, { device }) {
  const same = outputs.filter(({ label, name }) => device === label || device === name);
  return !device || device === SILENT[0] ? 0 : outputs.indexOf(same.length === 1 && same[0]);
}

async function look(state) {
  offered = null;
  for (const select of ["#stream", "#device"]) options(select, [["", "Looking…"]]);
  const found = (await act("choices")) || { streams: [], outputs: [], lacks: [] };
  const streams = found.streams.map(({ name, about }, n) => [n, `${name} (${about})`]);
  const none = streams.length ? "Choose the amplifier's stream" : "None found: start the amplifier's LSL program, and look again";
  offer("#stream", streams, lastStream(found.streams, state), none);
  const outputs = [...found.outputs.map(({ label }) => [label, label]), SILENT];
  const last = state.settings.speed > 1 ? 0 : lastDevice(found.outputs, state);
  offer("#device", outputs, last, `Not there: ${state.device}. Plug it in and look again, or choose another`);
  offered = found;
}

function connection({ rig, subject, eeg, device, doing, settings }) {
  if (connecting) return "Connecting…";
  if (!rig) return "Not connected yet.";
  if (rig.problem) return `✕ Nothing can be recorded for ${subject} now. The red bar says why.`;
  if (doing?.kind === "check" && !rig.silent) {
    return `Playing ${doing.side === "both" ? "both stories" : `in the ${doing.side} ear`}.`;
  }
  const why = settings.speed > 1 ? "faster than real time" : "without a sound device";
  const sound = rig.silent ? `It runs silently, ${why}.` : `The sound goes to ${device}.`;
  return `✓ Connected to ${eeg}, for ${subject}: ${rig.about}. ${sound}`;
}

export function connect(state) {
  // The list is out of date for another listener, and once a restarted amplifier was taken up.
  const isListed = !state.source_id || offered?.streams.some(({ source_id }) => source_id === state.source_id);
  if (state.folder !== lookedFor?.folder || (state.source_id !== lookedFor.source_id && !isListed)) look((lookedFor = state));
  const { blocks } = state.calibration;
  const holds = `This folder holds listener ${state.subject}, with ${count(blocks, "finished block")}.`;
  say("#whose", `${holds}${state.rig ? "" : " Connect only to go on with them."}`);
  show("#resumed", state.taken);
  show("#code-fixed", state.rig && !state.taken);
  show("#disconnect", state.rig);
  show("#remove-decoder", state.handed.decoder);
  show("#simulated-setup", state.simulated);
  show("#stream-row", !state.simulated);
  say("#scope", offered?.scope ?? "");
  say("#lacks", offered?.lacks.join(" ") ?? "");
  for (const { dataset } of all("[data-hand]")) {
    const story = state.simulated ? "a made-up voice" : "needed";
    const absent = dataset.hand === "decoder" ? "optional: an .aad file" : story;
    say(`#handed-${dataset.hand}`, dataset.busy ?? state.handed[dataset.hand] ?? absent);
  }
  const button = say("#connect-now", state.rig ? "Connect again" : "Connect");
  button.classList.toggle("primary", !state.rig);
  set(button, { "aria-disabled": connecting || !offered });
  say("#connection", connection(state));
  show("#headphones", !state.rig?.silent);
  show("#alias", state.rig?.alias && !state.simulated);
  one("#stream").required = !state.simulated;
  for (const check of all("[data-check]")) {
    set(check, { "aria-pressed": state.doing?.side === check.dataset.check });
  }
}

one("#look").addEventListener("click", () => (lookedFor = null));
one("#setup").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (connecting || !offered) return;
  const stream = offered.streams[one("#stream").value];
  const chosen = { eeg: stream?.name, source_id: stream?.source_id, device: one("#device").value, subject: one("#subject").value };
  if (!(await agreed("connect", chosen))) return;
  connecting = true;
  say("#connection", "Connecting…");
  await act("connect", chosen);
  connecting = false;
});
for (const input of all("[data-hand]")) {
  input.addEventListener("change", async () => {
    if (!input.files.length) return;
    say(`#handed-${input.dataset.hand}`, (input.dataset.busy = "Reading…"));
    await hand(input.dataset.hand, input.files[0]);
    delete input.dataset.busy;
    input.value = "";
  });
}
