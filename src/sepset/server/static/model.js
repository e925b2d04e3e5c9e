// The model that the server describes, and what the state means for it.

import { ask } from "./questions.js";
import { readNumber } from "./scenario.js";
import { state } from "./state.js";
import { amount, digitsFor, folded, labelText, printable, titleOf, within } from "./text.js";

const RELATIONS = { is: "is", number: "is", not: "is anything but", do: "is set to" };
// A number is far from the data if it is beyond them by this share of their range.
const FAR = 0.1;

export const [model, priorReply] = await Promise.all([ask("model"), ask("marginals", {})]);
export const nodes = new Map(model.nodes?.map((node) => [node.name, node]));
export const targets = [...nodes.values()]
  .filter((node) => node.labels.length)
  .sort((a, b) => titleOf(a).localeCompare(titleOf(b), "en", { numeric: true }));
const chanceEdges = model.edges?.filter(([, child]) => nodes.get(child).kind === "chance");
const [causes, effects] = [0, 1].map((end) => new Set(chanceEdges?.map((edge) => edge[end])));

export const title = (name) => titleOf(nodes.get(name) ?? { name, title: "" });

// What a finding says, to follow the name of its variable.
export function words(name, { kind, values }) {
  const texts = values.map((value) =>
    kind === "number" ? printable(value) : labelText(nodes.get(name), value),
  );
  return ` ${RELATIONS[kind]} ${texts.join(" or ")}`;
}

// The nodes that have every word of a search. Those named exactly come first, and those with only a label last.
export function matching(search, among) {
  const wanted = folded(search)
    .split(/[\s_]+/)
    .filter(Boolean);
  if (!wanted.length) return among;
  const names = (node) => [node.name, node.title, titleOf(node)].map(folded);
  const has = (texts) => wanted.every((word) => texts.some((text) => text.includes(word)));
  const labels = (node) => node.labels.flatMap((label) => [label, labelText(node, label)]).map(folded);
  const rank = (node) => (names(node).includes(folded(search.trim())) ? 0 : has(names(node)) ? 1 : 2);
  return among.filter((node) => has([...names(node), ...labels(node)])).sort((a, b) => rank(a) - rank(b));
}

// The label never follows the findings. By default it is the rarer of two, or else the first.
export function target() {
  const node = nodes.get(state.address.get("target"));
  if (!node?.labels.length) return undefined;
  const { name, labels } = node;
  const isSecondRarer = labels.length === 2 && state.prior?.marginals[name][labels[1]] < 0.5;
  const chosen = state.address.get("label");
  return { name, label: labels.includes(chosen) ? chosen : labels[isSecondRarer ? 1 : 0] };
}

export const baseline = () => (state.address.get("since") === "last" ? state.previous : state.prior);

// By variable with no finding, the label whose probability moved most. The largest change comes first.
export function movers() {
  const [now, before] = [state.latest, baseline()];
  const found = [];
  for (const [name, table] of now && before ? Object.entries(now.marginals) : []) {
    if (now.findings.has(name) || nodes.get(name).kind === "decision") continue;
    let most = { name, change: 0 };
    for (const [label, probability] of Object.entries(table)) {
      const change = probability - before.marginals[name][label];
      // Of two labels that moved equally, the one that rose tells the story.
      if (Math.abs(change) + 1e-9 * Math.sign(change) > Math.abs(most.change))
        most = { name, label, change, probability };
    }
    if (Math.abs(most.change) >= 0.0005) found.push(most);
  }
  for (const [name, { mean }] of now && before ? Object.entries(now.means) : []) {
    const { mean: from, sd } = before.means[name];
    // A shift of two standard deviations counts as a whole move.
    const change = Math.max(-1, Math.min(1, (mean - from) / (2 * sd) || 0));
    const [old, current] = [from, mean].map((value) => within(value, sd || mean - from));
    if (!now.findings.has(name) && Math.abs(change) >= 0.005)
      found.push({ name, change, text: `${old} → ${current}` });
  }
  return found.sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
}

// Every column of a model's data was observed. In another directed model, inner variables are often hidden.
export const observable = () =>
  state.address.get("observe") ?? (model.has_counts || model.kind === "markov" ? "all" : "ends");

export function isObservable(name) {
  const among = observable();
  return among === "all" || !causes.has(name) || (among === "ends" && !effects.has(name));
}

// A decision's options, with each one's expected utility as text and as a share of the way from worst to best.
export function optionsOf(name, answer) {
  const values = answer?.options?.[name] ?? {};
  const numbers = Object.values(values);
  const [worst, best, digits] = [Math.min(...numbers), Math.max(...numbers), digitsFor(numbers)];
  return nodes
    .get(name)
    .labels.filter((label) => Object.hasOwn(values, label))
    .map((label) => ({
      label,
      text: amount(values[label], digits),
      share: best > worst ? 0.1 + (0.9 * (values[label] - worst)) / (best - worst) : 1,
      isBest: answer.best[name]?.includes(label) ?? false,
    }));
}

// A sentence if a variable's finding is a number that lies outside what the model has seen.
export function outsideRemark(name) {
  const { kind, values } = state.findings.get(name) ?? {};
  return kind === "number" ? remarkOn(nodes.get(name), readNumber(values[0]).number) : "";
}

export function remarkOn(node, number) {
  if (number === undefined || !node?.extent) return "";
  const [low, high] = node.extent;
  if (low <= number && number <= high) return "";
  const isFar = Math.max(low - number, number - high) > FAR * (high - low) || (low > 0 && number < low / 2);
  const seen = node.labels.length ? "the data, which run" : "what the model expects, which runs";
  return `${amount(number, 15)} is ${isFar ? "far " : ""}outside ${seen} from ${within(low, (high - low) / 100)} to ${within(high, (high - low) / 100)}.`;
}
