// The side panel: findings, decisions, the target, and the likeliest explanation.

import { amount, byId, chance, counted, element, percent, points, printable, titleOf } from "./text.js";

const [MOST_TESTS, MOST_EXPLAINED] = [6, 10];
const ROUNDING = 1e-12;
const RELATIONS = { is: "is", number: "is", not: "is not", do: "is set to" };

export const note = (text) => element("p", { class: "note" }, text);

function meter(name, value, share, tone = "") {
  const fill = element("span", { class: "fill" });
  fill.style.width = `${100 * share}%`;
  const bar = element("span", { class: "bar" }, fill);
  return element("li", { class: `meter ${tone}` }, name, element("span", { class: "value" }, value), bar);
}

export class Summary {
  // `on` has what to call: reveal(name) and clear(name).
  constructor(nodes, on) {
    Object.assign(this, { nodes, on });
  }

  title(name) {
    return titleOf(this.nodes.get(name) ?? { name, title: "" });
  }

  link(name, ...after) {
    const button = element("button", { class: "link" }, this.title(name));
    button.onclick = () => this.nodes.has(name) && this.on.reveal(name);
    return element("span", { class: "label" }, button, ...after);
  }

  words({ kind, values }) {
    return ` ${RELATIONS[kind]} ${values.map(printable).join(" or ")}`;
  }

  findings({ findings, conflict, answer, isCurrent }) {
    const items = [...findings].map(([name, finding]) => {
      const clear = element("button", { class: "clear", "aria-label": `Clear ${this.title(name)}` }, "×");
      clear.onclick = () => this.on.clear(name);
      const tone = conflict.includes(name) ? "conflict" : finding.kind;
      return element("li", { class: tone }, this.link(name, this.words(finding)), clear);
    });
    const buttons = () => [...byId("findings").querySelectorAll("#clear, li button")];
    const focused = buttons().indexOf(document.activeElement);
    byId("findings").querySelector("ul").replaceChildren(...items);
    byId("clear").hidden = !items.length;
    // The keyboard keeps its place, though its button is gone.
    if (focused >= 0) (items.length ? buttons()[focused] ?? buttons().at(-1) : byId("findings")).focus({ preventScroll: true });
    const isObserved = isCurrent && !answer.options && Object.keys(answer.evidence).length && answer.log_evidence !== null;
    byId("findings").querySelector(".note").textContent = !items.length
      ? "None yet. Click a label to say that it is so, and click it again to take that back."
      : isObserved ? `Chance of seeing this: ${chance(Math.exp(answer.log_evidence))}` : "";
  }

  decisions({ expected_utility, options, next_decision, not_yet_known, evidence }, findings, edges) {
    const parts = [element("p", { class: "figure" }, element("strong", {}, amount(expected_utility)), " expected utility")];
    if (not_yet_known.length) {
      const names = not_yet_known.map((name) => this.title(name)).join(", ");
      parts.push(note(`These utilities leave out ${names}, which cannot be known yet. Click the option taken for ${this.title(next_decision)} first.`));
    }
    const isKnown = (name) => findings.get(name)?.kind === "do" || (typeof evidence[name] === "string" && !not_yet_known.includes(name));
    for (const [name, values] of Object.entries(options)) {
      const labels = this.nodes.get(name).labels.filter((label) => Object.hasOwn(values, label));
      const best = Math.max(...Object.values(values));
      const largest = Math.max(...Object.values(values).map(Math.abs)) || 1;
      const isTaken = Object.hasOwn(evidence, name) && labels.length === 1;
      const unseen = edges.filter(([from, to]) => to === name && !isKnown(from)).map(([from]) => this.title(from));
      const isDue = name === next_decision && !unseen.length;
      const stage = isTaken ? "taken" : isDue ? "to decide now" : `if chosen without knowing ${unseen.join(", ") || "more"}`;
      const rows = labels.map((label) => {
        const isBest = isDue && values[label] === best;
        const text = element("span", { class: "label" }, printable(label), isBest ? element("em", {}, "best") : "");
        return meter(text, amount(values[label]), Math.abs(values[label]) / largest, values[label] < 0 ? "down" : isBest ? "up" : "");
      });
      parts.push(element("h3", {}, `${this.title(name)}: ${stage}`), element("ul", {}, ...rows));
    }
    return parts;
  }

  impacts({ label, probability, impacts }, findings) {
    const figure = element("p", { class: "figure" }, element("strong", {}, percent(probability)), ` ${printable(label)}`);
    if (!impacts.length) return [figure];
    const size = ({ without }) => Math.abs(probability - (without ?? probability));
    const largest = Math.max(0.0005, ...impacts.map(size));
    const rows = impacts.toSorted((a, b) => size(b) - size(a)).map(({ variable, without }) => {
      const change = probability - without;
      const name = this.link(variable, this.words(findings.get(variable)));
      if (without === null) return meter(name, "the others need it", 0, "push");
      const text = points(change) || (Math.abs(change) < ROUNDING ? "no effect" : `${change > 0 ? "+" : "−"}<0.1`);
      const row = meter(name, text, Math.abs(change) / largest / 2, `push ${Math.abs(change) < ROUNDING ? "" : change > 0 ? "up" : "down"}`);
      row.title = `Without this finding: ${percent(without)}`;
      return row;
    });
    return [figure, element("h3", {}, "What pushes it, in percentage points"), element("ul", {}, ...rows)];
  }

  information({ information }) {
    const useful = information.filter(({ nats }) => nats > ROUNDING).slice(0, MOST_TESTS);
    const rows = useful.map(({ variable, nats }) => {
      return meter(this.link(variable), `${nats < 0.001 ? "<0.001" : nats.toFixed(3)} nats`, nats / useful[0].nats);
    });
    const body = rows.length ? element("ul", {}, ...rows) : note("No other observation would tell you more.");
    return [element("h3", {}, "What to observe next"), body];
  }

  // Variables that the findings have switched come first, since they are what does the explaining.
  explanation({ assignment, probability }, findings, prior) {
    const open = [...this.nodes.keys()].filter((name) => Object.hasOwn(assignment, name) && (findings.get(name)?.kind ?? "not") === "not");
    const isUnusual = (name) => prior && prior.marginals[name][assignment[name]] < Math.max(...Object.values(prior.marginals[name])) - 1e-9;
    const { true: unusual = [], false: usual = [] } = Object.groupBy(open, (name) => Boolean(isUnusual(name)));
    const names = [...unusual, ...usual];
    const list = (some) => element("ul", {}, ...some.map((name) => element(
      "li", { class: "meter" }, this.link(name), element(isUnusual(name) ? "mark" : "span", {}, printable(assignment[name])),
    )));
    const odds = probability === null ? "" : ` Its chance is ${chance(probability)}.`;
    const parts = [note(`The single likeliest combination.${odds}${unusual.length ? " Marked labels are not the usual ones." : ""}`)];
    parts.push(list(names.slice(0, MOST_EXPLAINED)));
    if (names.length > MOST_EXPLAINED) {
      const more = element("details", {}, element("summary", {}, counted(names.length - MOST_EXPLAINED, "more variable")));
      more.addEventListener("toggle", () => more.append(list(names.slice(MOST_EXPLAINED))), { once: true });
      parts.push(more);
    }
    return parts;
  }
}
