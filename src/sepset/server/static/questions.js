// One request to the server.

const token = new URLSearchParams(location.search).get("token");
let instance;

// The server's document, or one with an `error`.
export async function ask(question, body, signal) {
  // Impossible evidence is an ordinary answer here, and a browser would log its status as an error.
  const headers = { "Content-Type": "application/json", Prefer: "status=200" };
  if (token) headers.Authorization = `Bearer ${token}`;
  try {
    const method = body ? "POST" : "GET";
    const response = await fetch(`api/${question}`, { method, headers, signal, body: JSON.stringify(body) });
    const own = response.headers.get("Sepset-Instance");
    instance ??= own;
    if (own && own !== instance) return reload();
    if (response.status === 401) {
      return {
        error: "this link is no longer valid. Open the address that sepset serve printed last",
        mayRetry: true,
      };
    }
    return { ...(await response.json()), mayRetry: !response.ok };
  } catch {
    return { error: "the server does not answer. Is sepset serve still running?", mayRetry: true };
  }
}

// A server that was started again may have another model, whose numbers must not meet the old ones.
function reload() {
  history.replaceState({ wasRestarted: true }, "");
  location.reload();
  return new Promise(() => {});
}
