// The questions that the state calls for. A newer one aborts an older, so no stale reply is shown.

import { model, nodes, target } from "./model.js";
import { ask } from "./questions.js";
import { requestOf } from "./scenario.js";
import { state, update } from "./state.js";

const controllers = new Map();

// The other questions wait for the bars, which matter most.
export function askAll() {
  const chosen = target();
  const request = requestOf(state.findings, nodes);
  keepAsking("marginals", request);
  const { isBusy: wait, isCurrent, reply } = state.questions.marginals;
  const body = (more) => (more && !(isCurrent && reply.error) ? { ...request, ...more } : undefined);
  const about = chosen && { target: chosen.name, label: chosen.label };
  keepAsking("impacts", body(about), { wait, subject: JSON.stringify(about) });
  keepAsking("information", body(chosen && { target: chosen.name }), { wait, subject: chosen?.name });
  keepAsking("decode", body({}), { wait });
  keepAsking("intervals", body(model.has_counts && {}), { wait });
}

// Bring a question into line with its request. With no `body` it is dropped; if it must `wait`, it is only
// marked as busy. A reply stays on show until the next arrives, unless that is about another `subject`.
function keepAsking(question, body, { subject = "", wait = false } = {}) {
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
      ...(isNewBars && {
        previous: latest === state.prior ? undefined : latest,
        latest: { ...reply, findings },
      }),
    });
  });
}
