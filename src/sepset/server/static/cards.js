// A card for each node, with a bar for each label.

import { baseline, optionsOf, outsideRemark, words } from "./model.js";
import { state } from "./state.js";
import { amount, chance, element, labelText, percent, points, printable, titleOf, within } from "./text.js";

const STATES = { is: "observed", number: "observed", not: "ruled out", do: "set" };
// A card stands out if a probability moved this far.
const BIG_MOVE = 0.1;

export class Card {
  // `on` has what to call: click(node, label), number(node, text) and target(node).
  constructor(node, on) {
    this.node = node;
    const title = titleOf(node);
    const tip = [node.title && printable(node.name), node.comment].filter(Boolean).join("\n");
    const head = element("div", { class: "head" }, element("h3", { title: tip }, title));
    // From afar, this takes the place of the bars.
    this.gist = element("div", { class: "gist", "aria-hidden": true, "data-title": title });
    this.figure = element("p", { class: "figure" });
    this.remark = element("p", { class: "remark" });
    this.element = element("div", { class: `card ${node.kind}`, role: "group", "aria-label": title }, head);
    this.element.dataset.name = node.name;
    if (node.kind !== "chance") head.append(element("small", {}, node.kind));
    this.rows = node.labels.map((label) => new Row(node, label, on));
    if (this.rows.length) {
      this.aim = element("button", {
        class: "aim",
        title: "Make it the target",
        "aria-label": `Target ${title}`,
      });
      this.aim.onclick = () => on.target(node);
      head.append(this.aim);
      this.element.append(rowsOf(this.rows));
    }
    if (node.kind !== "chance" || !this.rows.length) this.element.append(this.figure);
    if (node.takes_numbers) {
      this.input = element("input", {
        type: "text",
        placeholder: "Type a number",
        "aria-label": `Value of ${title}`,
      });
      this.input.onchange = () => {
        this.typed = this.input.value.trim();
        on.number(node, this.typed);
      };
      // Enter must also apply another action to a number that is there already.
      this.input.onkeydown = ({ key }) => {
        if (key === "Enter") this.input.onchange();
      };
      this.element.append(this.input);
    }
    this.element.append(this.remark, this.gist);
  }

  draw({ conflict, target, move, intervals }) {
    const { name, kind: role } = this.node;
    const { latest } = state;
    const finding = state.findings.get(name);
    const { kind = "", values = [] } = finding ?? {};
    setData(this.element, "finding", kind);
    this.element.classList.toggle("conflict", conflict.includes(name));
    this.element.classList.toggle("target", name === target);
    this.element.classList.toggle("moved", Math.abs(move?.change ?? 0) >= BIG_MOVE);
    if (this.aim) this.aim.ariaPressed = name === target;
    const moved = move ? (move.text ?? `${labelText(this.node, move.label)} ${points(move.change)}`) : "";
    setData(this.gist, "news", finding ? words(name, finding) : moved);
    setText(this.figure, this.caption(latest));
    this.drawNumber(kind === "number" ? values[0] : "");

    const marked = kind === "number" ? [latest?.evidence[name]] : values;
    const options = role === "decision" && !finding ? optionsOf(name, latest) : [];
    for (const row of this.rows) {
      const [now, before, low, high] = [
        latest?.marginals,
        baseline()?.marginals,
        intervals?.low,
        intervals?.high,
      ].map((tables) => tables?.[name][row.label]);
      const option = options.find(({ label }) => label === row.label);
      row.draw({
        mark: marked.includes(row.label) ? kind : "",
        now,
        before: role === "decision" ? now : (before ?? now),
        low,
        high,
        option,
      });
    }
  }

  caption(latest) {
    const { name, kind } = this.node;
    if (kind === "decision") return state.findings.has(name) ? "taken" : "expected utility of each option";
    if (!latest || this.rows.length) return "";
    if (kind === "utility") return `${amount(latest.expected_utilities[name], 10)} expected`;
    const { mean, sd } = latest.means[name];
    return sd
      ? `about ${within(mean, sd)}, give or take ${amount(sd, 2)}`
      : `measured as ${amount(mean, 15)}`;
  }

  // Text that cannot be used stays in the box, with the reason beside it.
  drawNumber(used) {
    if (!this.input) return;
    const draft = state.drafts.get(this.node.name);
    const text = draft?.text ?? used;
    if (text !== this.typed) this.input.value = this.typed = text;
    this.input.ariaInvalid = Boolean(draft);
    const standing = used ? ` The answer still uses ${printable(used)}.` : "";
    setText(this.remark, draft ? `Not used. ${draft.fault}${standing}` : outsideRemark(this.node.name));
  }
}

function rowsOf(rows) {
  const list = element("div", { class: "rows" }, ...rows.map((row) => row.button));
  list.onkeydown = (event) => {
    const next = { ArrowDown: event.target.nextSibling, ArrowUp: event.target.previousSibling }[event.key];
    next?.focus();
    if (next) event.preventDefault();
  };
  return list;
}

class Row {
  constructor(node, label, on) {
    Object.assign(this, { label, text: labelText(node, label) });
    for (const part of ["value", "change", "fill", "tick", "range"])
      this[part] = element("span", { class: part });
    this.tick.hidden = this.range.hidden = true;
    const bar = element("span", { class: "bar" }, this.fill, this.range, this.tick);
    const name = element("span", { class: "label" }, this.text);
    this.button = element("button", { class: "row" }, name, this.change, this.value, bar);
    this.button.onclick = () => on.click(node, label);
  }

  draw(numbers) {
    const { mark, now, before, low, high, option } = numbers;
    const key = `${mark} ${now} ${before} ${low} ${high} ${JSON.stringify(option)}`;
    if (key === this.key) return; // Most of a large model does not move.
    this.key = key;
    const { button, value, change, fill, tick, range } = this;
    button.dataset.mark = mark;
    button.ariaPressed = mark !== "";
    if (now === undefined) return;
    const moved = option ? "" : points(now - before);
    const likely = high > low ? `likely between ${percent(low)} and ${percent(high)}` : "";
    setText(value, option?.text ?? percent(now));
    setText(change, option?.isBest ? "best" : moved);
    change.className = `change ${option ? "best" : now > before ? "up" : "down"}`;
    button.dataset.probability = now;
    button.title = option
      ? `Expected utility ${option.text}`
      : [now ? chance(now) : "0%", likely].filter(Boolean).join(", ");
    const said = [
      this.text,
      value.textContent,
      option?.isBest && "best",
      moved && `${moved} points`,
      likely,
      STATES[mark],
    ];
    button.ariaLabel = said.filter(Boolean).join(", ");
    fill.style.width = `${(100 * (option?.share ?? now)).toFixed(1)}%`;
    tick.style.left = `${(100 * before).toFixed(1)}%`;
    tick.hidden = moved === "";
    range.hidden = !likely;
    if (likely) range.style.inset = `-2px ${100 * (1 - high)}% -2px ${100 * low}%`;
  }
}

// Writing the same text again would still have it laid out again.
function setText(part, text) {
  if (part.textContent !== text) part.textContent = text;
}

function setData(part, key, text) {
  if (part.dataset[key] !== text) part.dataset[key] = text;
}
