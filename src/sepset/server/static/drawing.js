// Draw the whole page from the state. A part is made again only if what it shows has changed.

import { Card } from "./cards.js";
import {
  baseline,
  matching,
  model,
  movers,
  nodes,
  observable,
  outsideRemark,
  target,
  targets,
  title,
  words,
} from "./model.js";
import { arrange } from "./network.js";
import { offender } from "./scenario.js";
import { state } from "./state.js";
import * as summary from "./summary.js";
import { byId, counted, element, labelText, percent, sentence, titleOf } from "./text.js";

export const CARDS_PER_PAGE = 60;
// An answer gets a remark if this share of it comes from rows with no cases.
const NOTABLE = 0.05;
const MOST_NAMED = 3;

export const narrow = matchMedia("(max-width: 800px), (max-height: 500px)");
export const cards = new Map();
export const hasLayout = Boolean(model.nodes?.[0]?.position);

const drawnFrom = new Map();
function whenChanged(part, inputs, drawPart) {
  if (drawnFrom.get(part)?.every((input, at) => input === inputs[at])) return;
  drawnFrom.set(part, inputs);
  drawPart(part);
}

const fill = (part, inputs, make) => whenChanged(part, inputs, () => part.replaceChildren(...make()));

export function viewOf() {
  const wide = state.fitsLegibly ? ["network", "list"] : ["list", "network"];
  const views = (narrow.matches ? ["list", "summary", "network"] : wide).filter(
    (view) => hasLayout || view !== "network",
  );
  return views.includes(state.address.get("view")) ? state.address.get("view") : views[0];
}

export function draw(on) {
  const chosen = target();
  const { marginals, intervals } = state.questions;
  const fault = marginals.isCurrent && marginals.reply.error ? marginals.reply : undefined;
  const conflict = fault?.conflict ?? (fault?.variable === undefined ? [] : [fault.variable]);
  const ranges = intervals.isCurrent && !intervals.reply.error ? intervals.reply : undefined;
  whenChanged(byId("movers"), [state.latest, baseline()], () => drawMovers(movers()));
  drawCards(on, { conflict, target: chosen?.name, intervals: ranges });
  drawControls(chosen);
  drawFindings(conflict, marginals.isCurrent && !fault);
  drawRemarks(intervals.isBusy && !intervals.reply?.error ? intervals.reply : ranges, chosen);
  if (!marginals.isBusy) drawProblem(fault, on);
  drawSidePanel(chosen);
}

// The latest `movers`, by name.
let moves = new Map();
function drawMovers(found) {
  moves = new Map(found.map((move) => [move.name, move]));
  byId("movers").lastElementChild.replaceChildren(...summary.moved(found));
}

function drawCards(on, shared) {
  const view = viewOf();
  const cardOf = (node) => cards.get(node.name) ?? cards.set(node.name, new Card(node, on)).get(node.name);
  let shown;
  whenChanged(byId("cards"), [view, state.search, state.pages], (list) => {
    document.body.dataset.view = view;
    const found = new Set(matching(state.search, model.nodes));
    shown = (view === "network" ? model.nodes : [...found].slice(0, state.pages * CARDS_PER_PAGE)).map(
      cardOf,
    );
    // Moving a card would take the focus from it, and lose a click that is under way.
    if (
      shown.length !== list.children.length ||
      shown.some((card, at) => card.element !== list.children[at])
    ) {
      list.replaceChildren(...shown.map((card) => card.element));
    }
    for (const card of shown) card.element.classList.toggle("faint", !found.has(card.node));
    byId("stage").tabIndex = view === "network" ? 0 : -1;
    const [count, more] = byId("rest").children;
    more.hidden = found.size <= shown.length;
    byId("rest").hidden = found.size > 0 && more.hidden;
    count.textContent = found.size
      ? `${shown.length} of ${counted(found.size, "variable")}`
      : "Nothing matches.";
  });
  for (const [name, card] of cards)
    if (card.element.isConnected) card.draw({ ...shared, move: moves.get(name) });
  if (shown && view === "network") {
    byId("stage").scrollTo(0, 0);
    arrange(shown, model);
  }
  byId("stage").ariaBusy = state.questions.marginals.isBusy;
}

function drawControls(chosen) {
  for (const [id, value] of Object.entries({ views: viewOf(), actions: state.action })) {
    for (const button of byId(id).children) button.ariaPressed = button.value === value;
  }
  const values = {
    search: state.search,
    baseline: state.address.get("since") === "last" ? "last" : "prior",
    observable: observable(),
  };
  for (const [id, value] of Object.entries(values)) if (byId(id).value !== value) byId(id).value = value;
  const node = nodes.get(chosen?.name);
  const option = (value, text, isSelected) =>
    Object.assign(element("option", { value }, text), { selected: isSelected });
  whenChanged(byId("target-name"), [state.targetSearch, node], (menu) => {
    const listed = new Set([...matching(state.targetSearch, targets), ...(node ? [node] : [])]);
    const options = [...listed].map((each) => option(each.name, titleOf(each), each === node));
    menu.replaceChildren(menu.firstElementChild, ...options);
    if (!node) menu.selectedIndex = 0;
  });
  fill(byId("target-label"), [node, chosen?.label], () =>
    (node?.labels ?? []).map((label) => option(label, labelText(node, label), label === chosen.label)),
  );
  byId("target-label").hidden = byId("next").hidden = !node;
}

