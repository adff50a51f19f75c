// Without this script the front page shows the start of every list, one after another.
const form = document.getElementById("filters");
const lists = document.getElementById("packages");
const FIELDS = ["text", "maintainer", "verdict"];
const ROWS_AT_ONCE = 100;
const ROWS_OF_AN_ANSWER = 10; // The causes that match must stay near.
const GRAVITY = { broken: 5, "at-risk": 3, unknown: 1 };
const SYSTEM = /\.\w+-(?:linux|darwin)$/;
const panels = [...document.querySelectorAll(".tabs a")].map((tab) => ({
  tab,
  section: document.getElementById(tab.hash.slice(1)),
  count: Number(tab.querySelector(".count").textContent.replaceAll(",", "")),
}));
const all = panels.at(-1);
let chosen = null;
let isChosenByHand = false;
let rows = null;
let onceLoaded = null;
let handles = null;
let hasSystems = false;

// Spell a name so that python313Packages.scikit_learn and nixpkgs#python3Packages.scikit-learn are one.
function plain(text) {
  return text
    .toLowerCase()
    .replace(/^\S*#(?=\S)|^@/, "")
    .replace(/^(?:legacy)?packages\.[\w-]+\.|^pkgs\./, "")
    .replace(/\bpython\d*(?:packages|\.pkgs)\b/g, "pythonpackages")
    .replace(/^python[\d.]+t?-(?=[a-z])/, "")
    .replace(/[_.]/g, "-");
}

// The release of Python that a name tells, as "313", or else null.
function pythonOf(name) {
  return /\bpython(\d)\.?(\d+)(?:t?-|packages|\.pkgs)/i.exec(name)?.slice(1).join("") ?? null;
}

function receive(data) {
  rows = data.rows.map(([html, attribute, derivation, verdict, by, causes, isUnevaluated]) => {
    const names = `${plain(attribute)} ${plain(derivation)}`;
    const text = `${names} ${html.replace(/<[^>]*>/g, " ").toLowerCase().replace(/[_.]/g, "-")}`;
    const gravity = Math.max(GRAVITY[verdict] ?? 0, causes.length && 2, isUnevaluated && 4);
    const python = pythonOf(attribute) ?? pythonOf(derivation);
    const last = plain(attribute.replace(SYSTEM, "").replace(/^[^.]*\./, ""));
    return { html, name: plain(attribute.replace(SYSTEM, "")), last, names, text, verdict, by, causes, gravity, python, set: attribute.split(".")[0] };
  });
  // A package that does not evaluate has no derivation to tell its Python, but its neighbours do.
  const pythons = new Map(rows.filter((row) => row.python).map((row) => [row.set, row.python]));
  for (const row of rows) row.python ??= pythons.get(row.set);
  handles = new Set([...form.maintainer.options].map((option) => plain(option.value)));
  hasSystems = data.rows.some((row) => SYSTEM.test(row[1]));
  for (const panel of panels) panel.rows = panel.matches = data.tabs[panel.section.id].map((number) => rows[number]);
  onceLoaded?.();
}

// A large set's rows come from a file of their own, when they are first wanted.
function withRows(action) {
  if (rows) return action();
  if (!onceLoaded) {
    const script = Object.assign(document.createElement("script"), { src: "packages.js" });
    script.addEventListener("error", () => {
      form.after(Object.assign(document.createElement("p"), { className: "alert", textContent: "Search needs packages.js, which did not load." }));
    });
    document.head.append(script);
  }
  onceLoaded = action;
}

function filters() {
  const typed = form.text.value.split(/\s+/).filter(Boolean);
  // Hydra's names of jobs end in a system.
  const words = typed.map((word) => plain(hasSystems ? word : word.replace(SYSTEM, "")));
  const python = typed.map(pythonOf).find(Boolean);
  const [maintainer, verdict] = [form.maintainer.value, form.verdict.value];
  const told = [words.length && `“${form.text.value.trim()}”`, maintainer && `the maintainer ${maintainer}`, verdict && `the verdict ${verdict}`];
  // A whole handle means that person, and nobody whose handle only starts with it.
  const has = (word, names, text, by) => (handles.has(word) ? by.map(plain).includes(word) || names.includes(word) : text.includes(word));
  const fits = (names, text, by) => words.every((word) => has(word, names, text, by)) && (!maintainer || by.includes(maintainer));
  return { words, python, verdict, fits, told: told.filter(Boolean).join(" and ") };
}

// 0 for the very name, 1 for a maintainer's handle, 2 for part of a name, and 3 for any other match.
function rank(row, words) {
  if (words.some((word) => row.name === word || row.last === word)) return 0;
  if (words.length === 1 && row.by.some((handle) => plain(handle) === words[0])) return 1;
  return words.every((word) => row.names.includes(word)) ? 2 : 3;
}

function filter() {
  const { words, python, verdict, fits, told } = filters();
  for (const row of rows) {
    const isOfItsPython = !python || !row.python || row.python === python;
    row.isMatch = isOfItsPython && fits(row.names, row.text, row.by) && (!verdict || row.verdict === verdict);
    row.rank = row.isMatch ? rank(row, words) : null;
  }
  for (const panel of panels) {
    panel.matches = panel.rows.filter((row) => row.isMatch);
    if (told) panel.matches.sort((a, b) => a.rank - b.rank || b.gravity - a.gravity);
    panel.count = panel.matches.length;
    panel.tab.querySelector(".count").textContent = panel.count.toLocaleString("en-US");
    panel.tab.classList.toggle("empty", !panel.count);
    const none = panel.section.querySelector(".none");
    none.hidden = panel.count > 0;
    none.textContent = told ? `No package ${panel === all ? "" : "here "}matches ${told}.${otherPython(python)}` : "None.";
    draw(panel, told ? ROWS_OF_AN_ANSWER : ROWS_AT_ONCE);
  }
  filterCauses();
  (told ? form : document.getElementById("lists")).after(lists);
  document.body.classList.toggle("searching", Boolean(told));
}

function otherPython(python) {
  if (!python || rows.some((row) => row.python === python)) return "";
  return ` This run has no packages for Python ${python[0]}.${python.slice(1)}.`;
}

function filterCauses() {
  const { verdict, fits, told } = filters();
  const involved = new Set(all.matches.flatMap((row) => row.causes));
  for (const section of document.querySelectorAll(".ranked")) {
    const cards = [...section.querySelectorAll("[data-cause]")];
    for (const { dataset, style } of cards) {
      const by = JSON.parse(dataset.by);
      const isItsOwn = !verdict && fits(plain(dataset.words), [dataset.words, ...by].map(plain).join(" "), by);
      style.display = isItsOwn || involved.has(dataset.cause) ? "" : "none";
    }
    section.hidden = cards.every((card) => card.style.display);
    section.querySelector(".more")?.toggleAttribute("open", Boolean(told));
  }
}

function draw(panel, most) {
  // The site wrote this markup, and escaped all text in it.
  panel.section.querySelector(".rows").innerHTML = panel.matches.slice(0, most).map((row) => row.html).join("");
  panel.section.querySelector(".rest").hidden = panel.matches.length <= most;
}

function show(panel) {
  chosen = panel;
  for (const other of panels) {
    other.section.hidden = other !== panel;
    other.tab.setAttribute("aria-current", other === panel);
  }
}

function firstWithRows() {
  return panels.find((panel) => panel.count) ?? all;
}

function setAddress(state, address) {
  try {
    history.replaceState(state, "", address);
  } catch {
    // Hydra serves pages sandboxed, and there the address cannot change.
  }
}

function writeAddress() {
  const query = new URLSearchParams(FIELDS.map((field) => [field, form[field].value]).filter((pair) => pair[1])).toString();
  setAddress(null, chosen.tab.hash + (query && `?${query}`));
}

function followAddress(isBack = false) {
  const [tab, query] = location.hash.split("?");
  const given = new URLSearchParams(query);
  const named = panels.find((panel) => panel.tab.hash === tab);
  for (const field of FIELDS) form[field].value = given.get(field) ?? "";
  // A handle that the menu lacks is searched for, so that the whole list is not taken for theirs.
  if (given.get("maintainer") && !form.maintainer.value) form.text.value = `${form.text.value} ${given.get("maintainer")}`.trim();
  isChosenByHand = Boolean(named);
  const place = isBack && history.state?.place;
  const arrive = () => {
    if (rows && (query || document.body.matches(".searching"))) filter();
    show(named ?? (query && all.count ? all : firstWithRows()));
    if (place) returnTo(place);
    else if (named || query) (query ? form : lists).scrollIntoView();
  };
  if (query || place?.shown > rowsShownIn(named ?? firstWithRows())) withRows(arrive);
  else arrive();
}

function rowsShownIn(panel) {
  return panel.section.querySelectorAll("li").length;
}

// The browser cannot restore a place among rows that this script has drawn.
function rememberPlace() {
  const open = [...document.querySelectorAll("details")].map((each) => each.open);
  setAddress({ place: { shown: rowsShownIn(chosen), open, top: scrollY } }, location.hash || null);
}

function returnTo({ shown, open, top }) {
  if (rows) draw(chosen, shown);
  document.querySelectorAll("details").forEach((each, number) => (each.open = open[number]));
  scrollTo(0, top);
}

function search() {
  filter();
  const best = (panel) => panel.matches[0]?.rank ?? Infinity;
  if (!isChosenByHand || best(chosen) > best(all)) show(all.count ? all : firstWithRows());
  if (!filters().told && !isChosenByHand) show(firstWithRows());
  writeAddress();
}

for (const panel of panels) {
  panel.tab.addEventListener("click", (event) => {
    event.preventDefault(); // Otherwise the page would jump.
    isChosenByHand = true;
    show(panel);
    writeAddress();
  });
  panel.section.querySelector(".rest a").addEventListener("click", (event) => {
    event.preventDefault();
    withRows(() => draw(panel, 2 * rowsShownIn(panel) + ROWS_AT_ONCE));
  });
}
for (const link of document.querySelectorAll(".lead a[href^='#'], #reasons a[href^='#']")) {
  link.addEventListener("click", (event) => {
    if (link.hash !== location.hash) return; // Then the address changes, and is followed.
    event.preventDefault();
    followAddress();
  });
}
form.addEventListener("focusin", () => onceLoaded ?? withRows(() => {}));
form.addEventListener("input", () => withRows(search));
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", () => followAddress());
addEventListener("click", (event) => event.target.closest("a[href]:not([href^='#'])") && rememberPlace());
const inPage = document.getElementById("data");
if (inPage) receive(JSON.parse(inPage.textContent));
document.body.classList.add("tabbed");
form.hidden = false;
followAddress(true);
