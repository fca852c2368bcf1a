// Whose sitting it is, and beginning the next one's.
import { act } from "api";
import { all, one, say, show } from "dom";

const dialog = one("#newcomer");
let known = {};

// A code that was typed lasts only as long as the folder and the connection stay as they were.
export function showListener({ subject, folder, rig, taken }) {
  say("#listener", `Listener ${subject}`);
  document.title = `${subject} · aadkit listen`;
  const field = one("#subject");
  if (rig || subject !== known.subject || folder !== known.folder) field.value = subject;
  known = { subject, folder };
  field.readOnly = Boolean(rig);
  say("#last-listener", `All that was recorded of ${subject} stays in ${folder}.`);
  for (const button of all("[data-newcomer]")) show(button, taken);
}

for (const button of all("[data-newcomer]")) {
  button.addEventListener("click", () => {
    const typed = one("#subject").value;
    one("#new-subject").value = typed === known.subject ? "" : typed;
    say("#newcomer-refusal", "");
    dialog.showModal();
  });
}
one("#newcomer-no").addEventListener("click", () => dialog.close());
one("form", dialog).addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await act("new_listener", { subject: one("#new-subject").value })) {
    dialog.close();
    location.hash = "connect";
  }
  say("#newcomer-refusal", one("#error").textContent);
  say("#error", "");
});
