"use strict";
// Without this script the page shows every list, one after another.
const form = document.getElementById("filters");
const panels = [...document.querySelectorAll(".tabs a")].map((tab) => {
  const section = document.getElementById(tab.hash.slice(1));
  return { tab, section, rows: null, matches: section.querySelectorAll("li").length };
});
let chosen = null;

function show(panel) {
  chosen = panel;
  for (const other of panels) {
    other.section.hidden = other !== panel;
    other.tab.setAttribute("aria-current", other === panel);
  }
}

function firstWithMatches() {
  return panels.find((panel) => panel.matches) ?? panels[0];
}

function rowsOf(panel) {
  panel.rows ??= [...panel.section.querySelectorAll("li")].map((element) => ({
    element,
    text: [...element.children].slice(1).map((part) => part.textContent).join(" ").toLowerCase(),
    by: JSON.parse(element.dataset.by),
  }));
  return panel.rows;
}

function filter() {
  const words = form.text.value.toLowerCase().split(/\s+/);
  const [maintainer, verdict] = [form.maintainer.value, form.verdict.value];
  for (const panel of panels) {
    const blocksInUse = new Set();
    panel.matches = 0;
    for (const { element, text, by } of rowsOf(panel)) {
      const matches =
        words.every((word) => text.includes(word)) &&
        (!maintainer || by.includes(maintainer)) &&
        (!verdict || element.dataset.verdict === verdict);
      if (element.hidden === matches) element.hidden = !matches;
      if (matches) blocksInUse.add(element.parentNode);
      panel.matches += matches;
    }
    for (const block of panel.section.querySelectorAll("ul")) block.hidden = !blocksInUse.has(block);
    panel.tab.querySelector(".count").textContent = panel.matches;
    panel.tab.classList.toggle("empty", !panel.matches);
    panel.section.querySelector(".none").hidden = panel.matches > 0;
  }
  if (!chosen.matches) show(firstWithMatches());
}

function followAddress() {
  show(panels.find((panel) => panel.tab.hash === location.hash) ?? firstWithMatches());
}

for (const panel of panels) {
  panel.tab.addEventListener("click", (event) => {
    event.preventDefault(); // or the page would jump
    show(panel);
    try {
      history.replaceState(null, "", panel.tab.hash);
    } catch {
      // Hydra serves pages sandboxed, and there the address cannot change.
    }
  });
}
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", followAddress);
document.body.classList.add("tabbed");
form.hidden = false;
followAddress();
