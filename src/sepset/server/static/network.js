// The cards at their places in the network, with edges, pan and zoom.

import { byId } from "./text.js";

const [GAP_X, GAP_Y, MARGIN, ARROW] = [26, 38, 24, 9];
const [LEAST_SCALE, LEGIBLE_SCALE, MOST_FITTED, MOST_SCALE] = [0.02, 0.8, 1.15, 2.5];
// Nodes nearer than this in height are side by side in the file's drawing.
const SAME_ROW = 24;
const [MOST_ROUTED, FAR_SCALE] = [150, 0.6];
const LEAST_LEGIBLE = 0.72;
const BENDS = [0, ...[40, 80, 130, 180, 240, 300, 380, 460].flatMap((offset) => [offset, -offset])];
const [stage, canvas] = [byId("stage"), byId("canvas")];
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

let boxes = new Map();
let size = { width: 1, height: 1 };
let camera = { x: 0, y: 0, scale: 1 };
let isFitted = true;
const isShown = () => document.body.dataset.view === "network";

// Lay the cards out, once. Says whether the whole network can be read on this screen.
export function arrange(cards, model) {
  if (!boxes.size) place(cards, model);
  if (isFitted) fit();
  return camera.scale >= LEAST_LEGIBLE;
}

function place(cards, model) {
  const measured = cards.map(({ node, element }) => {
    const [x, y] = node.position;
    return { name: node.name, element, x, y, width: element.offsetWidth, height: element.offsetHeight };
  });
  spread(measured);
  for (const { element, left, top, height } of measured) {
    element.style.cssText = `--left: ${left}px; --top: ${top}px; --height: ${height}px`;
  }
  boxes = new Map(measured.map((box) => [box.name, box]));
  size = {
    width: Math.max(...measured.map((box) => box.left + box.width)),
    height: Math.max(...measured.map((box) => box.top + box.height)),
  };
  drawEdges(model);
}

// Cards are larger than an editor's nodes. The drawing is stretched until neighbours in a row are clear of
// each other, and then each row moves down until it is clear of those above.
function spread(all) {
  const sorted = all.toSorted((a, b) => a.y - b.y || a.x - b.x);
  const pitch = Math.max(...all.map((box) => box.width)) + GAP_X;
  let nearest = pitch;
  for (const [at, box] of sorted.entries()) {
    for (let next = at + 1; sorted[next]?.y - box.y < SAME_ROW; next++) {
      nearest = Math.min(nearest, Math.abs(sorted[next].x - box.x));
    }
  }
  const stretch = clamp(pitch / nearest, 1.5, 3);
  const leftmost = Math.min(...all.map((box) => box.x));
  for (const box of all) box.left = Math.round((box.x - leftmost) * stretch);
  const placed = [];
  const floor = (box) =>
    placed.reduce(
      (lowest, other) =>
        Math.abs(other.left - box.left) < pitch - GAP_X / 2
          ? Math.max(lowest, other.top + other.height + GAP_Y)
          : lowest,
      0,
    );
  let [top, y] = [0, sorted[0].y];
  for (const [rowY, row] of Map.groupBy(sorted, (box) => box.y)) {
    [top, y] = [Math.max(top + rowY - y, ...row.map(floor)), rowY];
    for (const box of row) {
      box.top = Math.max(top, floor(box));
      placed.push(box);
    }
  }
}

function drawEdges({ edges, kind }) {
  const [lines, arrows] = [[], []];
  for (const [tail, head] of edges.map((edge) => edge.map((name) => boxes.get(name)))) {
    const [from, bend, to] = route(tail, head);
    lines.push(`M${from}Q${bend} ${to}`);
    const angle = Math.atan2(bend[1] - to[1], bend[0] - to[0]);
    const barb = (turn) => [to[0] + ARROW * Math.cos(angle + turn), to[1] + ARROW * Math.sin(angle + turn)];
    if (kind !== "markov") arrows.push(`M${to}L${barb(0.42)}L${barb(-0.42)}Z`);
  }
  byId("lines").setAttribute("d", lines.join(""));
  byId("arrows").setAttribute("d", arrows.join(""));
}

const centre = (box) => [box.left + box.width / 2, box.top + box.height / 2];

// An edge that passes behind a card seems to come from it, so it takes the least bend that meets the fewest.
function route(tail, head) {
  // The middle of the two centres might lie inside a tall card.
  const [[x, y], [farX, farY]] = [border(tail, centre(head)), border(head, centre(tail))];
  const length = Math.hypot(farX - x, farY - y);
  const others =
    boxes.size > MOST_ROUTED ? [] : [...boxes.values()].filter((box) => box !== tail && box !== head);
  let best = { met: Infinity };
  for (const offset of BENDS) {
    const bend = [
      (x + farX) / 2 + (offset * (y - farY)) / length,
      (y + farY) / 2 + (offset * (farX - x)) / length,
    ];
    const curve = [border(tail, bend), bend, border(head, bend)];
    const samples = others.length ? Array.from({ length: 40 }, (_, at) => along(curve, (at + 0.5) / 40)) : [];
    const met = others.filter((box) => samples.some((point) => isNear(box, point))).length;
    if (met < best.met) best = { met, curve };
    if (!met) break;
  }
  return best.curve;
}