function drawFindings(conflict, isAnswered) {
  const section = byId("findings");
  const buttons = () => [...section.querySelectorAll("#clear, li button")];
  const focused = buttons().indexOf(document.activeElement);
  for (const list of [section.querySelector("ul"), byId("strip").firstElementChild]) {
    fill(list, [state.findings, conflict.join()], () => summary.chips(conflict));
  }
  byId("clear").hidden = !state.findings.size;
  // The keyboard keeps its place, though its button is gone.
  if (focused >= 0) {
    (state.findings.size ? (buttons()[focused] ?? buttons().at(-1)) : section).focus({ preventScroll: true });
  }
  section.querySelector(".note").textContent = summary.findingsNote(isAnswered ? state.latest : undefined);
  whenChanged(byId("advice"), [state.latest], (part) => {
    part.textContent = summary.advice(state.latest);
    byId("status").textContent = `Updated for ${counted(state.findings.size, "finding")}.`;
  });
}

function drawRemarks(intervals, chosen) {
  const outside = [...state.findings.keys()]
    .filter(outsideRemark)
    .map((name) => `${title(name)}: ${outsideRemark(name)}`);
  const drafts = [...state.drafts.keys()].map((name) => `What you typed for ${title(name)} is not used.`);
  const shares = Object.entries(intervals?.unsupported ?? {}).filter(([, share]) => share >= NOTABLE);
  shares.sort(([a, one], [b, other]) => (b === chosen?.name) - (a === chosen?.name) || other - one);
  const named = shares.slice(0, MOST_NAMED).map(([name, share]) => `${title(name)} (${percent(share)})`);
  if (shares.length > MOST_NAMED) named.push(`and ${shares.length - MOST_NAMED} more`);
  const guessed = named.length
    ? [`Part of these answers rests on situations that the data never had: ${named.join(", ")}.`]
    : [];
  const held = intervals?.held.length
    ? [
        `The ranges on the bars take the numbers for ${intervals.held.slice(0, MOST_NAMED).map(title).join(", ")} as exact.`,
      ]
    : [];
  const text = [...drafts, ...outside, ...guessed, ...held].join(" ");
  whenChanged(byId("remarks"), [text], (part) => part.replaceChildren(text));
  showMessage(byId("notice"), state.notice);
}

export function showMessage(box, text, remedy = "OK") {
  const [message, button] = box.children;
  box.hidden = !text;
  if (message.textContent !== text) message.textContent = text;
  Object.assign(button, { textContent: remedy, hidden: !remedy });
}

function drawProblem(fault, on) {
  document.body.classList.toggle("outdated", Boolean(fault));
  if (!fault) return showMessage(byId("problem"), "");
  const { findings, latest } = state;
  // Only an open decision is in a conflict without having a finding.
  const said = (name) =>
    title(name) + (findings.has(name) ? words(name, findings.get(name)) : " follows the best policy");
  const sides = (fault.conflict ?? []).map(said);
  const opening = sides.length > 1 ? "These cannot all be true" : "This cannot be true";
  const cause = sides.length ? `${opening}: ${sides.join("; ")}.` : sentence(fault.error);
  const shown = latest?.findings.size
    ? " The numbers are from the last good answer."
    : " The numbers are for no findings.";
  const name = offender(findings, fault);
  const remedy = fault.mayRetry ? "Try again" : name === undefined ? "" : "Undo";
  showMessage(byId("problem"), cause + (latest ? shown : ""), remedy);
  const button = byId("problem").lastElementChild;
  button.onclick = fault.mayRetry ? on.retry : () => on.undo(name);
  button.title = remedy === "Undo" ? `Take back: ${said(name)}` : "";
}

function drawSidePanel(chosen) {
  if (state.latest?.options)
    fill(byId("decisions").lastChild, [state.latest], () => summary.decisions(state.latest));
  const invitation = chosen
    ? []
    : [summary.note("See what each finding does to a variable, and what to observe next.")];
  const limits = [state.address.get("observe"), state.address.getAll("skip").join()];
  const parts = [
    [
      "impacts",
      byId("impacts"),
      (reply, findings) => summary.impacts(reply, findings, chosen.name),
      invitation,
    ],
    ["information", byId("information"), summary.information, []],
    ["decode", byId("explanation").lastChild, summary.explanation, []],
  ];
  for (const [question, part, make, otherwise] of parts) {
    const { reply, findings, isBusy } = state.questions[question];
    part.ariaBusy = isBusy;
    fill(part, [reply, !chosen, ...limits], () => {
      if (!reply) return otherwise;
      return reply.error ? [summary.note(sentence(reply.error))] : make(reply, findings);
    });
  }
  byId("legend").ariaBusy = state.questions.intervals.isBusy;
}
