// All that the page knows is in `state`. After each `update`, `askAll` brings its `questions` into line
// with the rest, and `draw` draws the page from it.

import { findingsOf } from "./scenario.js";

export const state = {
  // What a link keeps: the findings, the target, the view and the other choices.
  address: new URLSearchParams(),
  findings: new Map(),
  // What a click on a label does: "is", "not" or "do".
  action: "is",
  search: "",
  targetSearch: "",
  // How many pages of cards the list shows.
  pages: 1,
  // Whether the whole network can be read on this screen, and so is the first view.
  fitsLegibly: false,
  // By variable, a number that was typed but cannot be used: its text, and the reason.
  drafts: new Map(),
  // A passing message, which never hides a problem with the findings.
  notice: "",
  // Whether a press is under way, during which the page must hold still.
  isPressing: false,
  // By question: the `key` of what was asked, whether it `isBusy`, and the `reply`, with the `findings` it is for.
  questions: {},
  // Good replies for the bars: with no findings, the latest, and the one before that.
  prior: undefined,
  latest: undefined,
  previous: undefined,
};

let react = () => {};

export function onUpdate(reaction) {
  react = reaction;
}

export function update(changes) {
  Object.assign(state, changes);
  if (changes.address) state.findings = findingsOf(changes.address);
  react();
}
