// Lays out the data that html.cc wrote. A job's text only ever becomes text nodes.

const STATES = ["work", "spin", "runqueue", "blocked"];
const MEANINGS = "Work is on a CPU, doing something; spin is on a CPU, only waiting; runqueue is ready to run, " +
  "with no CPU; blocked is asleep.";
const VIEWS = { threads: "Active threads", path: "Critical path", regions: "Workers under their regions" };
const data = JSON.parse(document.getElementById("data").textContent);
const page = document.querySelector("main");
const painters = [];
let colours = {};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function colour(name) {
  return colours[name] ??= getComputedStyle(page).getPropertyValue(`--${name}`);
}

function tinted(tag, tint, className = "") {
  const made = element(tag, { className });
  if (/^[a-z]+$/.test(tint)) {
    made.classList.add(tint);
    made.style.backgroundColor = `var(--${tint})`;
  }
  return made;
}

function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 0.0995) return `${(seconds * 1e3).toFixed(seconds < 0.00995 ? 1 : 0)} ms`;
  return `${seconds.toFixed(seconds < 9.995 ? 2 : 1)} s`;
}

function percent(part, whole) { return `${whole > 0 ? Math.round(100 * part / whole) : 0}%`; }
function sum(numbers) { return numbers.reduce((a, b) => a + b, 0); }
function clip(text, room) { return text.length <= room ? text : `${text.slice(0, room - 1)}\u2026`; }

function penFor(canvas, height) {
  canvas.style.height = `${height}px`;
  const sharpness = Math.min(devicePixelRatio, 30000 / height);
  canvas.width = canvas.clientWidth * sharpness;
  canvas.height = height * sharpness;
  const pen = canvas.getContext("2d");
  pen.scale(sharpness, sharpness);
  pen.font = '12px ui-monospace, "DejaVu Sans Mono", monospace';
  pen.textBaseline = "middle";
  return pen;
}

function explain(target, describe) {
  const tip = document.getElementById("tip");
  target.onmouseleave = () => { tip.hidden = true; };
  target.onmousemove = (event) => {
    tip.textContent = describe(event);
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  };
}

