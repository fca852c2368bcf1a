import { act, hand } from "api";
import { all, count, one, options, say, set, show } from "dom";

const SILENT = ["none", "None: run silently"];
let offered = null;
let looking = null;
let connecting = false;

// The microphones are listed on another view.
export function choices(state) {
  looking ??= look(state);
  return offered;
}

async function look(state) {
  offered = null;
  options("#stream", [["", "Looking…"]]);
  options("#device", [["", "Looking…"]]);
  const found = (await act("choices")) || { streams: [], outputs: [], inputs: [], lacks: [] };
  const labelled = (key) => (item, n) => [item[key] ?? n, `${item.name} (${item.about})`];
  const none = [["", "None found: start the amplifier's LSL program, and look again"]];
  options("#stream", found.streams.length ? found.streams.map(labelled()) : none);
  options("#device", [...found.outputs.map(labelled("number")), SILENT]);
  const before = (items, name) => Math.max(0, items.findIndex((item) => item.name === name));
  one("#stream").selectedIndex = before(found.streams, state.eeg);
  one("#device").selectedIndex = before(found.outputs, state.device);
  offered = found;
}

function connection({ rig, subject, eeg, device, doing, settings }) {
  if (connecting) return "Connecting…";
  if (!rig) return "Not connected yet.";
  if (doing?.kind === "check" && !rig.silent) {
    return `Playing ${doing.side === "both" ? "both stories" : `on the ${doing.side}`}.`;
  }
  const why = settings.speed > 1 ? "faster than real time" : "without a sound device";
  const sound = rig.silent ? `It runs silently, ${why}.` : `The sound goes to ${device}.`;
  return `✓ Connected to ${eeg}, for ${subject}: ${rig.about}. ${sound}`;
}

export function connect(state) {
  const ready = choices(state);
  const { blocks } = state.calibration;
  const holds = `This folder holds listener ${state.subject}, with ${count(blocks, "finished block")}.`;
  say("#whose", `${holds}${state.rig ? "" : " Connect only to go on with them."}`);
  show("#resumed", state.taken);
  show("#code-fixed", state.rig && !state.taken);
  show("#disconnect", state.rig);
  show("#remove-decoder", state.handed.decoder);
  show("#simulated-setup", state.simulated);
  show("#stream-row", !state.simulated);
  say("#scope", ready?.scope ?? "");
  say("#lacks", ready?.lacks.join(" ") ?? "");
  for (const { dataset } of all("[data-hand]")) {
    const story = state.simulated ? "a made-up voice" : "needed";
    const absent = dataset.hand === "decoder" ? "optional: an .aad file" : story;
    say(`#handed-${dataset.hand}`, dataset.busy ?? state.handed[dataset.hand] ?? absent);
  }
  const button = say("#connect-now", state.rig ? "Connect again" : "Connect");
  button.classList.toggle("primary", !state.rig);
  set(button, { "aria-disabled": connecting || !ready });
  say("#connection", connection(state));
  show("#headphones", !state.rig?.silent);
  for (const check of all("[data-check]")) {
    set(check, { "aria-pressed": state.doing?.side === check.dataset.check });
  }
}

one("#look").addEventListener("click", () => (looking = null));
one("#setup").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (connecting || !offered) return;
  const stream = offered.streams[one("#stream").value];
  connecting = true;
  say("#connection", "Connecting…");
  await act("connect", {
    eeg: stream?.name,
    source_id: stream?.source_id,
    device: one("#device").value,
    subject: one("#subject").value,
  });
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
