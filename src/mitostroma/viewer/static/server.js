// Talking to the server about this page's result.

export let token = new URLSearchParams(location.search).get("token");
const STOPPED = "The viewer is not running. Start “mitostroma view” as before, and open its link in this browser.";
const REFUSALS = [409, 422, 500]; // any other failure may pass
const GIVE_UP_MS = 60_000;

/** Names the output folder and the reader, and stays the same from one start of the viewer to the next. */
export const identity = document.body.dataset.identity;

export const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

/** Return the reply, or null if there is nothing new. An error's message is meant for the user. */
export async function ask(path, { query, body } = {}) {
  const options = { priority: "high", signal: AbortSignal.timeout(GIVE_UP_MS) };
  if (body !== undefined) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  const [status, text] = await fetch(address(path, query), options)
    .then(async (response) => [response.status, await response.text()])
    .catch(() => [0, STOPPED]);
  if (status === 200 || status === 204) return text ? JSON.parse(text) : null;
  const isRestarted = status === 403;
  const message = isRestarted ? "The viewer has been started again. Open its new link in this browser." : text;
  throw Object.assign(new Error(message), { isRefusal: REFUSALS.includes(status) });
}

// Each start has a new token. The first page that is opened with it passes it to the tabs of the earlier one,
// which go on without a reload: they may hold unsaved steps or an open outline.
export const restarts = new BroadcastChannel(identity);
restarts.addEventListener("message", ({ data }) => {
  token = data;
  history.replaceState(null, "", address(""));
  for (const link of document.links) link.search = address("");
});
restarts.postMessage(token);
