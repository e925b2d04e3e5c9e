// Questions for the server. Each kind has one in hand, and a newer one aborts it, so no stale reply is shown.

import { state, update } from "./state.js";

const token = new URLSearchParams(location.search).get("token");
const controllers = new Map();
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

// Bring a question into line with its request. With no `body` it is dropped; if it must `wait`, it is only
// marked as busy. A reply stays on show until the next arrives, unless that is about another `subject`.
export function keepAsking(question, body, { subject = "", wait = false } = {}) {
  const key = JSON.stringify([body, subject, wait]);
  const before = state.questions[question];
  if (before?.key === key) return;
  controllers.get(question)?.abort();
  const kept = before?.subject === subject ? before : {};
  state.questions[question] = { ...kept, key, subject, isBusy: Boolean(body), isCurrent: false };
  if (!body || wait) return;
  const { signal } = controllers.set(question, new AbortController()).get(question);
  const { findings, latest } = state;
  ask(question, body, signal).then((reply) => {
    if (signal.aborted) return;
    const answered = { key, subject, isBusy: false, isCurrent: true, reply, findings };
    const isNewBars = question === "marginals" && !reply.error;
    update({
      questions: { ...state.questions, [question]: answered },
      ...(isNewBars && { previous: latest, latest: { ...reply, findings } }),
    });
  });
}
