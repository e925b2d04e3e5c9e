// The what-if page: what each control does to the state.

import { askAll } from "./asking.js";
import { CARDS_PER_PAGE, cards, draw, hasLayout, narrow, showMessage, viewOf } from "./drawing.js";
import { matching, model, nodes, priorReply, remarkOn, targets } from "./model.js";
import { arrange, bringIntoView } from "./network.js";
import { afterClick, findingsOf, labelFor, readNumber, withFinding } from "./scenario.js";
import { onUpdate, state, update } from "./state.js";
import { byId, counted, printable, sentence, titleOf } from "./text.js";

// A model with more nodes than the first opens as a list, and one with more than the second has still bars.
const [MOST_FOR_NETWORK, MOST_ANIMATED] = [100, 20];
const LONGEST_PLAIN_MENU = 30;
const KINDS = { bayesian: "Bayesian network", markov: "Markov network", decision: "Decision network" };

if (model.error) {
  showMessage(byId("problem"), sentence(model.error), "Try again");
  byId("problem").lastElementChild.onclick = () => location.reload();
  await new Promise(() => {});
}

function change(entries) {
  const changed = new URLSearchParams(state.address);
  for (const [key, value] of Object.entries(entries)) {
    changed.delete(key);
    for (const each of [value ?? []].flat()) changed.append(key, each);
  }
  go(changed);
}

function setDraft(name, draft) {
  if (!draft && !state.drafts.has(name)) return;
  const drafts = new Map(state.drafts);
  if (draft) drafts.set(name, draft);
  else drafts.delete(name);
  update({ drafts });
}

function replaceFindings(findings) {
  const cleared = [...state.findings.keys()].reduce((each, name) => withFinding(each, name), state.address);
  update({ drafts: new Map() });
  go(findings.reduce((each, [name, kind, values]) => withFinding(each, name, kind, values), cleared));
}

function setFinding(node, address) {
  const after = findingsOf(address).get(node.name);
  if (after?.kind === "not" && after.values.length >= node.labels.length) {
    return update({ notice: `One label of ${titleOf(node)} has to remain.` });
  }
  // A search that has done its job would go on dimming the rest of the network.
  if (state.search && viewOf() === "network") update({ search: "" });
  setDraft(node.name);
  go(address);
}

const on = {
  click: (node, label) => setFinding(node, afterClick(state.address, node.name, label, state.action)),
  number(node, text) {
    const { action, address } = state;
    const { kind, values } = state.findings.get(node.name) ?? {};
    if (!text) return kind === "number" ? on.clear(node.name) : setDraft(node.name);
    const { number, fault } = readNumber(text);
    if (fault) return setDraft(node.name, { text, fault });
    if (action === "is") return setFinding(node, withFinding(address, node.name, "number", [text]));
    const label = labelFor(node, number);
    if (label === undefined) {
      const reason = node.labels.length
        ? "It is in none of these ranges."
        : "A measurement can only be observed.";
      return setDraft(node.name, { text, fault: reason });
    }
    const labels = new Set([...(action === "not" && kind === "not" ? values : []), label]);
    setFinding(node, withFinding(address, node.name, action, labels));
    update({ notice: remarkOn(node, number) });
  },
  target: ({ name }) => change({ target: name === state.address.get("target") ? null : name, label: null }),
  clear(name) {
    setDraft(name);
    go(withFinding(state.address, name));
  },
  // The variable goes back to what it was in the last good answer.
  undo(name) {
    const before = state.latest?.findings.get(name);
    const isOther = JSON.stringify(before) !== JSON.stringify(state.findings.get(name));
    setDraft(name);
    go(withFinding(state.address, name, before?.kind, isOther ? before?.values : []));
  },
  retry: () => update({ questions: {} }),
  skip: (name) => change({ skip: [...state.address.getAll("skip"), name] }),
  unskip: () => change({ skip: null }),
  reveal(name) {
    if (!nodes.has(name)) return;
    if (viewOf() === "summary") change({ view: null });
    update({ search: "" });
    if (viewOf() === "network") bringIntoView(name);
    else if (!cards.get(name)?.element.isConnected) update({ search: nodes.get(name).title || name });
    const card = cards.get(name)?.element;
    card?.querySelector(".row, input")?.focus();
    card?.animate({ boxShadow: ["0 0 0 10px #74aef0", "0 0 0 0 transparent"] }, 900);
  },
};