const along = ([from, bend, to], t) =>
  [0, 1].map((axis) => (1 - t) ** 2 * from[axis] + 2 * t * (1 - t) * bend[axis] + t * t * to[axis]);
const isNear = (box, [x, y]) =>
  x > box.left - 4 && x < box.left + box.width + 4 && y > box.top - 4 && y < box.top + box.height + 4;

// Where the line from a box's centre to a point leaves the box.
function border(box, [farX, farY]) {
  const [x, y] = centre(box);
  const share = Math.min((box.width / 2 + 2) / Math.abs(farX - x), (box.height / 2 + 2) / Math.abs(farY - y));
  return [x + share * (farX - x), y + share * (farY - y)];
}

function look(x, y, scale) {
  camera = { x, y, scale };
  isFitted = false;
  canvas.classList.toggle("far", scale < FAR_SCALE);
  canvas.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  canvas.style.setProperty("--pixel", scale < FAR_SCALE ? `${1 / scale}px` : "1px");
}

function centreOn([x, y], scale) {
  look(stage.clientWidth / 2 - x * scale, stage.clientHeight / 2 - y * scale, scale);
}

function fit() {
  const scales = [
    (stage.clientWidth - 2 * MARGIN) / size.width,
    (stage.clientHeight - 2 * MARGIN) / size.height,
  ];
  centreOn([size.width / 2, size.height / 2], clamp(Math.min(...scales), LEAST_SCALE, MOST_FITTED));
  isFitted = true;
}

function zoom(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
  const ratio = clamp(camera.scale * factor, LEAST_SCALE, MOST_SCALE) / camera.scale;
  look(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, camera.scale * ratio);
}

const pan = (right, down) => look(camera.x + right, camera.y + down, camera.scale);

export function bringIntoView(name) {
  centreOn(centre(boxes.get(name)), Math.max(camera.scale, LEGIBLE_SCALE));
}

function zoomAt(factor, { clientX, clientY }) {
  const frame = stage.getBoundingClientRect();
  zoom(factor, clientX - frame.x, clientY - frame.y);
}

stage.addEventListener("click", ({ target }) => {
  if (target.closest(".gist")) bringIntoView(target.closest(".card").dataset.name);
});

const ZOOMS = { in: () => zoom(1.3), out: () => zoom(1 / 1.3), fit };
byId("zoom").onclick = (event) => ZOOMS[event.target.value]?.();
new ResizeObserver(() => isShown() && isFitted && fit()).observe(stage);

stage.addEventListener(
  "wheel",
  (event) => {
    const rows = event.target.closest(".rows");
    if (!isShown() || (rows && rows.scrollHeight > rows.clientHeight)) return;
    event.preventDefault();
    zoomAt(
      Math.exp(-clamp(event.deltaY * (event.ctrlKey || event.deltaMode ? 5 : 1), -120, 120) / 500),
      event,
    );
  },
  { passive: false },
);

// One pointer drags, and two pinch. A press that hardly moves is still a click.
const pointers = new Map();
const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
stage.addEventListener("pointerdown", (event) => {
  if (isShown() && !event.button && !event.target.closest("input, #zoom"))
    pointers.set(event.pointerId, event);
});
stage.addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last || (!stage.hasPointerCapture(event.pointerId) && distance(last, event) < 5)) return;
  stage.setPointerCapture(event.pointerId);
  const other = [...pointers.values()].find((each) => each !== last);
  if (other) zoomAt(distance(event, other) / Math.max(1, distance(last, other)), other);
  else pan(event.clientX - last.clientX, event.clientY - last.clientY);
  pointers.set(event.pointerId, event);
});
for (const type of ["pointerup", "pointercancel"])
  addEventListener(type, (event) => pointers.delete(event.pointerId));

stage.addEventListener("keydown", (event) => {
  if (!isShown() || event.defaultPrevented || event.target.matches("input")) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
  if (step && event.target === stage) pan(...step);
  else ({ "+": ZOOMS.in, "=": ZOOMS.in, "-": ZOOMS.out, 0: fit })[event.key]?.();
});
stage.addEventListener("focusin", ({ target }) => {
  const card = target.closest(".card");
  if (!isShown() || !card || !target.matches(":focus-visible")) return;
  const [inner, frame] = [card, stage].map((each) => each.getBoundingClientRect());
  const isInside =
    inner.left >= frame.left &&
    inner.right <= frame.right &&
    inner.top >= frame.top &&
    inner.bottom <= frame.bottom;
  if (!isInside || camera.scale < LEGIBLE_SCALE / 2) bringIntoView(card.dataset.name);
});
