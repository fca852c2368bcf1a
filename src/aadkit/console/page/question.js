// Asks before anything is given up or mixed up. The safe answer has the focus, and Esc gives it too.
import { act } from "api";
import { all, one, say } from "dom";

const dialog = one("#question");

// For each action: the question, its reason, and the answers. There is none if nothing is at stake.
const QUESTIONS = {
  discard({ doing }) {
    if (doing?.kind === "block") {
      return [`Discard block ${doing.number}?`, "It will not count, and must be recorded again from its start.", "Discard it"];
    }
    return doing?.kind === "test" && ["End the blind test?", "It gets no score, and cannot be taken up again.", "End it"];
  },
  connect: ({ taken, subject, source_id }, chosen) =>
    taken && source_id && chosen.source_id !== undefined && chosen.source_id !== source_id && [
      `Is this the amplifier of ${subject}?`,
      `Their recordings came from source_id ${source_id}, and this stream has ${chosen.source_id || "none"}. Some programs take a new one at each start.`,
      "Yes, connect to it",
      "Cancel",
    ],
  calibrate: ({ rig, dry_run, calibration }) =>
    rig?.dry_run && !dry_run && !calibration.blocks && [
      "Record without sound?",
      "No headphones are connected, so the listener will hear no story, and the block can show no response.",
      "Record a dry run",
      "Cancel",
    ],
  remove_decoder: ({ handed, subject }) =>
    handed.decoder && [
      `Remove ${handed.decoder}?`,
      `Listener ${subject} goes on without it, and their blocks are fitted again. Only the copy in their folder is deleted.`,
      "Remove it",
    ],
};
let latest;
let asked;

// A question goes when what it was about does, so that the answer cannot hit something else.
export function keepQuestion(state) {
  latest = state;
  if (dialog.open && String(QUESTIONS[asked.action](state, asked.values)) !== String(asked.words)) dialog.close();
}

// Resolves to whether the action may go ahead. It may at once if there is nothing to ask.
export function agreed(action, values = {}) {
  const words = QUESTIONS[action](latest, values);
  if (!words) return Promise.resolve(true);
  asked = { action, values, words };
  const [title, text, yes, no = "Keep it"] = words;
  say("#question-title", title);
  say("#question-words", text);
  say("#question-yes", yes);
  say("#question-no", no);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

for (const button of all("[data-ask]")) {
  const action = button.dataset.ask;
  button.addEventListener("click", async () => QUESTIONS[action](latest) && (await agreed(action)) && act(action));
}
one("#question-no").addEventListener("click", () => dialog.close());
// The second half of the double click that asked is no answer.
one("#question-yes").addEventListener("click", ({ detail }) => detail > 1 || dialog.close("yes"));
