import { count, fill, make, one, percent, say, show } from "dom";

function calibrated({ blocks, fitting, accuracy, low, high, predicts }) {
  if (!blocks) return "No block yet.";
  const known = accuracy !== null && predicts && !fitting;
  const figure = known ? ` They predict ${percent(accuracy)} right in a blind test (${percent(low)} to ${percent(high)}).` : "";
  return `The calibration: ${count(blocks, "block")}.${figure}`;
}

function fitted({ fitted, fitting, grade }) {
  if (!fitted) return fitting ? "It is being fitted." : "There is none.";
  const about = `The decoder from ${count(fitted, "block")}`;
  if (grade === "at chance") return `✕ ${about}. It has not been shown to work, so do not steer sound with it.`;
  const limit = grade === "usable" ? "" : grade ? " It is weak." : " It is untested.";
  return `${about}, for the commands live, decode and export.${limit}`;
}

export function keep({ folder, calibration, listened, scores, report }) {
  const { blocks } = calibration;
  say("#folder", folder);
  say("#kept-blocks", calibrated(calibration));
  say("#kept-decoder", fitted(calibration));
  say("#kept-listening", listened ? `${count(listened, "recording")} of listening.` : "None yet.");
  fill("#kept-scores", scores.toReversed(), ({ words }) => make("li", {}, words));
  const words = {
    none: blocks < 2 ? "It needs two blocks or more." : "",
    running: "Making it. That takes about a minute…",
    ready: "✓ It is ready.",
    failed: `✕ That failed. ${report.cause}`,
  };
  say("#report-status", words[report.status]);
  show("#open-report", report.status === "ready");
  show("#make-report", report.status !== "ready");
  one("#make-report").disabled = blocks < 2 || report.status === "running";
  say("#command", report.command);
}
