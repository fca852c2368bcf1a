// Asks before anything is given up. The safe answer has the focus, and Esc gives it too.
import { act } from "api";
import { all, one, say } from "dom";

const dialog = one("#question");

// What each action would give up now, or nothing if there is no such thing.
const QUESTIONS = {
  discard({ doing }) {
    if (doing?.kind === "block") {
      return [`Discard block ${doing.number}?`, "It will not count, and must be recorded again from its start.", "Discard it"];
    }
    return doing?.kind === "test" && ["End the blind test?", "It gets no score, and cannot be taken up again.", "End it"];
  },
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
  if (dialog.open && String(QUESTIONS[asked.action](state)) !== String(asked.words)) dialog.close();
}

for (const button of all("[data-ask]")) {
  button.addEventListener("click", () => {
    const action = button.dataset.ask;
    asked = { action, words: QUESTIONS[action](latest) };
    if (!asked.words) return;
    ["#question-title", "#question-words", "#question-yes"].forEach((part, n) => say(part, asked.words[n]));
    dialog.showModal();
  });
}
one("#question-no").addEventListener("click", () => dialog.close());
one("#question-yes").addEventListener("click", ({ detail }) => {
  if (detail > 1) return; // the second half of the double click that asked
  dialog.close();
  act(asked.action);
});
