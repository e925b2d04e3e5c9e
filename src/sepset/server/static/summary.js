// The parts of the side panel. Each function turns a reply into elements.

import { baseline, isObservable, model, nodes, optionsOf, title, words } from "./model.js";
import { state } from "./state.js";
import { amount, chance, counted, digitsFor, element, labelText, percent, points } from "./text.js";

const MOST_TESTS = 6;
const MOST_MOVERS = 6;
const MOST_EXPLAINED = 10;
const ROUNDING = 1e-12;

export const note = (text) => element("p", { class: "note" }, text);

// The page acts on a click on any button that has `data-act`.
const button = (act, name, attributes, ...children) =>
  element("button", { "data-act": act, "data-name": name, ...attributes }, ...children);

const link = (name, ...after) =>
  element("span", { class: "label" }, button("reveal", name, { class: "link" }, title(name)), ...after);

const said = (name, label) => `${title(name)} is ${labelText(nodes.get(name), label)}`;

function meter(name, value, share, tone = "") {
  const fill = element("span", { class: "fill" });
  fill.style.width = `${100 * share}%`;
  const bar = element("span", { class: "bar" }, fill);
  return element("li", { class: `meter ${tone}` }, name, element("span", { class: "value" }, value), bar);
}

export function chips(conflict) {
  return [...state.findings].map(([name, finding]) => {
    const clear = button("clear", name, { class: "clear", "aria-label": `Clear ${title(name)}` }, "×");
    const tone = conflict.includes(name) ? "conflict" : finding.kind;
    return element("li", { class: tone }, link(name, words(name, finding)), clear);
  });
}

export function findingsNote(answer) {
  if (!state.findings.size)
    return "None yet. Click a label to say that it is so, and click it again to take that back.";
  const seen = Object.keys(answer?.evidence ?? {});
  // Any one number has no chance at all, and a decision is not seen but taken.
  const hasChance =
    seen.length && seen.every((name) => answer.findings.get(name)?.kind !== "number") && !answer.options;
  return hasChance && answer.log_evidence !== null
    ? `Chance of seeing this: ${chance(Math.exp(answer.log_evidence))}`
    : "";
}

// What the next decision still waits for, in words.
function awaited(name, { evidence, not_yet_known, findings }) {
  const isKnown = (from) =>
    findings.get(from)?.kind === "do" ||
    (typeof evidence[from] === "string" && !not_yet_known.includes(from));
  const unseen = model.edges.filter(([from, to]) => to === name && !isKnown(from));
  return unseen.map(([from]) => title(from)).join(", ") || "what happens first";
}

export function advice(answer) {
  const name = answer?.next_decision ?? null;
  if (name === null) return "";
  const best = answer.best[name].map((label) => labelText(nodes.get(name), label));
  if (best.length) return `Best action: ${title(name)} = ${best.join(" or ")}`;
  return `The best choice of ${title(name)} depends on ${awaited(name, answer)}.`;
}

export function decisions(answer) {
  const { expected_utility, options, next_decision, not_yet_known, best } = answer;
  const digits = digitsFor(Object.values(options).flatMap(Object.values));
  const parts = [
    element("p", { class: "advice" }, advice(answer)),
    element(
      "p",
      { class: "figure" },
      element("strong", {}, amount(expected_utility, digits)),
      " expected utility",
    ),
  ];
  if (not_yet_known.length) {
    const names = not_yet_known.map(title).join(", ");
    parts.push(
      note(
        `These utilities leave out ${names}, which cannot be known yet. Click the option taken for ${title(next_decision)} first.`,
      ),
    );
  }
  for (const name of Object.keys(options)) {
    let stage = `if chosen without knowing ${awaited(name, answer)}`;
    if (!Object.hasOwn(best, name)) stage = "taken";
    else if (best[name].length) stage = name === next_decision ? "to decide now" : "to decide later";
    const rows = optionsOf(name, answer).map(({ label, text, share, isBest }) => {
      const option = labelText(nodes.get(name), label);
      const heading = element("span", { class: "label" }, option, isBest ? element("em", {}, "best") : "");
      return meter(heading, text, share, isBest ? "best" : "");
    });
    parts.push(element("h3", {}, `${title(name)}: ${stage}`), element("ul", {}, ...rows));
  }
  return parts;
}

