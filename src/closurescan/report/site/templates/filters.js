// Without this script the front page shows every list, one after another.
const form = document.getElementById("filters");
const FIELDS = ["text", "maintainer", "verdict"];
const panels = [...document.querySelectorAll(".tabs a")].map((tab) => {
  const section = document.getElementById(tab.hash.slice(1));
  return { tab, section, rows: null, moved: [], matches: section.querySelectorAll("li").length };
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
  return panels.find((panel) => panel.matches) ?? panels.at(-1);
}

function rowsOf(panel) {
  panel.rows ??= [...panel.section.querySelectorAll("li")].map((element) => ({
    element,
    block: element.parentNode,
    name: element.children[1].textContent.toLowerCase(),
    text: [element.dataset.name, ...[...element.children].slice(1).map((part) => part.textContent)].join(" ").toLowerCase(),
    by: JSON.parse(element.dataset.by),
  }));
  return panel.rows;
}

// 0 for the very name, 1 for part of a name, and 2 for a match anywhere else in the row.
function rank(row, words) {
  if (words.some((word) => row.name === word || row.name.endsWith(`.${word}`))) return 0;
  return words.every((word) => `${row.name} ${row.element.dataset.name}`.toLowerCase().includes(word)) ? 1 : 2;
}

function putNamesFirst(panel, matching, words) {
  const disturbed = new Set(panel.moved.map((row) => row.block));
  for (const row of rowsOf(panel)) if (disturbed.has(row.block)) row.block.append(row.element);
  const ranked = words.length ? matching.map((row) => ({ row, rank: rank(row, words) })) : [];
  const named = ranked.filter((each) => each.rank < 2).sort((a, b) => a.rank - b.rank);
  panel.best = named[0]?.rank ?? 2;
  panel.moved = named.slice(0, 100).map((each) => each.row);
  panel.section.querySelector(".named").append(...panel.moved.map((row) => row.element));
}

function filter() {
  // A derivation's name may come with any Python's prefix, as in python3.9-numpy.
  const words = form.text.value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => word.replace(/^python[\d.]+-(?=[a-z])/, ""));
  const [maintainer, verdict] = [form.maintainer.value, form.verdict.value];
  const active = [words.length && `“${form.text.value.trim()}”`, maintainer && `the maintainer ${maintainer}`, verdict && `the verdict ${verdict}`].filter(Boolean);
  for (const panel of panels) {
    const matching = rowsOf(panel).filter(({ element, text, by }) => {
      const matches =
        words.every((word) => text.includes(word)) &&
        (!maintainer || by.includes(maintainer)) &&
        (!verdict || element.dataset.verdict === verdict);
      if (element.hidden === matches) element.hidden = !matches;
      return matches;
    });
    putNamesFirst(panel, matching, words);
    const blocksInUse = new Set(matching.map((row) => row.element.parentNode));
    for (const block of panel.section.querySelectorAll("ul")) block.hidden = !blocksInUse.has(block);
    panel.matches = matching.length;
    panel.tab.querySelector(".count").textContent = panel.matches;
    panel.tab.classList.toggle("empty", !panel.matches);
    const none = panel.section.querySelector(".none");
    none.hidden = panel.matches > 0;
    none.textContent = active.length ? `No package ${panel === panels.at(-1) ? "" : "here "}matches ${active.join(" and ")}.` : "None.";
  }
}

function writeAddress() {
  const query = new URLSearchParams(FIELDS.map((field) => [field, form[field].value]).filter((pair) => pair[1])).toString();
  try {
    history.replaceState(null, "", chosen.tab.hash + (query && `?${query}`));
  } catch {
    // Hydra serves pages sandboxed, and there the address cannot change.
  }
}

function followAddress() {
  const [tab, query] = location.hash.split("?");
  const given = new URLSearchParams(query);
  for (const field of FIELDS) form[field].value = given.get(field) ?? "";
  if (query || panels.some((panel) => panel.rows)) filter();
  show(panels.find((panel) => panel.tab.hash === tab) ?? firstWithMatches());
}

function search() {
  filter();
  const best = Math.min(...panels.map((panel) => panel.best));
  if (!chosen.matches || chosen.best > best) {
    show(panels.find((panel) => panel.matches && panel.best === best) ?? firstWithMatches());
  }
  writeAddress();
}

if (form) {
  for (const panel of panels) {
    panel.tab.addEventListener("click", (event) => {
      event.preventDefault(); // Otherwise the page would jump.
      show(panel);
      writeAddress();
    });
  }
  form.addEventListener("input", search);
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", followAddress);
  document.body.classList.add("tabbed");
  form.hidden = false;
  followAddress();
}