// What is between backticks is code.
function sentence(text) {
  return element("p", {}, ...text.split(/`([^`]*)`/).map((part, i) => i % 2 ? element("samp", {}, part) : part));
}

function addVerdict() {
  document.title = data.title;
  page.append(element("h1", {}, clip(data.title, 240)),
    element("div", { className: "facts" }, ...data.facts.map((fact) => element("span", {}, fact))));
  if (data.verdict.length > 0) {
    page.append(element("div", { className: `card plain ${data.mood ?? "same"}` },
      ...data.verdict.map((text) => element("p", {}, text.trim()))));
  }
  for (const { id, verdict, evidence, env, change } of data.findings) {
    const card = element("div", { className: "card" }, element("span", { className: "faint" }, id),
      element("b", {}, verdict), sentence(evidence));
    const copy = element("button", { className: "copy", onclick: async () => {
      await navigator.clipboard.writeText(env);
      copy.textContent = "Copied";
    } }, "Copy");
    if (env) card.append(element("p", {}, "Try ", element("code", {}, env), " ", copy));
    if (change) card.append(sentence(change));
    page.append(card);
  }
}

function addLedger(cpus, threads) {
  const bar = element("div", { className: "ledger" });
  const legend = element("div", { className: "legend" }, element("b", {}, "CPUs"));
  ["work", "spin", "idle", "others"].forEach((use, i) => {
    bar.appendChild(tinted("div", use)).style.flexGrow = cpus[i] / sum(cpus);
    legend.append(element("span", {}, tinted("span", use, "swatch"), `${use} ${percent(cpus[i], sum(cpus))}`));
  });
  page.append(bar, legend, element("div", { className: "legend" }, element("b", {}, "Threads"),
    ...STATES.map((state, i) => element("span", {}, tinted("span", state, "swatch"), `${state} ${duration(threads[i])}`))),
  element("p", { className: "faint" }, MEANINGS));
}

function addListing({ title, layout, head, rows, remark }) {
  if (rows.length === 0) return;
  const cells = (tag, texts) => texts.map((text, i) => element(tag, { className: layout[i] }, text));
  const table = element("table", {});
  if (head.length > 0) table.append(element("tr", {}, element("th", { className: "bar" }), ...cells("th", head)));
  for (const row of rows) {
    const bar = tinted("div", row.tint);
    bar.style.width = `${Math.min(100, 100 * row.share)}%`;
    table.append(element("tr", {}, element("td", { className: "bar" }, bar), ...cells("td", row.cells)));
    table.lastChild.lastChild.append(...(row.below ?? []).map((text) => element("div", { className: "faint" }, text)));
  }
  page.append(element("h2", {}, title), table);
  if (remark) page.append(element("p", {}, remark));
}

function addTimeline() {
  const timeline = new Timeline(data.timeline, (lane) => {
    const view = lane?.isPath ? "path" : graph.view === "path" ? "threads" : graph.view;
    if (!graph.view) return;
    document.getElementById("view").value = view;
    graph.select(view, lane?.isPath ? null : lane);
  });
  const more = timeline.more > 0 ? ` ${timeline.more.toLocaleString("en")} threads that did less are left out.` : "";
  const underline = timeline.lanes[0].isPath ? " A line under a thread shows where the path mostly ran." : "";
  page.append(element("h2", {}, "Each thread over time"), element("div", { className: "lanes" }, timeline.canvas),
    element("p", { className: "faint" }, `Click a lane to see only its stacks, or a group to open it.${underline}${more}`));
  painters.push(() => timeline.draw());
}

function addRanks() {
  const picture = new RankPicture(data.ranks);
  page.append(element("h2", {}, "Ranks over time"), element("div", {}, picture.canvas), element("div", { className: "legend" },
    ...[["work", "useful"], ["spin", "in MPI"]].map(([tint, text]) => element("span", {}, tinted("span", tint, "swatch"), text))));
  painters.push(() => picture.draw());
}

function addFlame() {
  const search = element("input", { type: "search", id: "search", placeholder: "Search", ariaLabel: "Search",
    oninput: () => graph.search(search.value),
    onkeydown: ({ key, shiftKey }) => { if (key === "Enter") graph.step(shiftKey ? -1 : 1); } });
  const views = Object.keys(VIEWS).filter((view) => view in graph.views);
  const view = element("select", { id: "view", ariaLabel: "Stacks of", onchange: () => graph.select(view.value, graph.lane) },
    ...views.map((value) => element("option", { value, selected: value === data.firstView }, VIEWS[value])));
  const keys = data.compares
    ? [["grew", "more in B"], ["shrank", "less in B"]].map(([tint, text]) =>
      element("span", {}, tinted("span", tint, "swatch"), text))
    : STATES.map((state, i) => element("label", {},
      element("input", { type: "checkbox", id: `show-${state}`, checked: true, onchange: ({ target }) => {
        graph.shown[i] = target.checked;
        graph.show(graph.focus);
      } }), tinted("span", state, "swatch"), state));
  page.append(element("h2", {}, "Stacks"),
    element("div", { className: "tools" }, view, search, ...keys,
      element("button", { id: "reset", onclick: () => graph.zoom(0) }, "Zoom out")),
    graph.status, element("div", { className: "stacks" }, graph.canvas),
    element("p", { className: "faint" }, data.compares ? "Width is the time in both runs. " : "",
      "Click to zoom, or use the arrow keys and Enter. Backspace goes back. In the search, Enter goes to the next match."));
  graph.select(view.value);
  painters.push(() => graph.draw());
}

// A text can have a longer form, in which nothing is grouped.
function addText([title, text, whole = text]) {
  if (!text) return;
  const shown = element("pre", {}, text);
  const button = element("button", { onclick: () => {
    const opens = shown.textContent === text;
    shown.textContent = opens ? whole : text;
    button.textContent = opens ? "Close groups" : "Open groups";
  } }, "Open groups");
  page.append(element("h2", {}, title), shown);
  if (whole !== text) page.append(button);
}

function addTimed([listing, details]) {
  addListing(listing);
  if (details) page.append(element("pre", {}, details));
}

function addFunctions(listings) {
  page.append(element("h2", {}, "Lines and instructions"), ...listings.map(([title, text]) =>
    element("details", {}, element("summary", {}, clip(title, 200)), element("pre", {}, text))));
}

function paint() {
  colours = {};
  for (const painter of painters) painter();
}

const graph = new FlameGraph(data.flame, data.compares ? ["A", "B"] : STATES, data.compares);
addVerdict();
if (data.ledger) addLedger(data.cpus, data.ledger);
data.above.forEach(addListing);
if (data.timed) addTimed(data.timed);
if (data.ranks?.rows.length > 0) addRanks();
data.mpi?.forEach(addListing);
if (data.timeline?.lanes.length > 0) addTimeline();
if (data.flame.parents.length > 1) addFlame();
if (data.listings?.length > 0) addFunctions(data.listings);
data.below.forEach(addListing);
data.texts?.forEach(addText);
if (data.notes?.length > 0) page.append(element("h2", {}, "Notes"), ...data.notes.map((note) => element("p", {}, note)));
// Twice, since the first may bring scroll bars that take room from the canvases.
paint();
paint();
addEventListener("resize", paint);
matchMedia("(prefers-color-scheme: dark)").onchange = paint;