export function moved(movers) {
  if (!movers.length)
    return [note(baseline() || !state.prior ? "Nothing has moved." : "There has been no click yet.")];
  const rows = movers.slice(0, MOST_MOVERS).map(({ name, label, change, probability, text }) => {
    if (text) return meter(link(name, ", on average"), text, Math.abs(change));
    const heading = link(name, ` is ${labelText(nodes.get(name), label)}`);
    return meter(heading, `${percent(probability - change)} → ${percent(probability)}`, Math.abs(change));
  });
  return [element("ul", {}, ...rows)];
}

function effect(from, to) {
  if (Math.abs(to - from) < ROUNDING) return "changes nothing";
  const verb = to > from ? "raises" : "lowers";
  return points(to - from)
    ? `${verb} it from ${percent(from)} to ${percent(to)}`
    : `${verb} it very slightly`;
}

export function impacts({ label, probability, baseline, impacts, interventions }, findings, name) {
  const figure = element(
    "p",
    { class: "figure" },
    element("strong", {}, percent(probability)),
    ` chance that ${said(name, label)}`,
  );
  const all = [...impacts, ...interventions];
  const size = ({ without, alone }) =>
    Math.max(Math.abs(probability - (without ?? probability)), Math.abs((alone ?? baseline) - baseline));
  const rows = all
    .toSorted((a, b) => size(b) - size(a))
    .map(({ variable, without, alone }) => {
      const withOthers = without === null ? "the others need it" : `it ${effect(without, probability)}`;
      const lines = [
        alone === null ? "" : `On its own, it ${effect(baseline, alone)}.`,
        all.length > 1 || alone === null ? `Added to the other findings, ${withOthers}.` : "",
      ];
      return element(
        "li",
        { class: "effect" },
        link(variable, words(variable, findings.get(variable))),
        note(lines.filter(Boolean).join("\n")),
      );
    });
  return rows.length
    ? [figure, element("h3", {}, "What each finding does to that chance"), element("ul", {}, ...rows)]
    : [figure];
}

export function information({ information, entropy }) {
  const skipped = state.address.getAll("skip");
  const informative = information.filter(
    ({ variable, nats }) => nats > ROUNDING && !skipped.includes(variable),
  );
  const useful = informative.filter(({ variable }) => isObservable(variable));
  const hidden = informative[0] === useful[0] ? undefined : informative[0].variable;
  const rows = useful.slice(0, MOST_TESTS).map(({ variable, nats }) => {
    const attributes = { class: "link skip", "aria-label": `${title(variable)} cannot be observed` };
    return meter(
      link(variable, button("skip", variable, attributes, "leave out")),
      percent(nats / entropy),
      nats / entropy,
    );
  });
  return [
    note(
      rows.length
        ? "The share of the doubt about the target that each would remove, on average."
        : "None of these would tell you more.",
    ),
    element("ul", {}, ...rows),
    hidden === undefined ? "" : note(`If it can be observed, ${title(hidden)} would tell you most.`),
    skipped.length
      ? button("unskip", "", { class: "link more" }, `Bring back ${counted(skipped.length, "variable")}`)
      : "",
  ];
}

// Variables that the findings have switched come first, since they are what does the explaining.
export function explanation({ assignment, probability }, findings) {
  const isOpen = ({ name, labels }) => labels.length && (findings.get(name)?.kind ?? "not") === "not";
  const open = model.nodes.filter(isOpen).map(({ name }) => name);
  const isUnusual = (name) => {
    const table = state.prior?.marginals[name];
    return Boolean(table) && table[assignment[name]] < Math.max(...Object.values(table)) - 1e-9;
  };
  const { true: unusual = [], false: usual = [] } = Object.groupBy(open, isUnusual);
  const names = [...unusual, ...usual];
  const row = (name) => {
    const label = element(
      isUnusual(name) ? "mark" : "span",
      {},
      labelText(nodes.get(name), assignment[name]),
    );
    return element("li", { class: "meter" }, link(name), label);
  };
  const list = (some) => element("ul", {}, ...some.map(row));
  const odds = probability === null ? "" : ` Its chance is ${chance(probability)}.`;
  const marks = unusual.length ? " Marked labels are not the usual ones." : "";
  const parts = [
    note(`The single likeliest combination.${odds}${marks}`),
    list(names.slice(0, MOST_EXPLAINED)),
  ];
  if (names.length > MOST_EXPLAINED) {
    const more = element(
      "details",
      {},
      element("summary", {}, counted(names.length - MOST_EXPLAINED, "more variable")),
    );
    more.addEventListener("toggle", () => more.append(list(names.slice(MOST_EXPLAINED))), { once: true });
    parts.push(more);
  }
  return parts;
}
