import { count, one, percent, say, show } from "dom";

export function keep({ folder, calibration, listened, scores, report }) {
  const { blocks, accuracy } = calibration;
  say("#folder", folder);
  const figure = accuracy === null ? "" : `, decoded ${percent(accuracy)} right when held out`;
  say("#kept-blocks", blocks ? `The calibration: ${count(blocks, "block")}${figure}.` : "No block yet.");
  say("#kept-decoder", blocks ? "The decoder, for the commands live, decode and export." : "Not fitted yet.");
  const tests = scores.map((score) => percent(score.accuracy)).join(", ");
  const tested = tests ? ` Blind tests: ${tests} right.` : "";
  say("#kept-listening", listened ? `${count(listened, "recording")} of listening.${tested}` : "None yet.");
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