function savedFinding([name, saved]) {
  const { labels } = nodes.get(name);
  if (Array.isArray(saved)) return [name, "not", labels.filter((label) => !saved.includes(label))];
  return [name, labels.includes(saved) ? "is" : "number", [saved]];
}

document.title = `${printable(model.title)}: what if`;
byId("title").textContent = byId("title").title = printable(model.title);
const variables = model.nodes.filter((node) => node.kind !== "utility");
byId("size").textContent = `${KINDS[model.kind]}, ${counted(variables.length, "variable")}`;
document.body.dataset.size =
  nodes.size > MOST_FOR_NETWORK ? "large" : nodes.size > MOST_ANIMATED ? "medium" : "small";
byId("about").hidden = !model.comment;
byId("about").lastChild.textContent = model.comment;
byId("decisions").hidden = model.kind !== "decision";
byId("legend").hidden = !model.has_counts;
byId("views").querySelector("[value=network]").hidden = !hasLayout;
byId("actions").querySelector("[value=do]").hidden = byId("observable").parentNode.hidden =
  model.kind === "markov";
byId("saved").hidden = !Object.keys(model.saved_evidence).length;
byId("target-search").hidden = targets.length <= LONGEST_PLAIN_MENU;

addEventListener("click", ({ target }) => {
  const { act, name } = target.closest("[data-act]")?.dataset ?? {};
  if (act) on[act](name);
});
byId("views").onclick = ({ target }) => target.value && change({ view: target.value });
byId("actions").onclick = ({ target }) => target.value && update({ action: target.value });
byId("baseline").onchange = ({ target }) => change({ since: target.value === "last" ? "last" : null });
byId("observable").onchange = ({ target }) => change({ observe: target.value });
byId("notice").lastElementChild.onclick = () => update({ notice: "" });
byId("clear").onclick = () => replaceFindings([]);
byId("saved").onclick = () => replaceFindings(Object.entries(model.saved_evidence).map(savedFinding));
byId("target-search").oninput = ({ target }) => update({ targetSearch: target.value });
byId("target-name").onchange = ({ target }) =>
  change({ target: target.selectedIndex ? target.value : null, label: null });
byId("target-label").onchange = ({ target }) => change({ label: target.value });
byId("rest").lastChild.onclick = () => {
  update({ pages: state.pages + 1 });
  byId("cards").children[(state.pages - 1) * CARDS_PER_PAGE].querySelector("button, input")?.focus();
};
byId("search").oninput = ({ target }) => {
  update({ search: target.value, pages: 1 });
  if (viewOf() === "summary") change({ view: null });
  byId("stage").scrollTo(0, 0);
  const [best] = matching(state.search, model.nodes);
  if (viewOf() === "network" && best && state.search.trim()) bringIntoView(best.name);
};
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  cards.get(matching(state.search, model.nodes)[0]?.name)?.element.querySelector(".row, input")?.focus();
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  byId("search").select();
});
narrow.onchange = () => update({});

const root = document.documentElement;
let storage;
try {
  storage = localStorage;
} catch {} // A browser that blocks site data forgets the theme.
root.dataset.theme = storage?.getItem("theme") ?? "";
byId("theme").onclick = () => {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  storage?.setItem("theme", root.dataset.theme);
};

const prior = priorReply.error ? undefined : { ...priorReply, findings: new Map() };
update({ prior, latest: prior, search: byId("search").value, fitsLegibly: nodes.size <= MOST_FOR_NETWORK });
// A press that leaves a number box enters its number. Drawing that at once could move what is being clicked.
addEventListener("pointerdown", ({ target }) => {
  if (document.activeElement.matches(".card input") && target !== document.activeElement)
    update({ isPressing: true });
});
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => state.isPressing && setTimeout(update, 0, { isPressing: false }));
}
onUpdate(() => {
  if (state.isPressing) return;
  askAll();
  draw(on);
});
const go = followAddress((address) => update({ address, notice: "" }));
// Only the laid-out network shows whether it can be read.
queueMicrotask(() => {
  const fitsLegibly = viewOf() === "network" && arrange([...cards.values()], model);
  const notice = history.state?.wasRestarted
    ? "The server was started again, so this page has reloaded its model."
    : "";
  history.replaceState(null, "");
  update({ fitsLegibly, notice });
});
