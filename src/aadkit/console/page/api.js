// The page keeps no state of its own: it asks for it, so a reload or a slow page harms nothing.
import { say } from "dom";

const token = new URLSearchParams(location.search).get("token");

async function ask(path, query = {}, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams({ token, ...query })}`, options);
  if (response.ok) return response.json();
  const failed = "That failed. The terminal has the details.";
  throw new Error(response.status === 400 ? (await response.json()).error : failed);
}

export const state = (electrodes) => ask("state", electrodes ? { electrodes } : {});

export let acting = 0;

// Gives false if it was refused, and then shows why.
async function attempt(request) {
  say("#error", "");
  acting += 1;
  try {
    return (await request) ?? true;
  } catch (error) {
    say("#error", error instanceof TypeError ? "" : error.message);
    return false;
  } finally {
    acting -= 1;
    dispatchEvent(new Event("acted"));
  }
}

export const act = (name, values = {}) =>
  attempt(ask(`do/${name}`, {}, { method: "POST", body: JSON.stringify(values) }));

export const hand = (kind, file) =>
  attempt(ask(`hand/${kind}`, { name: file.name }, { method: "PUT", body: file }));
