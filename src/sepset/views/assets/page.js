"use strict";

const { lives, marks } = JSON.parse(document.getElementById("data").textContent);
const sections = [...document.querySelectorAll("section")];
const figures = [...document.querySelectorAll("figure")];
const [previous, menu, next] = ["previous", "scenes", "next"].map((id) => document.getElementById(id));
// Pixels for each point of a picture. Below the least its text is hard to read, so it scrolls instead.
const LEAST_SCALE = 0.66;
const MOST_SCALE = 1.2;

function show(wanted) {
  const scene = Math.max(0, Math.min(sections.length - 1, wanted));
  sections.forEach((section, at) => (section.hidden = at !== scene));
  menu.selectedIndex = document.querySelector("progress").value = scene;
  previous.disabled = scene === 0;
  next.disabled = scene === sections.length - 1;
  mark(scene);
  figures.forEach(arrange);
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
  const scale = figure.querySelector("input").checked ? fit : Math.max(fit, LEAST_SCALE);
  picture.style.width = `${width * scale}px`;
  picture.style.height = `${height * scale}px`;
  figure.querySelector("label").hidden = fit >= LEAST_SCALE;

  const target = (picture.querySelector(".current") ?? picture).getBoundingClientRect();
  const view = frame.getBoundingClientRect();
  frame.scrollBy(
    target.x + target.width / 2 - (view.x + view.width / 2),
    target.y + target.height / 2 - (view.y + view.height / 2),
  );
}

previous.addEventListener("click", () => show(menu.selectedIndex - 1));
next.addEventListener("click", () => show(menu.selectedIndex + 1));
menu.addEventListener("change", () => show(menu.selectedIndex));
document.addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (move && !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    show(menu.selectedIndex + move);
  }
});
for (const figure of figures) {
  figure.querySelector("input").addEventListener("change", () => arrange(figure));
  new ResizeObserver(() => arrange(figure)).observe(figure.querySelector(".frame"), { box: "border-box" });
}
show(0);
