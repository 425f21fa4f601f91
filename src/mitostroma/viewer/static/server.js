// Talking to the server about this page's result.

const token = new URLSearchParams(location.search).get("token");
const STOPPED = "The viewer is not running. Start “mitostroma view” again, and open the link that it prints.";

export const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

/** Return the reply, or null if there is nothing new. An error's message is meant for the user. */
export async function ask(path, { query, method, body } = {}) {
  const options = { method, body: JSON.stringify(body), priority: "high" };
  const response = await fetch(address(path, query), options).catch(() => {
    throw new Error(STOPPED);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}
