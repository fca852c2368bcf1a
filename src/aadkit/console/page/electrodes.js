import { count, fill, make, one, say, set, show } from "dom";

const RIM = 128;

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

function drawTraces(electrodes) {
  const rows = fill("#traces", electrodes.map(({ name }) => name), trace).children;
  electrodes.forEach(({ status, trace }, n) => {
    set(rows[n], { class: status });
    set(one("polyline", rows[n]), { points: trace.map((value, t) => `${t},${-value}`).join(" ") });
    say(rows[n].lastChild, status === "good" ? "" : `✕ ${status}`);
  });
}

export function electrodes({ rig }) {
  const found = rig?.electrodes ?? [];
  const works = rig?.delivers && !rig.fix;
  const words = works ? `✓ All ${count(found.length, "electrode")} work.` : `✕ ${rig?.fix}`;
  const spare = Object.keys(rig?.faults ?? {}).length <= found.length / 8;
  const aside = !works && spare ? " If that does not help, go on: the others stand in." : "";
  const advice = say("#electrode-advice", rig?.delivers ? words + aside : "No EEG is coming.");
  set(advice, { "data-tone": works ? "good" : "bad" });
  show("#cap", found.length);
  one("#cap").classList.toggle("stale", !rig?.delivers);
  const others = Object.keys(rig?.left_out ?? {});
  say("#left-out", others.length ? `Not EEG, and not used: ${others.join(", ")}.` : "");
  drawMap(found);
  drawTraces(found);
}
