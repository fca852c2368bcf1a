import { showChannels } from "channels";
import { count, fill, make, one, options, say, set, show } from "dom";

const RIM = 128;
const SCALES = [25, 50, 100, 500, 5000];

function spot([name, [x, y]], size, reach) {
  const box = { x: -size, y: -size, width: 2 * size, height: 2 * size };
  const label = make("text", { "font-size": (2.9 * size) / Math.max(4, name.length) }, name);
  const place = `translate(${(x * reach).toFixed(1)} ${(-y * reach).toFixed(1)})`;
  return make("g", { transform: place }, make("rect", box), label);
}

function drawMap(electrodes) {
  const placed = electrodes.filter(({ place }) => place);
  show("#map", placed.length);
  const size = Math.min(16, 88 / Math.sqrt(placed.length));
  const reach = (RIM - size) / Math.max(1, ...placed.map(({ place }) => Math.hypot(...place)));
  const places = placed.map(({ name, place }) => [name, place]);
  const spots = fill("#spots", places, (item) => spot(item, size, reach)).children;
  placed.forEach(({ status }, n) => {
    set(set(spots[n], { class: status }).firstChild, { rx: status === "good" ? size : 0 });
  });
}

function trace(name) {
  const box = { viewBox: "0 -100 192 200", preserveAspectRatio: "none", "aria-hidden": true };
  return make("li", {}, make("span", { title: name }, name), make("svg", box, make("polyline")), make("b"));
}

function drawTraces(electrodes, unit) {
  const scale = Number(options("#scale", SCALES.map((size) => [size, `±${size} ${unit}`])).value);
  const height = (value) => Math.round(Math.max(-100, Math.min(100, (-100 * value) / scale)));
  const rows = fill("#traces", electrodes.map(({ name }) => name), trace).children;
  electrodes.forEach(({ status, trace, rms }, n) => {
    set(rows[n], { class: status });
    set(one("polyline", rows[n]), { points: trace.map((value, t) => `${t},${height(value)}`).join(" ") });
    const size = `${rms < 0.1 ? "<0.1" : Number(rms.toPrecision(2))} ${unit}`;
    say(rows[n].lastChild, status === "good" ? size : status === "flat" ? "✕ flat" : `✕ ${size}`);
  });
}

function verdict(rig, unchosen) {
  if (!rig?.delivers) return ["No EEG is coming.", "bad"];
  if (unchosen) return ["The stream does not say which of its channels are EEG. Choose them below.", "plain"];
  if (!rig.fix) return [`✓ All ${count(rig.electrodes.length, "electrode")} work.`, "good"];
  const spare = Object.keys(rig.faults).length <= rig.electrodes.length / 8;
  return [`✕ ${rig.fix}${spare ? " If that does not help, go on: the others stand in." : ""}`, "bad"];
}

export function electrodes(state) {
  const { rig } = state;
  const found = rig?.electrodes ?? [];
  const unchosen = showChannels(state);
  const [words, tone] = verdict(rig, unchosen);
  set(say("#electrode-advice", words), { "data-tone": tone });
  one("#to-calibrate").disabled ||= unchosen;
  show("#cap", found.length);
  one("#cap").classList.toggle("stale", !rig?.delivers);
  const others = unchosen ? [] : (rig?.channels ?? []).filter(({ used }) => !used).map(({ name }) => name.replace("Not used ", ""));
  say("#left-out", others.length ? `Not EEG, and not used: ${others.join(", ")}.` : "");
  const unplaced = found.filter(({ place }) => !place).map(({ name }) => name);
  const odd = unplaced.length && unplaced.length < found.length;
  say("#unplaced", odd ? `Not on the map, since no electrode is known by the name: ${unplaced.join(", ")}. Check the spelling.` : "");
  drawMap(found);
  drawTraces(found, rig?.unit ?? "µV");
}
