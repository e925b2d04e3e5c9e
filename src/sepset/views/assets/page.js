const { lives, marks } = JSON.parse(document.getElementById("data").textContent);
const sections = [...document.querySelectorAll("section")];
const figures = [...document.querySelectorAll("figure")];
const [previous, menu, next] = ["previous", "scenes", "next"].map((id) => document.getElementById(id));
// Pixels for each point of a picture. Below the least its text is hard to read, so it scrolls instead.
const LEAST_SCALE = 0.75;
const MOST_SCALE = 1.2;
const [LEAST_WHOLE_SCALE, PHONE_GRAPH_HEIGHT] = [0.55, 210];
const narrow = matchMedia("(max-width: 800px)");
// A scene's name in the address, such as forward-3, holds its true step, whichever steps are shown.
const names = sections.map(({ dataset: { phase, step } }) =>
  step < 0 ? phase : `${phase}-${Number(step) + 1}`,
);
let current = 0;

function go(wanted) {
  const scene = Math.max(0, Math.min(sections.length - 1, wanted));
  if (scene !== current) setAddress(new URLSearchParams(scene ? { step: names[scene] } : {}));
}

function show(state) {
  const scene = Math.max(0, names.indexOf(state.get("step")));
  current = scene;
  unpack(sections[scene]);
  for (const [at, section] of sections.entries()) section.hidden = at !== scene;
  menu.selectedIndex = document.querySelector("progress").value = scene;
  previous.disabled = scene === 0;
  next.disabled = scene === sections.length - 1;
  mark(scene);
  figures.forEach(arrange);
  for (const rows of sections[scene].querySelectorAll(".rows")) if (scrollsSideways(rows)) rows.tabIndex = 0;
  scrollTo(0, 0);
}

// A scene's tables stay inert until it is shown, since a large model has hundreds of thousands of cells.
function unpack(section) {
  const template = section.querySelector("template");
  template?.replaceWith(template.content);
}

function scrollsSideways(element) {
  return element.matches(".rows, .frame") && element.scrollWidth > element.clientWidth;
}

// Once the forward steps are over, both pictures are whole.
function mark(scene) {
  const { phase, step } = sections[scene].dataset;
  const isUnderWay = phase === "start" || phase === "forward";
  for (const [id, [first, last]] of Object.entries(lives)) {
    const element = document.getElementById(id);
    const age = !isUnderWay ? "" : Number(step) < first ? "unborn" : Number(step) > last ? "gone" : "";
    element.setAttribute("class", [element.classList[0], age, marks[scene][id] ?? ""].join(" "));
  }
}

function arrange(figure) {
  const frame = figure.querySelector(".frame");
  const picture = frame.querySelector("svg");
  const { width, height } = picture.viewBox.baseVal;
  const fit = Math.min((frame.offsetWidth - 2) / width, (frame.offsetHeight - 2) / height, MOST_SCALE);
  // On a phone, a whole picture would be too small to read.
  const mayFit = fit < LEAST_SCALE && !narrow.matches;
  let scale = mayFit && figure.querySelector("input").checked ? fit : Math.max(fit, LEAST_SCALE);
  // A small graph is worth seeing whole even so, and its frame grows to hold it.
  const across = Math.min((frame.offsetWidth - 2) / width, PHONE_GRAPH_HEIGHT / height, MOST_SCALE);
  const isWhole = narrow.matches && figure.id === "graph" && across >= LEAST_WHOLE_SCALE;
  if (isWhole) scale = across;
  figure.classList.toggle("whole", isWhole);
  picture.style.width = `${width * scale}px`;
  picture.style.height = `${height * scale}px`;
  figure.querySelector("label").hidden = !mayFit;

  const last = [...picture.querySelectorAll(".node[id^=c], .node[id^=v]")].at(-1);
  const target = (picture.querySelector(".current") ?? last ?? picture).getBoundingClientRect();
  frame.style.minHeight = last ? `${target.height + 24}px` : "";
  const isCut = frame.scrollWidth > frame.clientWidth + 1 || frame.scrollHeight > frame.clientHeight + 1;
  figure.querySelector("em").hidden = !isCut || !picture.querySelector(".node:not(.unborn)");
  const view = frame.getBoundingClientRect();
  // What is drawn is not pushed out of view to show the room that later steps will fill.
  const drawn = [...picture.querySelectorAll(".node:not(.unborn)")].map(
    (node) => node.getBoundingClientRect().right,
  );
  frame.scrollBy(
    Math.min(
      target.x + target.width / 2 - (view.x + view.width / 2),
      Math.max(target.right, ...drawn) + 24 - view.right,
    ),
    target.y + target.height / 2 - (view.y + view.height / 2),
  );
}

previous.addEventListener("click", () => go(current - 1));
next.addEventListener("click", () => go(current + 1));
menu.addEventListener("change", () => go(menu.selectedIndex));
document.addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (
    move &&
    !scrollsSideways(event.target) &&
    !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey)
  ) {
    event.preventDefault();
    go(current + move);
  }
});
for (const figure of figures) {
  figure.querySelector("input").addEventListener("change", () => arrange(figure));
  new ResizeObserver(() => arrange(figure)).observe(figure.querySelector(".frame"), { box: "border-box" });
}
// A notebook's frame has no address for a link to change.
document.addEventListener("click", (event) => {
  const link = event.target.closest("section a");
  if (!link) return;
  event.preventDefault();
  setAddress(new URLSearchParams(link.hash.slice(1)));
});
addEventListener("beforeprint", () => sections.forEach(unpack));
matchMedia("print").addEventListener("change", () => sections.forEach(unpack));
history.scrollRestoration = "manual";
const setAddress = followAddress(show);
